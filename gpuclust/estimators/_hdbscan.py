"""Hierarchical density-based clustering."""

import math
import warnings
from dataclasses import KW_ONLY, field
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.algorithms.density.hdbscan import mutual_reachability
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows, dense
from gpuclust.estimators._base import WeightedClusterer
from gpuclust.estimators._bertopic import introduce_to_bertopic
from gpuclust.estimators._hdbscan_fitted import Fitted, Predictions
from gpuclust.estimators._hdbscan_search import Search, check_enough
from gpuclust.estimators._hdbscan_trees import CondensedTable, EdgeTable, LinkageTable, cut
from gpuclust.execution import effort
from gpuclust.execution.job import Job, running
from gpuclust.execution.results import result_matrix
from gpuclust.hierarchy import selection
from gpuclust.hierarchy.condensing import condense
from gpuclust.hierarchy.membership import exemplars
from gpuclust.hierarchy.merging import linkage_matrix
from gpuclust.hierarchy.reachability import condensed_table
from gpuclust.hierarchy.validity import relative_validity
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.graphs import bridged_graph
from gpuclust.inputs.incomplete import floats, keep_rows, symmetric
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import overflow_message
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_search_hints,
    stores_parameters,
)
from gpuclust.inputs.weights import read_weights

_RESELECTABLE = (
    "min_cluster_size",
    "cluster_selection_method",
    "cluster_selection_epsilon",
    "max_cluster_size",
    "allow_single_cluster",
    "store_centers",
)
_PACKAGE_ALGORITHMS = (
    *("best", "generic", "prims_kdtree", "prims_balltree"),
    *("boruvka_kdtree", "boruvka_balltree"),
)


