"""Starting centres for k-means. Both ways draw from the generator as scikit-learn does."""

import math

import numpy as np

from gpuclust.backend.interface import Array, Backend


def greedy_kmeans_plusplus(
    backend: Backend, X: Array, n_clusters: int, weights: Array | None, rng: np.random.RandomState
) -> Array:
    """Return the rows that greedy k-means++ picks (Arthur and Vassilvitskii 2007).

    Points and weights must have passed `kmeans.check_magnitude`.
    """
    host = None if weights is None else backend.to_host(weights)
    rows = backend.kmeans.greedy_seeds(X, weights, *draw_greedy(len(X), n_clusters, host, rng))
    if spare := spare_row(host):
        rows[rows == 0] = spare
    return rows


def spare_row(weights: np.ndarray | None) -> int:
    """Return the seed to take once all rows with weight lie on seeds: the first of them."""
    return 0 if weights is None or weights[0] > 0 else int(np.argmax(weights > 0))


def draw_greedy(
    n: int, n_clusters: int, weights: np.ndarray | None, rng: np.random.RandomState
) -> tuple[int, np.ndarray]:
    """Return the random arguments of `KMeansPrimitives.greedy_seeds`."""
    if weights is None:
        first = int(rng.random_sample() * n)  # what `choice` gives, without n probabilities
    else:
        first = int(rng.choice(n, p=weights / weights.sum()))
    trials = 2 + int(math.log(n_clusters))
    return first, rng.uniform(size=(n_clusters - 1, trials))


def random_rows(
    backend: Backend, X: Array, n_clusters: int, weights: Array | None, rng: np.random.RandomState
) -> Array:
    """Return rows drawn in proportion to their weights, distinct while there are enough."""
    host = None if weights is None else backend.to_host(weights)
    return backend.asarray(draw_rows(len(X), n_clusters, host, rng), np.int32)


def draw_rows(
    n: int, n_clusters: int, weights: np.ndarray | None, rng: np.random.RandomState
) -> np.ndarray:
    """Return `random_rows` on the host."""
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    distinct = min(n_clusters, int(np.count_nonzero(shares)))
    rows = rng.choice(n, size=distinct, replace=False, p=shares)
    return np.resize(rows, n_clusters)
