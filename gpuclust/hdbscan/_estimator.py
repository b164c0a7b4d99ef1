"""`gpuclust.HDBSCAN` behind the parameters of the `hdbscan` package's class."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.interface import Array
from gpuclust.estimators import _hdbscan
from gpuclust.estimators._hdbscan_fitted import Fitted
from gpuclust.estimators._hdbscan_search import Search
from gpuclust.estimators._hdbscan_trees import CondensedTable
from gpuclust.execution.job import Job
from gpuclust.hdbscan._formulas import PackageFitted, as_noise, persistence
from gpuclust.hierarchy.reachability import CONDENSED_DTYPE
from gpuclust.hierarchy.selection import Criteria
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.parameters import InputError, check_integer, check_real

_UNSUPPORTED = (
    "cluster_selection_persistence",
    "branch_detection_data",
    "match_reference_implementation",
)
_COUNTED_DTYPE = np.dtype([*CONDENSED_DTYPE.descr[:-1], ("child_size", np.int64)])


class HDBSCAN(_hdbscan.HDBSCAN):
    """Exact HDBSCAN with the parameters and conventions of the `hdbscan` package.

    Parameters and attributes that are not listed here are those of `gpuclust.HDBSCAN`.

    Parameters
    ----------
    min_samples : int, default=None
        A row's core distance is the radius that holds this many other rows, or all of them if they
        are fewer. None means `min_cluster_size`.
    max_cluster_size : int, default=0
        0 means no limit.
    p : float, default=None
        The power of the metric "minkowski".
    cluster_selection_epsilon_max : float, default=inf
        "eom" selects no cluster that is born above this distance.
    cluster_selection_persistence, branch_detection_data, match_reference_implementation
        Not supported: any value but the default is refused.
    algorithm, leaf_size, memory, approx_min_span_tree, core_dist_n_jobs
        Ignored: the spanning tree is always exact.
    prediction_data, gen_min_span_tree : bool, default=False
        Neither is needed: the first prediction prepares what it needs, and the tree is kept.
    **kwargs
        Parameters of the metric.

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Clusters are numbered in the order of the condensed tree. Noise and rows that are not
        finite are -1.
    cluster_persistence_ : float64 array of shape (n_clusters,)
        A cluster's stability for each of its rows, over the highest density in the tree.

    Notes
    -----
    Merge heights equal those of the package with `approx_min_span_tree=False`. It undoes equal
    merges one by one, in an order that depends on its algorithm, so it may put a row on the border
    of two clusters into one of them, and number the clusters otherwise.

    Examples
    --------
    >>> HDBSCAN(3, min_samples=2).fit_predict([[0], [1], [2], [10], [11], [12], [50]])
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        cluster_selection_persistence: float = 0.0,
        max_cluster_size: int = 0,
        metric: Any = "euclidean",
        alpha: float = 1.0,
        p: float | None = None,
        algorithm: str = "best",
        leaf_size: int = 40,
        memory: Any = None,
        approx_min_span_tree: bool = True,
        gen_min_span_tree: bool = False,
        core_dist_n_jobs: int = 4,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        prediction_data: bool = False,
        branch_detection_data: bool = False,
        match_reference_implementation: bool = False,
        cluster_selection_epsilon_max: float = math.inf,
        *,
        device: str = "auto",
        **kwargs: Any,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.cluster_selection_persistence = cluster_selection_persistence
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.alpha = alpha
        self.p = p
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.approx_min_span_tree = approx_min_span_tree
        self.gen_min_span_tree = gen_min_span_tree
        self.core_dist_n_jobs = core_dist_n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.prediction_data = prediction_data
        self.branch_detection_data = branch_detection_data
        self.match_reference_implementation = match_reference_implementation
        self.cluster_selection_epsilon_max = cluster_selection_epsilon_max
        self.device = device
        self._metric_kwargs = kwargs

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Cluster `X`, of shape (n_samples, n_features) or, if precomputed, square."""
        self.__dict__.pop("_prediction_core", None)
        return super().fit(X)

    def fit_predict(self, X: Any, y: Any = None) -> Array:  # type: ignore[override]
        """Cluster `X` as `fit` does, and return `labels_`."""
        return self.fit(X).labels_

    def reselect(self, **parameters: Any) -> Self:
        """Return a fitted copy that selects other clusters, as `gpuclust.HDBSCAN.reselect` does."""
        model = super().reselect(**parameters)
        model.min_samples = self._others
        return model

    def generate_prediction_data(self) -> None:
        """Find the core distances for predictions, for which the package counts one row less."""
        check_is_fitted(self)
        with self._running(self._data) as job:
            self._prediction_core = super()._fitted.core_distances(job, self._others)

    def weighted_cluster_centroid(self, cluster_id: int) -> Array:
        """Return the mean of a cluster's rows, weighted by `probabilities_`."""
        return self._center(cluster_id, "centroid")

    def weighted_cluster_medoid(self, cluster_id: int) -> Array:
        """Return the row of a cluster that is nearest to the others, weighted likewise."""
        return self._center(cluster_id, "medoid")

    @property
    def condensed_tree_(self) -> CondensedTable:
        """As in `gpuclust.HDBSCAN`, with whole sizes. Rows that are not finite leave the root."""
        table, n = super().condensed_tree_, len(self._data)
        left_out = np.setdiff1d(np.arange(n), self._kept.rows, assume_unique=True)
        first = np.array([(n, row, 0, 1) for row in left_out], _COUNTED_DTYPE)
        return CondensedTable(np.append(first, table.astype(_COUNTED_DTYPE)), *table._beside)

    @property
    def _others(self) -> int:
        return max(self._search.min_samples - 1, 1)

    def _translated(self) -> _hdbscan.HDBSCAN:
        """Return the `gpuclust.HDBSCAN` that has the same hierarchy."""
        for name in _UNSUPPORTED:
            if value := getattr(self, name):
                raise InputError(
                    f"{name}={value!r} is not supported. Leave it out, or use the hdbscan package."
                )
        size = check_integer("min_cluster_size", self.min_cluster_size, 2)
        others = size if self.min_samples is None else self.min_samples
        power = {"p": self.p} if self.metric in ("minkowski", "p") else {}
        return _hdbscan.HDBSCAN(
            size,
            check_integer("min_samples", others, 1) + 1,
            self.cluster_selection_epsilon,
            self.max_cluster_size or None,
            self.metric,
            power | self._metric_kwargs,
            self.alpha,
            self.algorithm,
            self.leaf_size,
            cluster_selection_method=self.cluster_selection_method,
            allow_single_cluster=self.allow_single_cluster,
            store_centers=self.store_centers,
        )

    def _read_search(self) -> Search:
        return self._translated()._read_search()

    def _read_criteria(self, search: Search) -> Criteria:
        criteria, name = self._translated()._read_criteria(search), "cluster_selection_epsilon_max"
        most = check_real(name, self.cluster_selection_epsilon_max, zero=True, infinite=True)
        if most < criteria.epsilon:
            raise InputError(
                f"{name} must be at least cluster_selection_epsilon={criteria.epsilon}, got {most}."
            )
        return criteria._replace(max_epsilon=most, in_tree_order=True)

    def _suited(self, search: Search, n_rows: int, weights: np.ndarray | None) -> Search:
        search = search._replace(min_samples=max(1, min(search.min_samples, n_rows)))
        return super()._suited(search, n_rows, weights)

    def _select(self, job: Job, criteria: Criteria) -> None:
        self._kept = as_noise(self._kept)
        super()._select(job, criteria)
        self.cluster_persistence_ = job.give(persistence(self._tree, self._selection))

    def _center(self, cluster_id: int, kind: str) -> Array:
        check_is_fitted(self)
        count = len(self._selection.clusters)
        if check_integer("cluster_id", cluster_id, 0) >= count or self._search.is_matrix:
            raise InputError(
                f"cluster_id must be one of {count} clusters of rows with coordinates, "
                f"got {cluster_id}."
            )
        strengths = to_host(self.probabilities_)[self._kept.rows]
        with self._running(self._data) as job:
            centers = self._fitted.centers(job, strengths, kind, [cluster_id])
            return job.give(centers[f"{kind}s_"][0])

    @property
    def _fitted(self) -> Fitted:
        return PackageFitted(*super()._fitted)

    def _for_new_rows(self) -> Fitted:
        if not hasattr(self, "_prediction_core"):
            self.generate_prediction_data()
        search, core = self._search._replace(alpha=1.0), self._prediction_core
        hierarchy = self._hierarchy._replace(core=search.metric.host_distances(core))
        return self._fitted._replace(search=search, core=core, hierarchy=hierarchy)