@stores_parameters
class HDBSCAN(WeightedClusterer):
    """Exact HDBSCAN, with scikit-learn's interface, prediction, soft membership and GLOSH.

    Rows are joined at their mutual reachability: the greatest of their distance and their core
    distances. Of the resulting hierarchy, the clusters that persist longest are kept. Merges of
    equal height happen at once, so the partition does not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The least number of rows, or total weight, that counts as a cluster.
    min_samples : int, default=None
        A row's core distance is the radius that holds this many rows, itself included. None means
        `min_cluster_size`. The `hdbscan` package counts one less.
    cluster_selection_epsilon : float, default=0.0
        Splits below this distance are undone.
    max_cluster_size : int, default=None
        "eom" selects no larger cluster.
    metric : str, default="euclidean"
    metric_params : dict, default=None
        As in `DBSCAN`. Precomputed distances must be symmetric, and may be infinite. A pair that
        a sparse matrix lacks is infinitely far apart.
    alpha : float, default=1.0
        Distances, but not core distances, are divided by it.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    leaf_size : int, default=40
    n_jobs : int, default=None
        These three are ignored: the search is chosen from the data and cannot change the answer.
        The `hdbscan` package's names of algorithms are accepted too.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Select by excess of mass, or the leaves of the condensed tree.
    allow_single_cluster : bool, default=False
        Whether the root may be selected.
    store_centers : {None, "centroid", "medoid", "both"}, default=None
        Which centres to compute, weighing rows by `probabilities_`. Under "haversine" and "cosine"
        a centroid is the mean direction: a place on the sphere, or a row of length 1.
    copy : bool, default=False
        Ignored: `X` is never written to, and the model keeps its own copy for predictions.
    prediction_data, gen_min_span_tree : bool, default=True
        Ignored, so that calls written for the `hdbscan` package run: both are always at hand.
    approx_min_span_tree, core_dist_n_jobs, memory
        Ignored likewise: the tree is always exact, and `reselect` reuses it.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference". `GPUCLUST_DEVICE` overrides "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Clusters are numbered by their lowest row. Noise and rows of weight 0 are -1, rows with
        infinity -2, and rows with NaN -3.
    probabilities_ : float64 array of shape (n_samples,)
        The density at which a row leaves its cluster, as a share of that at which the cluster ends.
    outlier_scores_ : float64 array of shape (n_samples,)
        GLOSH: from 0 at a peak of density to 1 far from the nearest peak.
    core_distances_ : float64 array of shape (n_samples,)
    cluster_persistence_ : float64 array of shape (n_clusters,)
        The share of its peak density by which each cluster outlasts its birth.
    exemplars_ : list of n_clusters arrays of shape (n_exemplars, n_features)
    relative_validity_ : float
    minimum_spanning_tree_, single_linkage_tree_, condensed_tree_ : NumPy arrays
        These five are computed when read. The trees also have `plot`, `to_numpy`, `to_pandas` and
        `to_networkx`.
    centroids_, medoids_ : float64 arrays of shape (n_clusters, n_features)
        Set as `store_centers` asks.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    Memory is O(n_samples * n_features). Time is close to linear in low dimension and
    O(n_samples**2 * n_features) in high dimension; medoids take time quadratic in a cluster's size.

    Merge heights and cuts equal scikit-learn's. It undoes equal merges one by one, so it may put a
    row on the border of two clusters into one of them, where this class calls it noise. `X` may
    be sparse under any metric. With a fractional Minkowski power, devices may disagree
    about edges within rounding of each other.

    References
    ----------
    Campello, Moulavi and Sander (2013). Density-based clustering based on hierarchical density
    estimates. PAKDD.

    Examples
    --------
    >>> HDBSCAN(min_cluster_size=3).fit_predict([[0], [1], [2], [10], [11], [12], [50]])
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    min_cluster_size: int = 5
    min_samples: int | None = None
    cluster_selection_epsilon: float = 0.0
    max_cluster_size: int | None = None
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    alpha: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 40
    n_jobs: int | None = None
    cluster_selection_method: str = "eom"
    allow_single_cluster: bool = False
    store_centers: str | None = None
    copy: bool = False
    _: KW_ONLY
    prediction_data: bool = True
    gen_min_span_tree: bool = True
    approx_min_span_tree: bool = False
    core_dist_n_jobs: int | None = None
    memory: Any = None
    device: str = "auto"

    probabilities_: Array = field(init=False)
    outlier_scores_: Array = field(init=False)
    core_distances_: Array = field(init=False)
    cluster_persistence_: Array = field(init=False)
    centroids_: Array = field(init=False)
    medoids_: Array = field(init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight w counts as w copies of it. A weight of 0 leaves the row out.
        """
        introduce_to_bertopic(HDBSCAN)
        search = self._read_search()
        criteria, metric = self._read_criteria(search), search.metric
        if self.copy != "warn":
            check_flag("copy", self.copy)
        matrix = self._read(X, fitting=True)
        work = effort.SPANNING_TREE * effort.metric_search(metric, len(matrix), matrix)
        with running(self.device, work, matrix) as job:
            backend, rows = job.backend, floats(job.backend, matrix)
            weights = read_weights(job.backend, sample_weight, len(rows))
            weights = None if weights is None else to_host(weights)
            self._kept = keep_rows(job.backend, matrix, rows, metric, weights)
            weights = None if weights is None else weights[self._kept.rows]
            self._search = search = self._suited(search, len(self._kept.rows), weights)
            rows = symmetric(job.backend, rows) if search.is_matrix else rows
            points = search.points(job, rows, self._kept)
            if metric.is_graph(points):
                points = bridged_graph(
                    job.backend, points, search.min_samples if weights is None else 1
                )
            found = mutual_reachability(
                backend,
                metric.index(backend, points),
                points,
                search.min_samples,
                None if weights is None else job.take(weights),
                partial(search.stretch, backend),
            )
            del points, rows
            self._data = matrix.copy()
            self._core, self._hierarchy = to_host(found.core), search.hierarchy(found, weights)
            if message := overflow_message(metric, self._hierarchy.heights):
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            self._select(job, criteria)
        return self

    def reselect(self, **parameters: Any) -> Self:
        """Return a fitted copy that selects other clusters from this hierarchy, without a search.

        It takes `min_cluster_size`, `cluster_selection_method`, `cluster_selection_epsilon`,
        `max_cluster_size`, `allow_single_cluster` and `store_centers`. The copy's `min_samples`
        is the number that this model was fitted with.
        """
        check_is_fitted(self)
        for name in parameters:
            if name not in _RESELECTABLE:
                raise InputError(
                    f"reselect takes only {', '.join(_RESELECTABLE)}, got {name!r}. Fit again to "
                    "change anything else."
                )
        model = type(self).__new__(type(self))
        model.__dict__.update(vars(self), **parameters, min_samples=self._search.min_samples)
        criteria = model._read_criteria(self._search)
        work = effort.metric_search(self._search.metric, len(self._data), self._data)
        with running(self.device if model.store_centers else "cpu", work, self._data) as job:
            model._select(job, criteria)
        model.device_ = self.device_
        return model

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Return the labels of DBSCAN without border points, from the fitted hierarchy.

        Rows are merged while their mutual reachability is below `cut_distance`. Parts lighter than
        `min_cluster_size` are noise.
        """
        check_is_fitted(self)
        labels = cut(self._hierarchy, self._kept, cut_distance, min_cluster_size)
        with running("cpu", 0, self._data) as job:
            return job.give(labels)

    def predict(self, X: Any) -> Array:
        """Return the labels of `approximate_predict`."""
        return self.approximate_predict(X)[0]

    def approximate_predict(self, X: Any) -> tuple[Array, Array]:
        """Return labels and probabilities for new rows, leaving the clusters as they are.

        A row joins the most reachable of its 2 * `min_samples` nearest fitted rows, and takes that
        one's label if the cluster exists at their mutual reachability. Fitted rows get `labels_`
        and `probabilities_` back.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            If precomputed, each query's distances to all the fitted rows.
        """
        return self._predictions(X)[:2]

    def membership_vectors(self, X: Any = None, *, out: np.ndarray | None = None) -> Array:
        """Return each row's soft membership in each cluster, of shape (n_rows, n_clusters).

        A share falls with the distance to the cluster's densest rows, and with the height at which
        the row parts from the cluster. What a row's shares lack of 1 is its chance of being noise.
        Rows are taken in batches, so only the result grows with rows times clusters.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None means the fitted rows.
        out : NumPy float array, default=None
            Where to write the result, such as a `numpy.memmap`.
        """
        check_is_fitted(self)
        matrix = self._data if X is None else self._read_queries(X)
        shape = len(matrix), len(self._selection.clusters)
        fitted = self._fitted if X is None else self._for_new_rows()
        with self._running(matrix) as job:
            result, destination = result_matrix(
                job, out, shape, np.float64, "Pass a numpy.memmap as out.", matrix, self._data
            )
            if shape[1] == 0:
                return result
            for rows, shares in fitted.memberships(job, None if X is None else matrix):
                destination.put(result[rows], shares)
            return result

    @property
    def exemplars_(self) -> list[Array]:
        """For each cluster, the rows that stay to the end in its leaves: its densest ones."""
        check_is_fitted(self)
        if self._search.is_matrix:
            raise AttributeError("exemplars_ needs coordinates, which precomputed distances lack.")
        groups = [self._kept.rows[group] for group in exemplars(self._tree, self._selection)]
        with running("cpu", 0, self._data) as job:
            return [job.give(self._data.take(job.give(rows), axis=0)) for rows in groups]

    @property
    def relative_validity_(self) -> float:
        """The `hdbscan` package's estimate of DBCV, from -1 to 1, for comparing fits of one `X`."""
        check_is_fitted(self)
        return relative_validity(self._hierarchy, self._selection.labels)

    @property
    def minimum_spanning_tree_(self) -> EdgeTable:
        """NumPy rows of (row, row, mutual reachability), ascending. Rows left out come last."""
        check_is_fitted(self)
        edges = self._hierarchy.edges(self._kept.rows, len(self._data))
        return EdgeTable(edges, None if self._search.is_matrix else self._data)

    @property
    def single_linkage_tree_(self) -> LinkageTable:
        """The hierarchy as SciPy's linkage matrix, for `dendrogram` and `fcluster`."""
        matrix = linkage_matrix(*np.asarray(self.minimum_spanning_tree_).T)
        return LinkageTable(matrix, self._hierarchy, self._kept)

    @property
    def condensed_tree_(self) -> CondensedTable:
        """NumPy records of `parent`, `child`, `lambda_val` and `child_size`.

        A child below `n_samples` is a row. Clusters are numbered from `n_samples`, the root.
        """
        check_is_fitted(self)
        n, (clusters, _, labels) = len(self._data), self._selection
        table = condensed_table(self._tree, self._hierarchy.weights, self._kept.rows, n)
        return CondensedTable(table, self._kept.labels(labels), n + clusters)

    def _read_search(self) -> Search:
        algorithm = "auto" if self.algorithm in _PACKAGE_ALGORITHMS else self.algorithm
        check_search_hints(algorithm, self.leaf_size)
        min_size = check_integer("min_cluster_size", self.min_cluster_size, 2)
        min_samples = min_size if self.min_samples is None else self.min_samples
        return Search(
            read_metric(self.metric, None, self.metric_params),
            check_integer("min_samples", min_samples, 1),
            check_real("alpha", self.alpha),
        )

    def _read_criteria(self, search: Search) -> selection.Criteria:
        check_integer("min_cluster_size", self.min_cluster_size, 2)
        if self.store_centers is not None:
            check_choice("store_centers", self.store_centers, ("centroid", "medoid", "both"))
            if search.is_matrix:
                raise InputError(
                    f"store_centers={self.store_centers!r} needs coordinates, which precomputed "
                    "distances lack. Pass store_centers=None."
                )
        method, most = self.cluster_selection_method, self.max_cluster_size
        return selection.Criteria(
            check_choice("cluster_selection_method", method, ("eom", "leaf")) == "leaf",
            check_real("cluster_selection_epsilon", self.cluster_selection_epsilon, zero=True),
            math.inf if most is None else check_integer("max_cluster_size", most, 1),
            check_flag("allow_single_cluster", self.allow_single_cluster),
        )

    def _suited(self, search: Search, n_rows: int, weights: np.ndarray | None) -> Search:
        """Return the search with which these rows are fitted, or refuse them."""
        check_enough(search.min_samples, n_rows, weights)
        return search

    def _select(self, job: Job, criteria: selection.Criteria) -> None:
        hierarchy, kept = self._hierarchy, self._kept
        tree = condense(
            hierarchy.linkage(), hierarchy.core, hierarchy.weights, self.min_cluster_size
        )
        chosen = selection.select(tree, criteria)
        self._tree, self._selection = tree, chosen
        strengths = selection.strengths(tree, chosen, chosen.labels, tree.exits)
        wanted = self.store_centers
        centers = self._fitted.centers(job, strengths, wanted) if wanted else {}
        for name in ("centroids_", "medoids_"):
            self.__dict__.pop(name, None)
        self._store(
            job,
            labels_=kept.labels(chosen.labels.copy()),
            probabilities_=kept.scores(strengths, 0),
            outlier_scores_=kept.scores(selection.outlier_scores(tree), 1),
            core_distances_=kept.scores(hierarchy.core.copy(), np.inf),
            cluster_persistence_=selection.persistence(tree, chosen),
            **centers,
        )

    def _predictions(self, X: Any) -> Predictions:
        matrix = self._read_queries(X)
        fitted = self._for_new_rows()
        with self._running(matrix) as job:
            return Predictions._make(map(job.give, fitted.predict(job, matrix)))

    def _read_queries(self, X: Any) -> Array:
        """Return new rows, sparse or dense as the fitted ones are."""
        matrix = self._read(X, fitting=False)
        if isinstance(self._data, SparseRows) or self._search.is_matrix:
            return self._search.metric.comparable(matrix, self._data)[0]
        return dense(matrix)

    def _running(self, matrix: Array) -> Any:
        work = effort.metric_search(self._search.metric, len(matrix), self._data)
        return running(self.device, work, matrix)

    @property
    def _fitted(self) -> Fitted:
        found = self._core, self._hierarchy, self._tree, self._selection
        return Fitted(self._search, self._data, self._kept, *found)

    def _for_new_rows(self) -> Fitted:
        return self._fitted

    def __setstate__(self, state: dict[str, Any]) -> None:
        introduce_to_bertopic(HDBSCAN)  # a topic model that is loaded does not fit again
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags
