"""Communities in the graph of nearest neighbours, or in a caller's graph."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from gpuclust.algorithms.community.graph import graph_of_neighbors, lowest_copies, whole_weights
from gpuclust.algorithms.community.leiden import ITERATIONS, leiden
from gpuclust.algorithms.community.votes import heaviest_labels, vote
from gpuclust.algorithms.search.graph import neighbor_graph, related
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.community import Graph
from gpuclust.estimators._base import Clusterer
from gpuclust.execution import effort
from gpuclust.execution.fitted import nearest_fitted
from gpuclust.execution.job import Job, running
from gpuclust.inputs.affinities import checked_affinities, undirected
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    stores_parameters,
)


@stores_parameters
class Leiden(Clusterer):
    """Connected communities of high modularity, which need no number of clusters and no radius.

    Every row gets a cluster, and clusters are numbered by their lowest rows. A seed gives the same
    labels on any number of threads, on the CPU and on a GPU.

    Parameters
    ----------
    resolution : float or sequence of floats, default=1.0
        Higher values give more and smaller clusters. Several give a level each, from one graph.
        `labels_` is then the first level.
    n_neighbors : int, default=15
        The size of a row's neighbourhood, itself included. With fewer rows, all are neighbours.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        The first links each row to its neighbours, with UMAP's weights. With the second, `X` is a
        graph: a square matrix of weights, sparse or dense, in which 0 is no edge. An edge gets the
        mean of its two directions.
    metric, p, metric_params
        As in `DBSCAN`. `metric="precomputed"` takes distances, where `affinity` takes weights.
    n_iterations : int, default=2
        Passes over the whole graph at the highest resolution. Each further one gains a little.
    nested : bool, default=False
        Whether a lower resolution only merges the clusters of the one above. The levels then form
        a tree, at the cost of up to a few percent of their modularity.
    random_state : int, RandomState or None, default=0
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
    n_clusters_ : int
    modularity_ : float
        That of `labels_` at its resolution. A vertex's degree is the sum of its row of weights.
    levels_ : int64 array of shape (n_resolutions, n_samples)
        The labels at each resolution, in the order given.
    level_modularities_ : float64 array of shape (n_resolutions,)
    recall_ : float, or None for a given graph
        The share of the true neighbours that the search found. It is 1 unless `X` is dense,
        Euclidean or cosine, and has at least 30,000 rows and 32 columns: then it is measured.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    Beside the search for neighbours, time and memory are close to linear in the number of edges.
    The model keeps a copy of the rows, which `predict` searches. Equal rows share a cluster.

    References
    ----------
    Traag, Waltman and van Eck (2019). From Louvain to Leiden: guaranteeing well-connected
    communities. Scientific Reports 9, 5233.

    Examples
    --------
    >>> Leiden(n_neighbors=3).fit_predict([[0], [1], [2], [10], [11], [12]])
    array([0, 0, 0, 1, 1, 1])
    """

    resolution: float | Sequence[float] = 1.0
    _: KW_ONLY
    n_neighbors: int = 15
    affinity: str = "nearest_neighbors"
    metric: Any = "euclidean"
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    n_iterations: int = ITERATIONS
    nested: bool = False
    random_state: int | np.random.RandomState | None = 0
    device: str = "auto"

    levels_: Array = field(init=False)
    level_modularities_: Array = field(init=False)
    recall_: float | None = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features), or square if precomputed."""
        resolutions, metric = _read_resolutions(self.resolution), self._read_metric()
        k = check_integer("n_neighbors", self.n_neighbors, 2)
        n_iterations = check_integer("n_iterations", self.n_iterations, 1)
        nested, rng = check_flag("nested", self.nested), check_random_state(self.random_state)
        matrix = self._read(X, fitting=True)
        n, k = len(matrix), min(k, len(matrix))
        work = effort.communities(matrix.size if metric is None else n * k)
        work += 0 if metric is None else effort.metric_search(metric, n, matrix)
        with running(self.device, work, matrix) as job:
            graph, copies, self.recall_ = _graph_of(job, matrix, metric, k)
            found = leiden(job.backend, graph, resolutions, rng, n_iterations, copies, nested)
            levels = job.backend.xp.stack([level.labels for level in found]).astype(np.int64)
            self._data, self._metric, self._k = None if metric is None else matrix.copy(), metric, k
            self.n_clusters_, self.modularity_ = found[0].n_communities, found[0].modularity
            scores = np.array([level.modularity for level in found])
            self._store(job, labels_=levels[0].copy(), levels_=levels, level_modularities_=scores)
        return self

    def predict(self, X: Any, level: int = 0) -> Array:
        """Give each row the cluster that most of its nearest fitted rows have, or -1 if none.

        Nearer rows have more votes, and a copy of a fitted row gets its label. The clusters do not
        change.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            If precomputed, each query's distances or weights to all the fitted rows. By weights, a
            query joins the cluster to which it has the most.
        level : int, default=0
            The row of `levels_` to predict.
        """
        matrix = self._read(X, fitting=False)
        if check_integer("level", level, 0) >= len(self.levels_):
            raise InputError(f"level must be below the {len(self.levels_)} fitted, got {level}.")
        labels, metric = self.levels_[level], self._metric
        if metric is None:
            with running(self.device, 0, matrix) as job:
                edges = csr_array(checked_affinities(matrix))
                return job.give(heaviest_labels(edges, to_host(labels)))
        with nearest_fitted(self.device, metric, matrix, self._data, self._k) as (job, found):
            return job.give(vote(job.backend.xp, found, job.take(labels)))

    def _read_metric(self) -> Metric | None:
        """Return None for a given graph."""
        metric = read_metric(self.metric, self.p, self.metric_params).unchecked(True)
        affinity = check_choice("affinity", self.affinity, ("nearest_neighbors", "precomputed"))
        if affinity == self.metric:
            raise InputError(
                "X holds either weights (affinity='precomputed') or distances "
                "(metric='precomputed'). Pass only one of the two."
            )
        return None if affinity == "precomputed" else metric


def _read_resolutions(given: Any) -> list[float]:
    several = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    values = list(given) if several and len(given) else [given]
    return [check_real("resolution", value, zero=True) for value in values]


def _graph_of(
    job: Job, matrix: Array, metric: Metric | None, k: int
) -> tuple[Graph, Array | None, float | None]:
    """Return the graph, the lowest copy of each row where that is known, and the recall."""
    backend = job.backend
    if metric is None:
        edges = csr_array(undirected(checked_affinities(matrix)))
        parts = job.take(edges.indptr, np.int64), job.take(edges.indices), job.take(edges.data)
        return whole_weights(backend.xp, *parts), None, None
    points = metric.checked(backend, matrix)
    neighbors, recall = neighbor_graph(backend, metric, points, k)
    copies = lowest_copies(backend.xp, neighbors) if metric.is_norm else None
    neighbors = related(backend, points, neighbors)
    return graph_of_neighbors(backend, metric, neighbors), copies, recall
