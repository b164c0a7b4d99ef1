"""Density-based clustering."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from gpuclust.algorithms.density.fitting import all_noise, fit_dbscan, predict_dbscan
from gpuclust.backend.interface import Array
from gpuclust.estimators._base import OnRequest, WeightedClusterer
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset
from gpuclust.execution.footprint import of_search
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import (
    check_integer,
    check_real,
    check_search_hints,
    stores_parameters,
)


@stores_parameters
class DBSCAN(WeightedClusterer):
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

    eps: float = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None
    device: str = "auto"

    core_sample_indices_ = OnRequest()
    components_ = OnRequest()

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
        data = Dataset(matrix, metric, sample_weight, selects=True)
        with self._open(
            effort.metric_search(metric, len(matrix), matrix), of_search(), data
        ) as job:
            labels, core, components = job.run(fit_dbscan, metric, limit, min_samples)
            self._metric, self._limit = plain, limit
            self._store(job, labels_=labels, core_sample_indices_=core, components_=components)
        return self

    def predict(self, X: Any) -> Array:
        """Give each row the lowest-numbered cluster with a core point within `eps`, or -1.

        The clusters do not change, and the fitted rows get `labels_` back.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            If precomputed, each query's distances to all the fitted rows.
        """
        matrix = self._read(X, fitting=False)
        metric = self._metric.within(self._limit)
        if len(self.core_sample_indices_) == 0:
            with self._open(0.0, of_search(), Dataset(matrix, metric)) as job:
                return job.give(job.run(all_noise))
        matrix, fitted = metric.comparable(matrix, read_matrix(self.components_, sparse=True))
        queries = Dataset(matrix, metric)
        cores = Dataset(fitted, metric, name="components_", is_fitted=True)
        work = effort.metric_search(metric, len(matrix), fitted)
        with self._open(work, of_search(), queries, cores) as job:
            core, labels = self.core_sample_indices_, self.labels_
            # Beside rows that may stream these stay on the host, and travel block by block.
            if not (metric.is_norm and isinstance(labels, np.ndarray)):
                core, labels = job.take(core), job.take(labels)
            return job.give(job.run(predict_dbscan, metric, self._limit, core, labels[core]))

    def _read_parameters(self) -> tuple[Metric, float, int]:
        """Return the metric, the largest reduced distance within `eps`, and `min_samples`."""
        metric = read_metric(self.metric, self.p, self.metric_params)
        limit = metric.limit(check_real("eps", self.eps, infinite=True))
        min_samples = check_integer("min_samples", self.min_samples, 1)
        check_search_hints(self.algorithm, self.leaf_size)
        return metric, limit, min_samples
