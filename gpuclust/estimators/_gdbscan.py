"""DBSCAN over neighbourhoods and weights of the user's choice."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

from gpuclust.algorithms.density.dbscan import dbscan
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import dense
from gpuclust.estimators._conditions import ColumnClusterer, tiled, within_all
from gpuclust.execution import effort
from gpuclust.execution.job import Job, running
from gpuclust.inputs.columns import Columns, is_duration
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.neighborhoods import (
    Ball,
    Equal,
    Within,
    ball_of_categories,
    ball_of_radius,
    ball_of_times,
)
from gpuclust.inputs.parameters import InputError, check_real, stores_parameters
from gpuclust.inputs.points import checked_points
from gpuclust.inputs.sparse import is_sparse
from gpuclust.inputs.weights import read_weights


@stores_parameters
class GDBSCAN(ColumnClusterer):
    """Generalised DBSCAN: the user says who is a neighbour, and what each row weighs.

    A row is a core point if its neighbours, itself included, weigh at least `min_weight`. Core
    points that are neighbours share a cluster. Numbers and border points follow `DBSCAN`.

    Parameters
    ----------
    neighborhood : Within, Equal, callable, or a list of these, default=None
        The conditions that two neighbours meet, all of them. None means `Within(0.5)`. A callable
        takes two matrices of whole rows of `X` and returns a boolean matrix of shape
        `(len(A), len(B))`. It must be symmetric, and on a GPU is given CuPy arrays.
    min_weight : float, default=5
        The weighted cardinality that makes a neighbourhood dense.
    weight : int, str or callable, default=None
        The column that holds each row's weight, or a function of `X` that returns the weights.
        None weighs every row 1. `sample_weight` multiplies these.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N". With a callable, "auto" stays where `X` is.

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_ : int64 array of shape (n_core_samples,)
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str
        Set if `X` had column names.

    Notes
    -----
    Memory is O(n_samples * n_features). `Within` and `Equal` run inside the kernels, in close to
    linear time for few columns. A callable is asked about every pair, in O(n_samples**2), and
    so is a metric of sparse rows or of SciPy's that stands beside another condition.

    References
    ----------
    Sander, Ester, Kriegel and Xu (1998). Density-based clustering in spatial databases: the
    algorithm GDBSCAN and its applications. Data Mining and Knowledge Discovery 2(2).

    Examples
    --------
    >>> X = [[0, 7], [1, 7], [1, 8], [2, 8], [9, 8]]
    >>> GDBSCAN([Within(1.5, 0), Equal(1)], min_weight=2).fit_predict(X)
    array([ 0,  0,  1,  1, -1])
    """

    neighborhood: Any = None
    _: KW_ONLY
    min_weight: float = 5
    weight: Any = None
    device: str = "auto"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Without a callable, only the columns under a numeric radius need be numbers.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            What each row adds to a neighbourhood. It may be zero or negative.
        """
        min_weight = check_real("min_weight", self.min_weight)
        conditions, predicates = _read_neighborhood(self.neighborhood)
        if predicates and is_sparse(X):
            raise InputError("A callable neighborhood needs dense X. Use Within for sparse rows.")
        columns = self._read_columns(X)
        n = columns.n_rows
        work = 0.0 if predicates else effort.search(n, n, columns.width)
        with running(self.device, work, *columns.arrays) as job:
            weights, taken = self._weights(job, X, columns, sample_weight)
            balls = _balls(job, columns, conditions, taken)
            if predicates:
                rows = checked_points(job.backend, columns.numbers(list(range(columns.width))))
                neighborhoods = tiled(job.backend, balls, rows, predicates)
            else:
                neighborhoods = within_all(job.backend, balls)
            self._store_clusters(job, dbscan(job.backend, neighborhoods, min_weight, weights))
        return self

    def _weights(
        self, job: Job, X: Any, columns: Columns, sample_weight: Any
    ) -> tuple[Array | None, list[int]]:
        """Return the weights, and the column that holds them, if any."""
        weights = read_weights(job.backend, sample_weight, columns.n_rows, negative=True)
        if self.weight is None:
            return weights, []
        taken = [] if callable(self.weight) else columns.positions([self.weight], "weight")
        own = dense(columns.numbers(taken))[:, 0] if taken else self.weight(X)
        own = read_weights(job.backend, own, columns.n_rows, negative=True)
        return own if weights is None else weights * own, taken


def _read_neighborhood(neighborhood: Any) -> tuple[list[Within | Equal], list[Callable[..., Any]]]:
    parts = neighborhood if isinstance(neighborhood, list | tuple) else [neighborhood]
    parts = [Within(0.5)] if neighborhood is None else parts
    conditions = [part for part in parts if isinstance(part, Within | Equal)]
    predicates = [part for part in parts if callable(part)]
    if not parts or len(conditions) + len(predicates) != len(parts):
        raise InputError(
            "neighborhood must be a Within, an Equal, a function of two matrices or a list of "
            f"these, got {neighborhood!r}."
        )
    return conditions, predicates


def _balls(
    job: Job, columns: Columns, conditions: list[Within | Equal], taken: list[int]
) -> list[Ball]:
    named = [
        None if condition.columns is None else columns.positions(condition.columns, repr(condition))
        for condition in conditions
    ]
    others = sorted(set(range(columns.width)).difference(taken, *filter(None, named)))
    balls = []
    for condition, positions in zip(conditions, named, strict=True):
        positions = positions or columns.positions(others, repr(condition))
        if isinstance(condition, Equal):
            balls += [
                ball_of_categories(job.backend, columns.column(i), repr(condition))
                for i in positions
            ]
        elif is_duration(condition.radius):
            radius = condition.radius
            balls += [
                ball_of_times(job.backend, columns.column(i), radius, "radius") for i in positions
            ]
        else:
            metric = read_metric(condition.metric, condition.p, condition.metric_params)
            radius = check_real("radius", condition.radius, zero=True, infinite=True)
            balls.append(ball_of_radius(job.backend, columns.numbers(positions), metric, radius))
    return balls
