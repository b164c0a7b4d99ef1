"""Clusters from one call, without a number of clusters or a radius."""

from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from gpuclust import progress
from gpuclust.algorithms.auto.fitting import VOTERS, Fit, assign, auto_cluster
from gpuclust.algorithms.auto.levels import numbered
from gpuclust.algorithms.search.graph import with_relatives
from gpuclust.backend.interface import Array, Backend
from gpuclust.estimators._base import Clusterer
from gpuclust.execution import effort
from gpuclust.execution.fitted import comparing
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Cosine, Metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_enough_rows,
    check_flag,
    check_integer,
    stores_parameters,
)
from gpuclust.inputs.points import checked_points
from gpuclust.inputs.sparse import is_sparse

METRICS = ("auto", "euclidean", "cosine", "haversine")
_UNIT_FROM_COLUMNS, _EMBEDDING_FROM_COLUMNS = 8, 100
_SLICE_VALUES = 1 << 22
_METHODS = {
    "valleys": "the rows lie in few dimensions, so it merged peaks of density",
    "communities": "the rows lie in many dimensions, so it took communities of neighbours",
    "k-means": "the rows show fewer groups than were asked for, so it ran k-means",
}
_CHOICES = {
    "valleys": " up to the clearest valleys",
    "communities": " at the level with the best modularity plus silhouette",
}


@stores_parameters
class AutoCluster(Clusterer):
    """Clusters of embeddings, tables and shapes, with the method and their number chosen for you.

    Rows in few dimensions are parted at valleys of density, and others into Leiden communities of
    their neighbours. Clusters are numbered by their lowest rows. A seed gives the same labels on
    any number of threads, on the CPU and on a GPU.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, if you know it. There are fewer only if fewer rows are distinct.
    metric : {"auto", "euclidean", "cosine", "haversine"}, default="auto"
        "auto" is cosine for rows that look like embeddings, and else Euclidean. Those are sparse
        rows, 8 or more columns of unit length, and 100 or more columns of similar length. Columns
        are not scaled: standardise a table whose columns have different units.
    outliers : bool, default=True
        Whether rows that are far from all others get the label -1. A row of zeros gets it anyway
        under cosine, since it has no direction.
    random_state : int, RandomState or None, default=0
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
    n_clusters_ : int
    reliable_ : bool
        Whether the rows have clusters at all. If not, `labels_` is only a way to divide them.
    explanation_ : str
        What was chosen and why, in two sentences.
    levels_ : int64 array of shape (n_levels, n_samples)
        Up to five labellings from coarse to fine, each of which splits the one before.
    level_ : int
        The row of `levels_` that is `labels_`.
    method_ : {"valleys", "communities", "k-means"}
    metric_ : str
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    Memory is linear in the rows, and so is the time beside one search for neighbours, which for
    large embeddings is that of `partitioned_neighbors`. Valleys are sought among 10,000 rows, whose
    votes label the others. The model keeps a copy of the rows, which `predict` searches.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> model = AutoCluster().fit(make_moons(500, noise=0.05, random_state=0)[0])
    >>> model.n_clusters_, model.reliable_
    (2, True)
    """

    n_clusters: int | None = None
    _: KW_ONLY
    metric: str = "auto"
    outliers: bool = True
    random_state: int | np.random.RandomState | None = 0
    device: str = "auto"

    levels_: Array = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features), dense or sparse."""
        name, rng = (
            check_choice("metric", self.metric, METRICS),
            check_random_state(self.random_state),
        )
        count = None if self.n_clusters is None else check_integer("n_clusters", self.n_clusters, 1)
        outliers, matrix = check_flag("outliers", self.outliers), self._read(X, fitting=True)
        self.metric_ = _usual_metric(matrix) if name == "auto" else name
        metric = read_metric(self.metric_, None, None)
        work = effort.metric_search(metric, len(matrix), matrix) + effort.communities(
            60 * len(matrix)
        )
        with running(self.device, work, matrix) as job:
            points, kept = _points(job.backend, metric, matrix)
            if len(kept) == 0:
                raise InputError("Every row of X is all zeros, and so has no direction to cluster.")
            if (shared := with_relatives(job.backend, points)) is not None:
                points, kept = points[job.take(shared)], kept[shared]
            check_enough_rows(len(kept), count or 1)
            fit = auto_cluster(job.backend, metric, points, count, rng)
            levels = self._record(fit, kept, len(matrix), outliers)
            self._data = matrix.copy()
            on_device = job.take(levels)
            self._store(job, labels_=on_device[self.level_].copy(), levels_=on_device)
        return self

    def predict(self, X: Any, level: int | None = None) -> Array:
        """Give each row the cluster of its nearest fitted rows, or -1 if it is an outlier.

        A copy of a fitted row gets its label. The clusters do not change.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        level : int, optional
            The row of `levels_` to predict, in place of `level_`.
        """
        matrix, metric = self._read(X, fitting=False), read_metric(self.metric_, None, None)
        level = self.level_ if level is None else check_integer("level", level, 0)
        if level >= len(self.levels_):
            raise InputError(f"level must be below the {len(self.levels_)} fitted, got {level}.")
        with comparing(self.device, metric, matrix, self._data) as (job, matrix, fitted, dtype):
            backend = job.backend
            points, members = _points(backend, metric, fitted, dtype)
            queries, kept = _points(backend, metric, matrix, dtype)
            labels = backend.xp.full(len(matrix), -1, np.int64)
            if len(kept):
                index, k = metric.index(backend, points), min(VOTERS, len(points))
                levels = job.take(self.levels_).take(job.take(members), axis=1)
                found, reaches = backend.search.nearest(index, queries, k), job.take(self._reaches)
                voted = assign(backend, points, found, levels, self.level_, reaches, level)
                labels[job.take(kept)] = voted
            return job.give(labels)

    def _record(self, fit: Fit, kept: np.ndarray, n: int, outliers: bool) -> np.ndarray:
        """Set the attributes that are no arrays of rows, and return the levels of all `n` rows."""
        found, chosen = fit.levels, fit.levels.labels[fit.levels.chosen]
        reaches = fit.reaches if outliers else np.full(len(fit.reaches), np.inf)
        members = fit.isolation <= reaches[chosen]
        levels = np.full((len(found.labels), n), -1)
        levels[:, kept[members]] = [numbered(labels[members]) for labels in found.labels]
        self.level_, self.method_, self.reliable_ = found.chosen, found.method, found.reliable
        self.n_clusters_, self._reaches = len(reaches), np.empty(len(reaches))
        self._reaches[levels[found.chosen, kept[members]]] = reaches[chosen[members]]
        how = _METHODS[found.method] + ("" if self.n_clusters else _CHOICES[found.method])
        self.explanation_ = (
            f"{self.n_clusters_:,} cluster{'s' * (self.n_clusters_ > 1)} by {self.metric_} "
            f"distance: {how}. {'Reliable' if found.reliable else 'Not reliable'}: {found.reason}."
        )
        return levels


def _usual_metric(matrix: Array) -> str:
    """Return "cosine" for rows that look like embeddings, judged by a thousand of them."""
    if is_sparse(matrix):
        return "cosine"
    if matrix.shape[1] < _UNIT_FROM_COLUMNS:
        return "euclidean"
    with np.errstate(over="ignore", invalid="ignore"):
        rows = to_host(matrix[:: len(matrix) // 1000 + 1]).astype(np.float64)
        lengths = np.sqrt(np.square(rows).sum(axis=1))
        lengths = lengths[lengths > 0]
        if len(lengths) == 0:
            return "euclidean"
        short, long = np.quantile(lengths, [0.05, 0.95])
    unit = short > 0.99 and long < 1.01
    wide = matrix.shape[1] >= _EMBEDDING_FROM_COLUMNS and long < 4 * short
    return "cosine" if unit or wide else "euclidean"


def _points(
    backend: Backend, metric: Metric, matrix: Array, dtype: Any = None
) -> tuple[Array, np.ndarray]:
    """Return the points of the rows that have one, and on the host the numbers of those rows.

    Dense directions are rounded to float32, which halves the memory and the time of the search.
    """
    if not isinstance(metric, Cosine):
        return metric.checked(backend, matrix, dtype=dtype), np.arange(len(matrix))
    rows = checked_points(backend, matrix, "X", dtype)
    directed = ~rows.empty_rows() if is_sparse(rows) else rows.any(axis=1)
    kept = np.flatnonzero(backend.to_host(directed))
    rows = rows if len(kept) == len(rows) else rows[backend.asarray(kept)]
    if is_sparse(rows):
        return metric.points(backend, rows) if len(kept) else rows, kept
    units = backend.xp.empty(rows.shape, np.float32)
    for start, stop in progress.slices(
        "normalising", len(rows), _SLICE_VALUES // rows.shape[1] + 1
    ):
        piece = backend.arrays.unit_rows(rows[start:stop])
        units[start:stop] = piece * (abs(piece) > 1e-30)  # a GPU would flush subnormal numbers
    return units, kept
