"""Small seeded fits that reach every family of kernels, and the counts of one."""

import copy
import platform
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

import gpuclust
from gpuclust import Equal, Within, metrics
from gpuclust.backend.cuda.search.selftest import tensor_cores_usable
from tests.emulator import emulate

metered = pytest.mark.skipif(platform.machine() != "x86_64", reason="the meter reads x86-64")


def groups(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, d))[rng.integers(9, size=n)] + 0.5 * rng.normal(size=(n, d))
    return X.astype(np.float32)


def uniform(n, d):
    return np.random.default_rng(0).random((n, d), np.float32)


def with_outlier(n, d):
    X = groups(n, d)
    X[n // 3] = 1e30
    return X


def doubles(n, d):
    return groups(n, d) + np.float64(0.1)


def events(n, d):
    X = groups(n, d)
    X[:, -1] = X[:, -1].round()
    return X


def sparse(n, d):
    X = groups(n, d)
    return csr_array(np.where(abs(X) > 1.5, X, 0))


class Fit(NamedTuple):
    """`call` takes the input that `make` gives for `n` rows and `d` columns, and `device`."""

    call: Callable[..., Any]
    make: Callable[[int, int], Any]
    n: int
    d: int


def fitting(estimator, *args, **kwargs):
    return lambda X, device: estimator(*args, **kwargs, device=device).fit(X)


def kmeans(k, iterations=10, given=True):
    def call(X, device):
        init = X[:k] if given else "k-means++"
        settings = {"init": init, "max_iter": iterations, "tol": 0, "random_state": 0}
        return gpuclust.KMeans(k, **settings, device=device).fit(X)

    return call


def minibatch(max_iter=1):
    settings = {"batch_size": 256, "max_iter": max_iter, "max_no_improvement": None}
    return fitting(gpuclust.MiniBatchKMeans, 16, **settings, random_state=0)


def mixture(kind):
    settings = {"covariance_type": kind, "max_iter": 5, "tol": 0, "random_state": 0}
    return fitting(gpuclust.GaussianMixture, 4, **settings)


def silhouette(X, device):
    return metrics.silhouette_score(X, np.arange(len(X)) % 7, device=device)


neighbors = partial(gpuclust.nearest_neighbors, n_neighbors=10)
_CONDITIONS = [Within(0.1, [0, 1]), Equal(2)]

FITS = {
    "kmeans/given": Fit(kmeans(64), groups, 4000, 64),
    "kmeans/seeded": Fit(kmeans(64, given=False), groups, 4000, 64),
    "kmeans/narrow": Fit(kmeans(16), groups, 4000, 3),
    "kmeans/narrow-64": Fit(kmeans(64), groups, 20_000, 3),
    "kmeans/concentrated": Fit(kmeans(16, 5), uniform, 2000, 1536),
    "kmeans/sparse": Fit(kmeans(16, given=False), sparse, 1000, 100),
    "minibatch": Fit(minibatch(), groups, 5120, 32),
    "dbscan/narrow": Fit(fitting(gpuclust.DBSCAN, 0.03), groups, 40_000, 2),
    "dbscan/float64": Fit(fitting(gpuclust.DBSCAN, 0.03), doubles, 40_000, 2),
    "dbscan/wide": Fit(fitting(gpuclust.DBSCAN, 6.0), groups, 3000, 100),
    "dbscan/sparse": Fit(fitting(gpuclust.DBSCAN, 0.2, metric="cosine"), sparse, 1000, 100),
    "gdbscan": Fit(fitting(gpuclust.GDBSCAN, _CONDITIONS), events, 5000, 3),
    "stdbscan": Fit(fitting(gpuclust.STDBSCAN, 0.1, 1.0), events, 5000, 3),
    "hdbscan/narrow": Fit(fitting(gpuclust.HDBSCAN), groups, 5000, 3),
    "hdbscan/wide": Fit(fitting(gpuclust.HDBSCAN), groups, 2000, 64),
    "optics/dense": Fit(fitting(gpuclust.OPTICS), groups, 500, 8),
    "optics/sparse": Fit(fitting(gpuclust.OPTICS), sparse, 500, 100),
    "linkage/single": Fit(partial(gpuclust.linkage, method="single"), groups, 5000, 3),
    "linkage/ward": Fit(partial(gpuclust.linkage, method="ward"), groups, 6000, 3),
    **{
        f"linkage/{method}": Fit(partial(gpuclust.linkage, method=method), groups, 300, 8)
        for method in ("complete", "average", "weighted", "centroid", "median")
    },
    "diana": Fit(fitting(gpuclust.DIANA, 8), groups, 500, 8),
    "mixture/diag": Fit(mixture("diag"), groups, 2000, 16),
    "mixture/full": Fit(mixture("full"), groups, 2000, 16),
    "leiden": Fit(fitting(gpuclust.Leiden), groups, 1000, 8),
    "knn/narrow": Fit(neighbors, groups, 20_000, 3),
    "knn/outlier": Fit(neighbors, with_outlier, 20_000, 3),
    "knn/wide": Fit(neighbors, groups, 2000, 64),
    "knn/manhattan": Fit(partial(neighbors, metric="manhattan"), doubles, 2000, 128),
    "pairs/narrow": Fit(partial(gpuclust.pairs_within, radius=0.03), groups, 20_000, 3),
    "pairs/wide": Fit(partial(gpuclust.pairs_within, radius=4.3), groups, 2000, 64),
    "deduplicate": Fit(partial(gpuclust.deduplicate, radius=6.0), groups, 2000, 64),
    "umap": Fit(fitting(gpuclust.UMAP, n_epochs=20, random_state=0), groups, 1500, 3),
    "silhouette": Fit(silhouette, groups, 2000, 64),
    "silhouette/narrow": Fit(silhouette, groups, 2000, 16),
    "distances": Fit(gpuclust.pairwise_distances, groups, 500, 384),
}


def count(fit, model="sm_90", metered=False):
    """Return the counters of a fit on a card that has passed its self-test.

    Dense input is on the device already, so the bytes are what the fit itself moves.
    """
    X = fit.make(fit.n, fit.d)
    with emulate(model, metered=metered) as card, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        assert tensor_cores_usable(card.backend.device)
        X = card.cupy.asarray(X) if isinstance(X, np.ndarray) else X
        card.counters.reset()
        fit.call(X, device="cuda")
        return copy.deepcopy(card.counters)
