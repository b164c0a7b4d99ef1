"""The starts that k-means and mixtures draw in memory, from streamed blocks."""

import numpy as np

from gpuclust.algorithms.blocks import Block
from gpuclust.algorithms.kmeans import seeding
from gpuclust.algorithms.kmeans.blockwise_seeding import greedy_seeds
from gpuclust.algorithms.mixture import initialization
from gpuclust.algorithms.mixture.blockwise_em import BlockMixtures
from gpuclust.algorithms.mixture.em import Mixture
from gpuclust.backend.interface import Array, Backend
from gpuclust.streaming.blocks import StreamedBlocks


def seeds(blocks: StreamedBlocks, method: str, k: int, rng: np.random.RandomState) -> np.ndarray:
    """Return float64 host centres by "k-means++" or "random"."""
    n, weights = blocks.n_rows, blocks.source.weights
    if method == "random":
        return blocks.points_at(seeding.draw_rows(n, k, weights, rng))
    first, uniforms = seeding.draw_greedy(n, k, weights, rng)
    points = blocks.points_at(np.array([first, seeding.spare_row(weights)]))
    return greedy_seeds(blocks, points[0], points[1], uniforms)


class StreamedMixtures(BlockMixtures):
    """`BlockMixtures` whose starts are those of `mixture_starts.Starts`."""

    _blocks: StreamedBlocks

    def draw(self, method: str, rng: np.random.RandomState) -> Mixture:
        blocks, k = self._blocks, self._k
        blocks.check()
        if method == "random":
            shares = initialization.random_members(blocks.backend, k, rng)

            def members(backend: Backend, block: Block, start: int, stop: int) -> Array:
                return shares(block.start + start, block.start + stop)

            return self._from_members(members, blocks.points_at(np.zeros(k, np.intp)))
        if method == "random_from_data":
            rows = initialization.data_rows(blocks.n_rows, k, blocks.source.weights, rng)
            return self._from_points(blocks.points_at(rows))
        self._check_magnitude()
        means = seeds(blocks, "k-means++", k, rng)
        return self._from_kmeans(means) if method == "kmeans" else self._from_points(means)
