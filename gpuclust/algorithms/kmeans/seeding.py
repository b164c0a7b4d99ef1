"""Starting centres for k-means. Unless in batches, they are drawn as scikit-learn draws them."""

import math

import numpy as np

from gpuclust.algorithms.blocks import InMemory, LocalBlocks
from gpuclust.algorithms.kmeans import blockwise_seeding
from gpuclust.algorithms.kmeans.batched_seeding import batched_seeds
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows

MOST_SEQUENTIAL_SEEDS = 256
"""Beyond this many, a pass over dense rows for each seed takes far longer than the iterations."""


def kmeans_plusplus(blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState) -> Array:
    """Return the float64 points of greedy k-means++, drawn in batches where that is faster.

    A trial among sparse rows reads only its own columns, so those are always drawn one by one.
    """
    is_sparse = isinstance(blocks, InMemory) and isinstance(blocks.points, SparseRows)
    if n_clusters <= MOST_SEQUENTIAL_SEEDS or is_sparse:
        return greedy_kmeans_plusplus(blocks, n_clusters, rng)
    return blocks.points_at(batched_seeds(blocks, n_clusters, _first_seed(blocks, rng), rng))


def greedy_kmeans_plusplus(
    blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState
) -> Array:
    """Return the float64 points that greedy k-means++ picks (Arthur and Vassilvitskii 2007).

    Points and weights must have passed `lloyd.check_magnitude`.
    """
    backend, weights, first = blocks.backend, blocks.host_weights(), _first_seed(blocks, rng)
    uniforms = rng.uniform(size=(n_clusters - 1, 2 + int(math.log(n_clusters))))
    # Once all rows with weight lie on seeds, the first of those rows fills the remaining places.
    spare = 0 if weights is None or weights[0] > 0 else int(np.argmax(weights > 0))
    if not isinstance(blocks, InMemory):
        points = backend.to_host(blocks.points_at(np.array([first, spare])))
        seeds = blockwise_seeding.greedy_seeds(blocks, points[0], points[1], uniforms)
        return backend.asarray(seeds)
    rows = backend.kmeans.greedy_seeds(blocks.points, blocks.weights, first, uniforms)
    if spare:
        rows[rows == 0] = spare
    return blocks.points_at(rows)


def random_rows(blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState) -> Array:
    """Return float64 points drawn by their weights, distinct while there are enough."""
    n, weights = blocks.n_rows, blocks.host_weights()
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    distinct = min(n_clusters, int(np.count_nonzero(shares)))
    rows = rng.choice(n, size=distinct, replace=False, p=shares)
    return blocks.points_at(np.resize(rows, n_clusters).astype(np.int32))


def _first_seed(blocks: LocalBlocks, rng: np.random.RandomState) -> int:
    if (weights := blocks.host_weights()) is None:
        return int(rng.random_sample() * blocks.n_rows)  # as `choice`, without n probabilities
    return int(rng.choice(blocks.n_rows, p=weights / weights.sum()))
