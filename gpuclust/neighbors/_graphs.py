"""The graph of neighbours within one set of rows, as plain functions."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.interface import Array
from gpuclust.inputs.parameters import InputError, check_flag
from gpuclust.neighbors._base import NeighborsBase
from gpuclust.neighbors._estimators import NearestNeighbors
from gpuclust.neighbors._queries import KNeighborsMixin, RadiusNeighborsMixin


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "auto",
) -> Any:
    """Return the graph from each row to its exact nearest rows, the lowest row on a tie.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Or a fitted `NearestNeighbors` with this metric, whose index and device are then used.
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether entries are ones or distances.
    metric, p, metric_params, n_jobs, device
        As in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" means True for "connectivity" only.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        CuPy's if `X` is on a GPU. Each row's entries are stored nearest first.

    Examples
    --------
    >>> kneighbors_graph([[0], [1], [5]], 1).indices.tolist()
    [1, 0, 1]
    """
    model = _fitted(X, KNeighborsMixin, device, metric=metric, p=p, metric_params=metric_params)
    queries, others_only = _queries(model, include_self, mode)
    return model._nearest_graph(queries, n_neighbors, mode, others_only)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "auto",
) -> Any:
    """Return the graph from each row to exactly the rows within `radius`, the boundary included.

    A graph that cannot fit in memory is refused before it is built.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    radius : float
    mode, metric, p, metric_params, include_self, n_jobs, device
        As in `kneighbors_graph`, which also explains a fitted estimator as `X`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        CuPy's if `X` is on a GPU. Each row's entries are stored by column.
    """
    kind = RadiusNeighborsMixin
    model = _fitted(X, kind, device, metric=metric, p=p, metric_params=metric_params)
    queries, others_only = _queries(model, include_self, mode)
    return model._radius_graph(queries, radius, mode, False, others_only)


def _fitted(X: Any, kind: type, device: str, **metric: Any) -> Any:
    """Return an estimator of this `kind` for the rows `X`, which may be one already."""
    if hasattr(type(X), "get_params"):
        check_is_fitted(X)
        for name, value in metric.items():
            if not _equal(value, own := getattr(X, name, None)):
                raise InputError(
                    f"Got {value} for {name}, while the estimator has {own} for the same "
                    "parameter. Pass the estimator's."
                )
    return X if isinstance(X, kind) else NearestNeighbors(**metric, device=device).fit(X)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[k], second[k]) for k in first)
    return first is second or np.array_equal(first, second)


def _queries(model: NeighborsBase, include_self: Any, mode: str) -> tuple[Array | None, bool]:
    """Return the queries, and whether each must leave itself out."""
    included = mode == "connectivity" if include_self == "auto" else include_self
    return (model._own_queries(), False) if check_flag("include_self", included) else (None, True)
