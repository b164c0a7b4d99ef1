"""Clusters from the lowest eigenvectors of a graph's Laplacian."""

import warnings
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.utils import check_random_state

from gpuclust.algorithms.community import spectral
from gpuclust.algorithms.search.graph import neighbor_graph
from gpuclust.backend.interface import Array
from gpuclust.estimators._base import Clusterer
from gpuclust.estimators._distances import pairwise_distances
from gpuclust.estimators._kmeans import KMeans
from gpuclust.execution import effort
from gpuclust.execution.job import Job, running
from gpuclust.execution.results import require_host_room
from gpuclust.inputs.affinities import Affinities, checked_affinities, undirected
from gpuclust.inputs.arrays import read_matrix, to_host
from gpuclust.inputs.graphs import require_neighbors
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_enough_rows,
    check_integer,
    check_real,
    stores_parameters,
)

_SEARCHED = {"nearest_neighbors": "euclidean", "precomputed_nearest_neighbors": "precomputed"}
_AFFINITIES = (*_SEARCHED, "precomputed", *kernel_metrics())


@stores_parameters
class SpectralClustering(Clusterer):
    """Normalised spectral clustering, with scikit-learn's interface.

    The search for neighbours and k-means run on the `device`. Kernels and SciPy's eigensolver run
    on the host.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {"arpack", "lobpcg", "amg"}, default=None
        Ignored: ARPACK is used, with or without a factorisation as suits the graph.
    n_components : int, default=None
        The number of eigenvectors. None means `n_clusters`.
    random_state : int, RandomState or None, default=None
    n_init : int, default=10
        The starts of k-means.
    gamma : float, default=1.0
        The coefficient of the kernels "rbf", "laplacian", "poly", "sigmoid" and "chi2".
    affinity : str or callable, default="rbf"
        "nearest_neighbors" links each row to its exact Euclidean neighbours, in linear memory.
        "precomputed_nearest_neighbors" finds them in a matrix of distances, and "precomputed" takes
        a matrix of weights; either may be sparse. Anything else is a kernel of
        `sklearn.metrics.pairwise_kernels`, which needs a matrix of all pairs.
    n_neighbors : int, default=10
        The size of a row's neighbourhood, itself included.
    eigen_tol : float or "auto", default="auto"
        ARPACK's tolerance. "auto" and 0 mean the precision of float64.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How the embedding becomes labels. The last two make `n_components` clusters.
    degree, coef0 : float, default=3 and 1
        For the kernel "poly", and `coef0` also for "sigmoid".
    kernel_params : dict, default=None
        Keyword arguments of a callable kernel.
    n_jobs : ignored
    verbose : bool, default=False
        Passed on to k-means.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
    affinity_matrix_ : array or scipy.sparse.csr_array of shape (n_samples, n_samples)
        The symmetric float64 weights, on the host.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    A kernel takes O(n_samples**3) time and 16 * n_samples**2 bytes, and is refused if those are not
    free. A seed gives the same labels on every device of one machine. BLAS may round otherwise on
    another number of threads, which shows only where two labellings are all but tied.

    Unlike scikit-learn, this class refuses negative weights, and warns of a disconnected graph only
    if it has more components than there are eigenvectors.

    References
    ----------
    Shi and Malik (2000). Normalized cuts and image segmentation. IEEE TPAMI 22(8).

    Examples
    --------
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> SpectralClustering(2, assign_labels="cluster_qr").fit_predict(X).sum().item()
    3
    """

    n_clusters: int = 8
    _: KW_ONLY
    eigen_solver: str | None = None
    n_components: int | None = None
    random_state: int | np.random.RandomState | None = None
    n_init: int = 10
    gamma: float = 1.0
    affinity: Any = "rbf"
    n_neighbors: int = 10
    eigen_tol: float | str = "auto"
    assign_labels: str = "kmeans"
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    verbose: bool = False
    device: str = "auto"

    affinity_matrix_: Affinities = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features), or square if precomputed."""
        width, tol = self._read_parameters()
        rng, matrix = check_random_state(self.random_state), self._read(X, fitting=True)
        check_enough_rows(n := len(matrix), self.n_clusters)
        if width > n:
            raise InputError(f"n_components must be at most n_samples={n}, got {width}.")
        metric = read_metric(_SEARCHED[self.affinity]) if self.affinity in _SEARCHED else None
        work = 0 if metric is None else effort.metric_search(metric, n, matrix)
        with running(self.device, work, matrix) as job:
            weights = self._weights(matrix) if metric is None else self._links(job, metric, matrix)
            rows, n_connected = spectral.spectral_embedding(weights, width, tol, rng)
            if n_connected > width or (n_connected == 0 and n > 1):
                warnings.warn(_why_arbitrary(n_connected, width), UserWarning, stacklevel=2)
            labels = self._labels(job, rows, rng).astype(np.int64)
            self.affinity_matrix_ = weights
            self._store(job, labels_=labels)
        return self

    def _read_parameters(self) -> tuple[int, float]:
        """Check them all, and return the number of eigenvectors and their tolerance."""
        for name in ("n_clusters", "n_init", "n_neighbors"):
            check_integer(name, getattr(self, name), 1)
        for name in ("gamma", "degree"):
            check_real(name, getattr(self, name), zero=True)
        if not callable(self.affinity):
            check_choice("affinity", self.affinity, _AFFINITIES)
        if self.eigen_solver is not None:
            check_choice("eigen_solver", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        check_choice("assign_labels", self.assign_labels, ("kmeans", "discretize", "cluster_qr"))
        width = self.n_clusters if self.n_components is None else self.n_components
        tol = 0 if self.eigen_tol == "auto" else self.eigen_tol
        return check_integer("n_components", width, 1), check_real("eigen_tol", tol, zero=True)

    def _links(self, job: Job, metric: Metric, matrix: Array) -> Affinities:
        """Return the weight 1 between mutual neighbours, and 1/2 where only one has the other."""
        backend, n, k = job.backend, len(matrix), self.n_neighbors
        if k > n:
            raise InputError(f"n_neighbors must be at most n_samples={n}, got {k}.")
        points = metric.checked(backend, matrix)
        rows, reduced = neighbor_graph(backend, metric, points, k, "exact").neighbors
        if metric.is_graph(matrix):
            require_neighbors(to_host((reduced < np.inf).sum(axis=1)), k, "n_neighbors")
        columns = np.sort(to_host(rows)).ravel()
        return undirected(csr_array((np.ones(n * k), columns, np.arange(n + 1) * k), (n, n)))

    def _weights(self, matrix: Array) -> Affinities:
        """Return the given weights, or those of the kernel."""
        if self.affinity == "precomputed":
            return undirected(checked_affinities(matrix))
        remedy = "Pass affinity='nearest_neighbors', which needs no matrix of all pairs."
        n, X = len(matrix), to_host(matrix)
        require_host_room(None, (16 if self.affinity == "rbf" else 24) * n * n, remedy)
        if self.affinity == "rbf":  # by exact differences, which an offset in X does not spoil
            squares = pairwise_distances(
                X, metric="sqeuclidean", device="cpu", out=np.empty((n, n))
            )
            squares *= -self.gamma
            return np.exp(squares, out=squares)
        options = dict(self.kernel_params or {})
        if not callable(self.affinity):
            options |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        X = X.astype(np.float64)
        kernel = pairwise_kernels(X, metric=self.affinity, filter_params=True, **options)
        kernel = checked_affinities(read_matrix(kernel), f"the kernel {self.affinity!r}")
        return undirected(kernel)

    def _labels(self, job: Job, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        if self.assign_labels == "cluster_qr":
            return spectral.labels_by_pivots(rows)
        if self.assign_labels == "discretize":
            return spectral.labels_by_rotation(rows, rng)
        options: dict[str, Any] = {"n_init": self.n_init, "verbose": self.verbose}
        kmeans = KMeans(self.n_clusters, **options, random_state=rng, device=job.device_name)
        return kmeans.fit(rows).labels_


def _why_arbitrary(n_connected: int, width: int) -> str:
    state = f"{n_connected} connected components" if n_connected else "no edges"
    return (
        f"The graph is not fully connected: it has {state}, which {width} eigenvectors cannot "
        "describe, so some clusters are arbitrary. Raise n_neighbors or n_clusters, or lower gamma."
    )
