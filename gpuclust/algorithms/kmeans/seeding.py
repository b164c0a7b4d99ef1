"""Starting centres for k-means. Both ways draw from the generator as scikit-learn does."""

import math

import numpy as np

from gpuclust.algorithms.blocks import InMemory, LocalBlocks
from gpuclust.algorithms.kmeans import blockwise_seeding
from gpuclust.backend.interface import Array


def greedy_kmeans_plusplus(
    blocks: LocalBlocks, n_clusters: int, rng: np.random.RandomState
) -> Array:
    """Return the float64 points that greedy k-means++ picks (Arthur and Vassilvitskii 2007).

    Points and weights must have passed `lloyd.check_magnitude`.
    """
    backend, n, weights = blocks.backend, blocks.n_rows, blocks.host_weights()
    if weights is None:
        first = int(rng.random_sample() * n)  # what `choice` gives, without n probabilities
    else:
        first = int(rng.choice(n, p=weights / weights.sum()))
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
