"""Public calls that reach every traversal, small enough to run under compute-sanitizer.

`python -m tests.gpu_check.small_cases [NAME ...]` runs those whose name contains a NAME. Sizes are
odd, so that the last tile of every kernel is partial.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage, single
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN, OPTICS
from sklearn.metrics import silhouette_samples

import gpuclust
from gpuclust import metrics
from gpuclust.backend.selection import activated, select_backend
from tests.gpu_check.cases import run_cases

PROCESSES = 2

# Name: the traversal meant, rows, columns, dtype and p. None stands for precomputed distances.
INPUTS = {
    "plane": ("tree", 4201, 2, np.float32, 2),
    "five-columns": ("tree", 4201, 5, np.float64, 2),
    "product": ("product", 2311, 100, np.float32, 2),
    "difference": ("difference", 613, 37, np.float32, 1),
    "matrix": ("matrix", 301, 5, np.float64, None),
}


def points(n, d, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, d))[rng.integers(9, size=n)] + 0.3 * rng.normal(size=(n, d))
    return X.astype(dtype)


def searched(name):
    """Return an input, its metric, and its float64 distances."""
    _, n, d, dtype, p = INPUTS[name]
    X = points(n, d, dtype)
    metric, scipy_metric = ("manhattan", "cityblock") if p == 1 else ("euclidean", "euclidean")
    D = cdist(X, X, scipy_metric)
    return (D, "precomputed", D) if p is None else (X, metric, D)


def traversal(name, device):
    """The other cases cover a traversal only if their input still leads to it."""
    meant, *_, p = INPUTS[name]
    backend = select_backend(device, 0.0)
    with activated(backend):
        X = backend.asarray(searched(name)[0])
        index = (
            backend.search.matrix_index(X) if p is None else backend.search.build_index(X, float(p))
        )
    assert index.name == meant, f"took {index.name}: change INPUTS to reach {meant}"


def dbscan(name, device, weighted=False):
    X, metric, D = searched(name)
    eps = float(np.median(np.partition(D, 5, axis=1)[:, 5])) * (1 + 1e-9)
    weights = np.random.default_rng(1).integers(0, 4, len(X)) if weighted else None
    ours = gpuclust.DBSCAN(eps, min_samples=6, metric=metric, device=device)
    theirs = DBSCAN(eps, min_samples=6, metric="precomputed").fit(D, sample_weight=weights)
    assert_array_equal(ours.fit(X, sample_weight=weights).labels_, theirs.labels_)
    core = theirs.core_sample_indices_[:77]
    assert_array_equal(ours.predict(X[core]), theirs.labels_[core])


def neighbors(name, device):
    X, metric, D = searched(name)
    expected = np.argsort(D[::9], axis=1, kind="stable")[:, :7]
    search = partial(gpuclust.nearest_neighbors, X, 7, metric=metric, device=device)
    assert_array_equal(search()[1][::9], expected)
    assert_array_equal(search(queries=X[::9])[1], expected)


def outliers(device):
    X = points(4201, 3, np.float32)
    X[7], X[4000] = 1e30, -1e6
    expected = np.argsort(cdist(X[[7, 4000]], X, "sqeuclidean"), axis=1, kind="stable")[:, :7]
    assert_array_equal(gpuclust.nearest_neighbors(X, 7, device=device)[1][[7, 4000]], expected)


def hdbscan(name, device):
    X, metric, D = searched(name)
    core = np.partition(D, 8, axis=1)[:, 8]
    reach = squareform(np.maximum(D, np.maximum.outer(core, core)), checks=False)
    ours = gpuclust.HDBSCAN(9, metric=metric, device=device).fit(X)
    assert_allclose(ours.single_linkage_tree_[:, 2], single(reach)[:, 2], rtol=1e-12)


def optics(name, device):
    X, metric, D = searched(name)
    X, D = X[:201, :201], D[:201, :201]
    ours = gpuclust.OPTICS(metric=metric, device=device).fit(X)
    assert_array_equal(ours.ordering_, OPTICS(metric="precomputed").fit(D).ordering_)


def kmeans(d, k, device, weighted=False):
    X = points(2311, d, np.float32)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X)) if weighted else None
    model = gpuclust.KMeans(k, max_iter=4, random_state=0, device=device)
    model.fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


def mixture(kind, d, k, device, apart=0.0):
    """Groups that are far `apart` take the kernels for differences, others those for products."""
    X = points(1311, d, np.float64)
    X[::2] += apart
    settings = {"covariance_type": kind, "max_iter": 2, "tol": 1e9, "random_state": 0}
    ours, theirs = (gpuclust.GaussianMixture(k, **settings, device=on) for on in (device, "cpu"))
    assert_allclose(ours.fit(X).score_samples(X), theirs.fit(X).score_samples(X), 1e-6)


def silhouettes(name, device):
    X, metric, D = searched(name)
    labels = D[:11].argmin(axis=0)
    ours = metrics.silhouette_samples(X, labels, metric=metric, device=device)
    assert_allclose(ours, silhouette_samples(D, labels, metric="precomputed"), atol=1e-6, rtol=0)


def stdbscan(n, device):
    """Many rows take the tree under a norm on groups of columns, and few the difference tiles."""
    X = points(n, 3, np.float64)
    apart = (cdist(X[:, :2], X[:, :2]) > 0.1) | (cdist(X[:, 2:], X[:, 2:]) > 0.2)
    theirs = DBSCAN(0.5, min_samples=4, metric="precomputed").fit_predict(apart.astype(np.float32))
    ours = gpuclust.STDBSCAN(0.1, 0.2, min_samples=4, device=device).fit_predict(X)
    assert_array_equal(ours, theirs)


def distances(device):
    X = points(203, 37, np.float32)
    assert_allclose(gpuclust.pairwise_distances(X, X[:65], device=device), cdist(X, X[:65]), 1e-6)


def tree(method, n, d, device):
    X = points(n, d, np.float32)
    assert_allclose(gpuclust.linkage(X, method, device=device), linkage(X, method), 1e-9)


def tree_without_matrix(device):
    with patch.object(type(select_backend(device, 0.0)), "scratch_bytes", lambda _: 8 * 60**2):
        tree("average", 101, 5, device)


def diana(device):
    X = points(413, 5, np.float32)
    found, expected = (gpuclust.DIANA(4, device=name).fit_predict(X) for name in (device, "cpu"))
    assert_array_equal(found, expected)


def sparse_rows(device):
    X, seeded = points(211, 37, np.float32), gpuclust.KMeans(5, random_state=0)
    X[abs(X) < 1] = 0
    for model in (gpuclust.DBSCAN(0.2, metric="cosine"), gpuclust.HDBSCAN(), seeded):
        model.set_params(device=device)
        assert_array_equal(model.fit_predict(csr_array(X)), model.fit_predict(X))


def sparse_optics(device):
    X = points(311, 37, np.float32)
    X[abs(X) < 1] = 0
    D, model = cdist(X, X), gpuclust.OPTICS(max_eps=5, device=device)
    assert_array_equal(model.fit(csr_array(X)).ordering_, model.fit(X).ordering_)
    model.set_params(metric="precomputed")
    assert_array_equal(model.fit(csr_array(D * (D <= 5))).ordering_, model.fit(D).ordering_)


def cases(device):
    searches = {
        "traversal": traversal,
        "dbscan": dbscan,
        "weighted-dbscan": partial(dbscan, weighted=True),
        "neighbors": neighbors,
        "hdbscan": hdbscan,
        "optics": optics,
    }
    return {
        "kmeans-narrow": partial(kmeans, 3, 5, device),
        "kmeans-wide": partial(kmeans, 100, 37, device),
        "kmeans-weighted": partial(kmeans, 64, 9, device, weighted=True),
        "mixture-full": partial(mixture, "full", 37, 3, device),
        "mixture-diag": partial(mixture, "diag", 19, 67, device),
        "mixture-far-apart": partial(mixture, "diag", 5, 3, device, apart=1e6),
        "linkage-average": partial(tree, "average", 101, 5, device),
        "linkage-without-matrix": partial(tree_without_matrix, device),
        "linkage-centroid": partial(tree, "centroid", 67, 5, device),
        "linkage-ward": partial(tree, "ward", 4201, 14, device),
        "diana": partial(diana, device),
        "stdbscan-tree": partial(stdbscan, 4201, device),
        "stdbscan-difference": partial(stdbscan, 613, device),
        "sparse": partial(sparse_rows, device),
        "sparse-optics": partial(sparse_optics, device),
        "outliers": partial(outliers, device),
        "distances": partial(distances, device),
        **{
            f"{name}-silhouettes": partial(silhouettes, name, device)
            for name in ("product", "difference", "matrix")
        },
    } | {
        f"{name}-{job}": partial(case, name, device)
        for name in INPUTS
        for job, case in searches.items()
    }


def run_share(names):
    import cupy

    # A pool would hide an overrun inside one of its large blocks from memcheck.
    cupy.cuda.set_allocator(None)
    every = cases("cuda")
    return run_cases({name: every[name] for name in names}, [])


if __name__ == "__main__":
    # Most of the time goes to compiling, and the sanitizer follows child processes.
    chosen = [name for name in cases("cuda") if any(p in name for p in sys.argv[1:] or [""])]
    shares = [chosen[i::PROCESSES] for i in range(PROCESSES) if chosen[i:]]
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        sys.exit(max(pool.map(run_share, shares), default=1))
