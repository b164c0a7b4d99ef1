"""Starting centres for k-means. Unless in batches, they are drawn as scikit-learn draws them."""

import math

import numpy as np

from gpuclust.algorithms.blocks import InMemory, LocalBlocks
from gpuclust.algorithms.kmeans import blockwise_seeding
from gpuclust.algorithms.kmeans.batched_seeding import batched_seeds
from gpuclust.backend.interface import Array

MOST_SEQUENTIAL_SEEDS = 256
"""Beyond this many, a pass over the rows for each seed takes far longer than the iterations."""
MOST_TRIALS = 32


def kmeans_plusplus(
    blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState, spherical: bool = False
) -> Array:
    """Return the float64 points of greedy k-means++, or `batched_seeds` where those are faster."""
    if n_clusters <= MOST_SEQUENTIAL_SEEDS:
        return greedy_kmeans_plusplus(blocks, n_clusters, rng)
    first = _first_seed(blocks.n_rows, blocks.host_weights(), rng)
    return blocks.backend.asarray(batched_seeds(blocks, n_clusters, first, rng, spherical))


def greedy_kmeans_plusplus(
    blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState
) -> Array:
    """Return the float64 points that greedy k-means++ picks (Arthur and Vassilvitskii 2007).

    Points and weights must have passed `lloyd.check_magnitude`.
    """
    if isinstance(blocks, InMemory):
        return blocks.points_at(greedy_rows(blocks, n_clusters, rng))
    backend, (first, spare, uniforms) = blocks.backend, _draws(blocks, n_clusters, rng, None)
    points = backend.to_host(blocks.points_at(np.array([first, spare])))
    return backend.asarray(blockwise_seeding.greedy_seeds(blocks, points[0], points[1], uniforms))


def greedy_rows(
    blocks: InMemory, n_clusters: int, rng: np.random.RandomState, n_trials: int | None = None
) -> Array:
    """Return the rows of `greedy_kmeans_plusplus`, each the best of up to `MOST_TRIALS` trials."""
    first, spare, uniforms = _draws(blocks, n_clusters, rng, n_trials)
    rows = blocks.backend.kmeans.greedy_seeds(blocks.points, blocks.weights, first, uniforms)
    if spare:
        rows[rows == 0] = spare
    return rows


def random_rows(blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState) -> Array:
    """Return float64 points drawn by their weights, distinct while there are enough."""
    n, weights = blocks.n_rows, blocks.host_weights()
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    distinct = min(n_clusters, int(np.count_nonzero(shares)))
    rows = rng.choice(n, size=distinct, replace=False, p=shares)
    return blocks.points_at(np.resize(rows, n_clusters).astype(np.int32))


def _draws(
    blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState, n_trials: int | None
) -> tuple[int, int, np.ndarray]:
    """Return the first seed's row, a spare row, and the numbers that draw each later seed's trials.

    Once all rows with weight lie on seeds, the spare, the first of them, fills the other places.
    """
    weights = blocks.host_weights()
    first = _first_seed(blocks.n_rows, weights, rng)
    uniforms = rng.uniform(size=(n_clusters - 1, n_trials or 2 + int(math.log(n_clusters))))
    return first, 0 if weights is None or weights[0] > 0 else int(np.argmax(weights > 0)), uniforms


def _first_seed(n: int, weights: np.ndarray | None, rng: np.random.RandomState) -> int:
    if weights is None:
        return int(rng.random_sample() * n)  # as `choice`, without n probabilities
    return int(rng.choice(n, p=weights / weights.sum()))
