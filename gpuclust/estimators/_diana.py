"""Top-down hierarchies."""

from dataclasses import KW_ONLY, field
from typing import Any, Self

from gpuclust.algorithms.linkage.diana import diana
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import as_dissimilarities
from gpuclust.estimators._base import Clusterer
from gpuclust.execution import effort
from gpuclust.execution.job import running
from gpuclust.hierarchy.merging import linkage_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.pairs import paired, warn_of_distances_as_points
from gpuclust.inputs.parameters import (
    check_enough_rows,
    check_flag,
    check_integer,
    stores_parameters,
)


@stores_parameters
class DIANA(Clusterer):
    """Divisive analysis: split the widest cluster, again and again, by growing a splinter group.

    The splinter starts from the point farthest on average from the others. Then the point whose
    mean distance to the rest most exceeds its mean distance to the splinter moves, while any does.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None builds the whole tree, whose leaves are then the clusters.
    metric : str, default="euclidean"
        Any metric of `DBSCAN`. Of a "precomputed" matrix the upper triangle is read.
    compute_full_tree : bool, default=False
        Go on to single rows, although `labels_` stop at `n_clusters`.
    p, metric_params
        For "minkowski", as in `DBSCAN`.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Clusters are numbered by their lowest row.
    n_clusters_ : int
    diameters_ : float64 array of shape (n_splits,)
        Of each cluster that was split, in the order of splitting.
    linkage_ : float64 array of shape (n_samples - 1, 4), or None without the whole tree
        The splits in reverse, as the merges of SciPy's linkage matrix. Heights are diameters.
    divisive_coefficient_ : float, or None without the whole tree
        One minus the mean diameter of each row's last cluster, relative to that of all rows.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    Memory is O(n_samples * n_features). A split takes time quadratic in the cluster's size. Of
    points that gain equally the lowest row moves, and of equally wide clusters the one of the
    earlier generation is split first.

    References
    ----------
    Kaufman and Rousseeuw (1990). Finding Groups in Data, chapter 6. Wiley.

    Examples
    --------
    >>> DIANA(n_clusters=3).fit_predict([[0], [1], [5], [7], [20]])
    array([0, 0, 1, 1, 2])
    """

    n_clusters: int | None = 2
    _: KW_ONLY
    metric: str = "euclidean"
    compute_full_tree: bool = False
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    device: str = "auto"

    diameters_: Array = field(init=False)
    linkage_: Array | None = field(init=False)
    divisive_coefficient_: float | None = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Divide `X`, of shape (n_samples, n_features), or square if precomputed."""
        metric = read_metric(self.metric, self.p, self.metric_params)
        whole = check_flag("compute_full_tree", self.compute_full_tree)
        matrix = self._read(X, fitting=True)
        n = len(matrix)
        if self.n_clusters is not None:
            check_enough_rows(n, check_integer("n_clusters", self.n_clusters, 1))
        warn_of_distances_as_points(metric, matrix)
        with running(self.device, effort.merging(metric, matrix), matrix) as job:
            points, form = paired(job.backend, metric, matrix)
            pairs = as_dissimilarities(job.backend.xp, points, metric.p, form)
            self.n_clusters_ = self.n_clusters or n
            banner = diana(job.backend, pairs, n - 1 if whole else self.n_clusters_ - 1)
            self.linkage_ = self.divisive_coefficient_ = None
            if len(banner.gaps) == n - 1:
                ends = banner.order[banner.gaps[::-1]], banner.order[banner.gaps[::-1] + 1]
                self.linkage_ = job.give(linkage_matrix(*ends, banner.heights[::-1]))
                self.divisive_coefficient_ = banner.coefficient()
            self._store(job, labels_=banner.labels(self.n_clusters_), diameters_=banner.heights)
        return self
