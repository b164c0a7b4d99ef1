"""Density-based clustering."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from gpuclust.algorithms.density.dbscan import dbscan
from gpuclust.backend.interface import Array
from gpuclust.estimators._base import Estimator
from gpuclust.inputs.arrays import read_matrix, working_dtype
from gpuclust.inputs.footprint import of_search
from gpuclust.inputs.job import Job, to_host
from gpuclust.inputs.metrics import Metric, read_metric
from gpuclust.inputs.parameters import check_integer, check_real, check_search_hints
from gpuclust.inputs.weights import read_weights
from gpuclust.streaming import search
from gpuclust.streaming.blocks import StreamedBlocks
from gpuclust.streaming.plan import planned


class DBSCAN(ClusterMixin, Estimator):
    """Exact DBSCAN, with scikit-learn's interface and labels.

    A row is a core point if at least `min_samples` rows, itself included, lie within `eps`. Core
    points within `eps` of each other share a cluster. Clusters are numbered by their lowest core
    row, and any other row takes the lowest-numbered cluster among its core neighbours, or -1.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, inclusive, in the metric's unit.
    min_samples : int, default=5
        The number of rows, or their total weight, that makes a neighbourhood dense.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine",
        "precomputed", or one of scikit-learn's aliases for these. On the CPU also the other
        metrics of `scipy.spatial.distance.cdist`, or a symmetric function of two rows.
    metric_params : dict, default=None
        For "minkowski": the power `p` and the column weights `w`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Ignored: the search is chosen from the data and cannot change the answer.
    leaf_size : int, default=30
        Ignored.
    p : float, default=None
        The power of "minkowski". None means 2.
    n_jobs : int, default=None
        Ignored.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference". `GPUCLUST_DEVICE` overrides "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_ : int64 array of shape (n_core_samples,)
        The core rows, ascending.
    components_ : float array of shape (n_core_samples, n_features)
        A copy of those rows.
    device_ : str
        Where the fit ran: "cpu", "cuda:N" or "reference".
    n_features_in_ : int
    feature_names_in_ : array of str
        Set if `X` had column names.

    Notes
    -----
    Memory is O(n_samples * n_features) whatever `eps` is. Time is close to linear in low dimension
    and O(n_samples**2 * n_features) in high dimension.

    Distances are float64 sums over coordinate differences, as in scikit-learn's trees. With a
    fractional `p`, devices may disagree about a pair within rounding of `eps`. Unlike
    scikit-learn, this class has `predict`, and refuses dense zero rows under "cosine" and degrees
    under "haversine". `X` may be sparse; a zero row then joins nothing under "cosine".

    References
    ----------
    Ester, Kriegel, Sander and Xu (1996). A density-based algorithm for discovering clusters in
    large spatial databases with noise. KDD-96.

    Examples
    --------
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [5], [6], [20]])
    array([ 0,  0,  1,  1, -1])
    """

    labels_: Array
    core_sample_indices_: Array
    components_: Array
    _takes_sparse = _takes_distances = True

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            What each row adds to a neighbourhood. A negative weight can keep rows from being core.
        """
        plain, limit, min_samples = self._read_parameters()
        metric, matrix = plain.within(limit), self._read(X, fitting=True)
        work = metric.work(len(matrix), matrix)

        def weights_on(job: Job) -> Array | None:
            return read_weights(job, sample_weight, len(matrix), negative=True)

        def whole() -> tuple[Array, ...]:
            job = plan.job
            backend, rows = job.backend, job.points(matrix, powers=metric.powers())
            weights = weights_on(job)
            index = metric.index(backend, metric.points(backend, rows))
            clusters = dbscan(
                backend, backend.density.neighborhoods(index, limit), min_samples, weights
            )
            del index  # makes room for the copy of the core rows
            return clusters.labels, *backend.arrays.select_rows(rows, clusters.core)

        with planned(self.device, work, metric, of_search(), matrix, pairs=True) as plan:
            streamed = partial(search.dbscan, limit=limit, min_weight=min_samples)
            labels, core, components = plan.run(whole, streamed, weights_on)
            self._metric, self._limit = plain, limit
            self._store(plan.job, labels_=labels, core_sample_indices_=core, components_=components)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X` as `fit` does, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """Give each row the lowest-numbered cluster with a core point within `eps`, or -1.

        The clusters do not change, and the fitted rows get `labels_` back.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            If precomputed, each query's distances to all the fitted rows.
        """
        matrix = self._read(X, fitting=False)
        metric, fitted = self._metric.within(self._limit), self.components_
        if len(self.core_sample_indices_):
            matrix, fitted = metric.comparable(matrix, read_matrix(fitted, sparse=True))

        def whole() -> Array:
            job = plan.job
            backend, dtype = job.backend, working_dtype(matrix, fitted)
            queries = metric.checked(job, matrix, dtype=dtype)
            core = job.take(self.core_sample_indices_)
            if len(core) == 0:
                return job.give(backend.xp.full(len(matrix), -1, np.int64))
            points = metric.points(backend, job.take(fitted, dtype))
            index = metric.index(backend, metric.against(points, core))
            clusters = job.take(self.labels_, np.int32)[core]
            labels = backend.density.lowest_within(
                index, metric.against(queries, core), self._limit, clusters
            )
            return job.give(labels.astype(np.int64))

        def streamed(queries: StreamedBlocks) -> np.ndarray:
            clusters = to_host(self.labels_)[to_host(self.core_sample_indices_)]
            return search.lowest_within(queries, fitted, self._limit, clusters)

        # Only the rows asked about choose the device, and the kind of array that comes back.
        on_host, work = isinstance(fitted, np.ndarray), metric.work(len(matrix), fitted)
        both, cost = (matrix, fitted) if on_host else (matrix,), of_search()
        with planned(self.device, work, metric, cost, *both, pairs=True, streams=on_host) as plan:
            return plan.run(whole, streamed)

    def _read_parameters(self) -> tuple[Metric, float, int]:
        """Return the metric, the largest reduced distance within `eps`, and `min_samples`."""
        metric = read_metric(self.metric, self.p, self.metric_params)
        limit = metric.limit(check_real("eps", self.eps, infinite=True))
        min_samples = check_integer("min_samples", self.min_samples, 1)
        check_search_hints(self.algorithm, self.leaf_size)
        return metric, limit, min_samples
