"""The functions of the `hdbscan` package."""

from typing import Any

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.estimators import _hdbscan
from gpuclust.hdbscan._estimator import HDBSCAN
from gpuclust.inputs.parameters import InputError


def hdbscan(
    X: Any,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    alpha: float = 1.0,
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_persistence: float = 0.0,
    max_cluster_size: int = 0,
    metric: Any = "minkowski",
    p: float | None = 2,
    **parameters: Any,
) -> tuple[Array, Array, Array, np.ndarray, np.ndarray, np.ndarray | None]:
    """Fit `HDBSCAN`, which takes the same parameters, and return its results as arrays.

    They are the labels, the probabilities, the clusters' persistence, the condensed tree, the
    linkage matrix, and the spanning tree if `gen_min_span_tree` is set, or else None.
    """
    selecting = cluster_selection_epsilon, cluster_selection_persistence, max_cluster_size
    model = HDBSCAN(min_cluster_size, min_samples, *selecting, metric, alpha, p, **parameters)
    model.fit(X)
    return (
        model.labels_,
        model.probabilities_,
        model.cluster_persistence_,
        model.condensed_tree_.to_numpy(),
        model.single_linkage_tree_.to_numpy(),
        model.minimum_spanning_tree_.to_numpy() if model.gen_min_span_tree else None,
    )


def approximate_predict(
    clusterer: _hdbscan.HDBSCAN, points_to_predict: Any, return_connecting_points: bool = False
) -> tuple[Array, ...]:
    """Return the labels and probabilities of new rows, leaving the clusters as they are.

    With `return_connecting_points`, also return the fitted row that each one joins.
    """
    found = _ours(clusterer)._predictions(points_to_predict)
    return found.labels, found.probabilities, *[found.anchors] * bool(return_connecting_points)


def approximate_predict_scores(clusterer: _hdbscan.HDBSCAN, points_to_predict: Any) -> Array:
    """Return GLOSH for new rows: near 1 far from a peak of density, and 0 or less at one."""
    return _ours(clusterer)._predictions(points_to_predict).outlier_scores


def membership_vector(clusterer: _hdbscan.HDBSCAN, points_to_predict: Any) -> Array:
    """Return new rows' soft membership, of shape (n_queries, n_clusters)."""
    return _ours(clusterer).membership_vectors(points_to_predict)


def all_points_membership_vectors(clusterer: _hdbscan.HDBSCAN) -> Array:
    """Return the fitted rows' soft membership, of shape (n_samples, n_clusters).

    Without clusters it is a 0 for each row, as in the package.
    """
    shares = _ours(clusterer).membership_vectors()
    return shares if shares.shape[1] else shares.sum(axis=1)


def _ours(clusterer: Any) -> _hdbscan.HDBSCAN:
    if not isinstance(clusterer, _hdbscan.HDBSCAN):
        kind = f"{type(clusterer).__module__}.{type(clusterer).__name__}"
        raise InputError(
            f"clusterer must be a gpuclust.hdbscan.HDBSCAN or a gpuclust.HDBSCAN, got a {kind}. "
            "Use the functions of the library that fitted it."
        )
    return clusterer
