"""The calls that the sweep times, with default parameters wherever those do any work."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import cluster, metrics, mixture, neighbors

import gpuclust
import gpuclust.metrics
import gpuclust.neighbors
import gpuclust.tuning

Call = Callable[[Any], object]
Calls = tuple[Call, Call | None]
_MOST_CENTERS = 20_000


class Feature(NamedTuple):
    """`calls(X, device)` returns our call and the peer's. `rows` is the usual size, if narrow."""

    rows: int
    calls: Callable[[np.ndarray, str], Calls]
    takes_sparse: bool = False

    def usual_rows(self, width: int) -> int:
        """Return fewer rows the wider they are."""
        return int(self.rows / max(width / 17, 1) ** 0.4)


def typical_eps(X: np.ndarray) -> float:
    """Return about the median distance to the tenth neighbour."""
    queries = X[:: len(X) // 64]
    distances = gpuclust.nearest_neighbors(X, 10, queries=queries, device="cpu")[0]
    return float(np.median(distances[:, -1])) or 1e-6


def estimators(name: str, device: str, **parameters: Any) -> Calls:
    """Return the `fit` of our estimator, and that of scikit-learn's if it has one."""
    theirs = getattr(mixture if name == "GaussianMixture" else cluster, name, None)
    ours = getattr(gpuclust, name)(device=device, **parameters).fit
    return ours, theirs and theirs(**parameters).fit


def _estimator(name: str, rows: int, takes_sparse: bool = False, **parameters: Any) -> Feature:
    return Feature(rows, lambda _, device: estimators(name, device, **parameters), takes_sparse)


def _mixture(kind: str, rows: int) -> Feature:
    parameters = {"n_components": 4, "covariance_type": kind, "max_iter": 5, "random_state": 0}
    return _estimator("GaussianMixture", rows, False, **parameters)


def _dbscan(factor: float, X: np.ndarray, device: str, metric: str = "euclidean") -> Calls:
    return estimators("DBSCAN", device, eps=factor * typical_eps(X), metric=metric)


def _stdbscan(X: np.ndarray, device: str) -> Calls:
    model = gpuclust.STDBSCAN(2 * typical_eps(X), 0.1, device=device)
    times = np.random.default_rng(0).random((len(X), 1))
    return lambda given: model.fit(np.hstack([given, times])), None


def _many_centers(X: np.ndarray, device: str) -> Calls:
    k = min(len(X) // 5, _MOST_CENTERS)
    return estimators("KMeans", device, n_clusters=k, init=X[:k], max_iter=5)


def _fitted(name: str, method: str, rows: int, **parameters: Any) -> Feature:
    """Time a method of a model that was fitted to a thousand of the rows."""

    def calls(X: np.ndarray, device: str) -> Calls:
        ours, theirs = estimators(name, device, random_state=0, **parameters)
        return getattr(ours(X[:1000]), method), theirs and getattr(theirs(X[:1000]), method)

    return Feature(rows, calls, takes_sparse=name == "KMeans")


def _neighbors(_: np.ndarray, device: str) -> Calls:
    search = neighbors.NearestNeighbors(n_neighbors=5)
    return partial(gpuclust.nearest_neighbors, device=device), lambda X: search.fit(X).kneighbors(X)


def _graph(name: str, X: np.ndarray, device: str) -> Calls:
    size = typical_eps(X) if name.startswith("radius") else 15
    ours, theirs = getattr(gpuclust.neighbors, name), getattr(neighbors, name)
    return lambda A: ours(A, size, device=device), lambda A: theirs(A, size, n_jobs=-1)


def _queries(count: int, X: np.ndarray, device: str) -> Calls:
    """Each side is fitted by its first call, which the best of several calls leaves out."""

    def ask(model: Any, given: Any) -> object:
        if not hasattr(model, "n_samples_fit_"):
            model.fit(given)
        return model.kneighbors(given[:count])

    ours = gpuclust.neighbors.NearestNeighbors(device=device)
    return partial(ask, ours), partial(ask, neighbors.NearestNeighbors())


def _within(name: str, factor: float, X: np.ndarray, device: str) -> Calls:
    """The peer only lists the pairs."""
    radius = factor * typical_eps(X)
    ours = partial(getattr(gpuclust, name), radius=radius, metric="euclidean", device=device)
    return ours, partial(neighbors.radius_neighbors_graph, radius=radius, n_jobs=-1)


def _describe(X: np.ndarray, _: str) -> Calls:
    return partial(gpuclust.describe, labels=np.arange(len(X)) % 7), None


def _pairwise(metric: str, _: np.ndarray, device: str) -> Calls:
    ours = partial(gpuclust.pairwise_distances, metric=metric, device=device)
    return ours, partial(metrics.pairwise_distances, metric=metric)


def _score(name: str, rows: int, takes_sparse: bool = False) -> Feature:
    def calls(X: np.ndarray, device: str) -> Calls:
        labels, theirs = np.arange(len(X)) % 7, getattr(metrics, name, None)
        ours = partial(getattr(gpuclust.metrics, name), labels=labels, device=device)
        return ours, theirs and partial(theirs, labels=labels)

    return Feature(rows, calls, takes_sparse)


def _tuning(name: str, rows: int) -> Feature:
    function = getattr(gpuclust.tuning, name)
    return Feature(rows, lambda _, device: (partial(function, device=device), None), True)


FEATURES = {
    "dbscan": Feature(20_000, partial(_dbscan, 1.0), True),
    "dbscan-tiny-eps": Feature(20_000, partial(_dbscan, 1e-3), True),
    "dbscan-huge-eps": Feature(5_000, partial(_dbscan, 1e3), True),
    "dbscan-manhattan": Feature(5_000, partial(_dbscan, 2.0, metric="manhattan"), True),
    "stdbscan": Feature(10_000, _stdbscan),
    "kmeans": _estimator("KMeans", 50_000, True, random_state=0),
    "kmeans-2": _estimator("KMeans", 50_000, True, n_clusters=2, random_state=0),
    "kmeans-many": Feature(10_000, _many_centers, True),
    "kmeans-300": _estimator("KMeans", 10_000, True, n_clusters=300, random_state=0),
    "kmeans-predict": _fitted("KMeans", "predict", 50_000, max_iter=2),
    "kmeans-transform": _fitted("KMeans", "transform", 50_000, max_iter=2),
    "minibatch": _estimator("MiniBatchKMeans", 50_000, True, random_state=0),
    "mixture": _mixture("full", 10_000),
    "mixture-diag": _mixture("diag", 20_000),
    "hdbscan": _estimator("HDBSCAN", 4_000),
    "optics": _estimator("OPTICS", 1_000),
    "ward": _estimator("AgglomerativeClustering", 2_500),
    "average": _estimator("AgglomerativeClustering", 2_000, linkage="average"),
    "single": _estimator("AgglomerativeClustering", 4_000, linkage="single"),
    "diana": _estimator("DIANA", 2_000),
    "umap": _estimator("UMAP", 3_000, True, random_state=0),
    "umap-transform": _fitted("UMAP", "transform", 3_000),
    "leiden": _estimator("Leiden", 5_000, True, random_state=0),
    "leiden-predict": _fitted("Leiden", "predict", 5_000),
    "spectral": _estimator("SpectralClustering", 1_000, random_state=0),
    "spectral-knn": _estimator(
        "SpectralClustering", 2_000, True, affinity="nearest_neighbors", random_state=0
    ),
    "auto": _estimator("AutoCluster", 3_000, True, random_state=0),
    "auto-predict": _fitted("AutoCluster", "predict", 3_000),
    "describe": Feature(50_000, _describe),
    "pairs": Feature(10_000, partial(_within, "pairs_within", 1.0), True),
    "dedup": Feature(20_000, partial(_within, "deduplicate", 0.3), True),
    "knn-graph": Feature(10_000, partial(_graph, "kneighbors_graph"), True),
    "radius-graph": Feature(10_000, partial(_graph, "radius_neighbors_graph"), True),
    "query-1": Feature(20_000, partial(_queries, 1), True),
    "query-100": Feature(20_000, partial(_queries, 100), True),
    "knn": Feature(20_000, _neighbors, True),
    "pairwise": Feature(2_000, partial(_pairwise, "euclidean"), True),
    "pairwise-cosine": Feature(2_000, partial(_pairwise, "cosine"), True),
    "silhouette": _score("silhouette_score", 5_000, True),
    "calinski": _score("calinski_harabasz_score", 50_000),
    "davies": _score("davies_bouldin_score", 50_000),
    "dunn": _score("dunn_index", 3_000, True),
    "dbcv": _score("dbcv_score", 3_000),
    "suggest-eps": _tuning("suggest_eps", 3_000),
    "dbscan-grid": _tuning("dbscan_grid", 2_000),
    "choose-k": _tuning("choose_k", 2_000),
}
