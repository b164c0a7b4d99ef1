"""The moments that EM needs, and its first parameters, from blocks."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks
from gpuclust.algorithms.kmeans import scalable_seeding
from gpuclust.algorithms.kmeans.blockwise_lloyd import BlockLloyd, Labels
from gpuclust.algorithms.kmeans.lloyd import check_magnitude
from gpuclust.algorithms.mixture import initialization
from gpuclust.algorithms.mixture.em import Mixture, posteriors
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.mixture import Anchors, Densities, Moments

_Members = Callable[[Backend, Block, int, int], Array]
"""Gives the responsibilities of a span of a block's rows."""


class BlockMixtures:
    """The rows of all blocks, for mixtures of `k` components. Weights are scaled to mean 1."""

    def __init__(self, blocks: Blocks, k: int, kind: str, reg_covar: float) -> None:
        self._blocks, self._k, self._kind, self._reg_covar = blocks, k, kind, reg_covar
        largest = max(blocks.map(_largest_weight))
        self._divisors = largest, math.fsum(blocks.map(_weight, largest)) / blocks.n_rows

    def moments(self, densities: Densities, anchors: Anchors) -> Moments:
        """Return the moments of all rows: the `MomentSource` of `EM`."""
        return self._blocks.total(Moments.plus, _moments, self._divisors, densities, anchors)

    def draw(self, method: str, rng: np.random.RandomState) -> Mixture:
        """Return a start by one of `mixture_starts.METHODS`."""
        blocks, k = self._blocks, self._k
        if method == "random":
            near = scalable_seeding.random_rows(blocks, 1, rng).repeat(k, axis=0)
            return self._from_members(
                partial(_random_shares, scalable_seeding.draw_seed(rng), k), near
            )
        if method == "random_from_data":
            return self._from_points(scalable_seeding.random_rows(blocks, k, rng))
        self._check_magnitude()
        seeds = scalable_seeding.scalable_seeds(blocks, k, rng, refine=method == "kmeans")
        return self._from_kmeans(seeds) if method == "kmeans" else self._from_points(seeds)

    def _check_magnitude(self) -> None:
        check_magnitude("X", max(self._blocks.map(_largest_value)))

    def _from_points(self, means: np.ndarray) -> Mixture:
        return initialization.from_points(means, self._blocks.n_rows, self._kind, self._reg_covar)

    def _from_kmeans(self, seeds: np.ndarray) -> Mixture:
        lloyd = BlockLloyd(self._blocks, max_iter=300, tol=1e-4)
        labels = lloyd.run(self._blocks.backend.asarray(seeds)).labels
        return self._from_members(partial(_whole_shares, labels), labels.centers)

    def _from_members(self, members: _Members, near: np.ndarray) -> Mixture:
        about = partial(
            self._blocks.total, Moments.plus, _first_moments, self._divisors, members, self._k
        )
        return initialization.from_moments(about, near, self._kind, self._reg_covar)


def log_likelihood(blocks: Blocks, mixture: Mixture) -> tuple[float, float]:
    """Return the weighted sum of the rows' log-likelihoods, and the sum of the weights."""
    totals, weights = zip(*blocks.map(block_likelihood, mixture), strict=True)
    return math.fsum(totals), math.fsum(weights)


def _largest_value(backend: Backend, block: Block) -> float:
    return backend.arrays.spread(block.points, variance=False).largest


def _largest_weight(backend: Backend, block: Block) -> float:
    return 1.0 if block.weights is None else float(block.weights.max())


def _weight(backend: Backend, block: Block, unit: float) -> float:
    return (
        len(block.points)
        if block.weights is None
        else backend.arrays.total(block.weights / unit, None)
    )


def _scaled(block: Block, divisors: tuple[float, float]) -> Array | None:
    return None if block.weights is None else block.weights / divisors[0] / divisors[1]


def _moments(
    backend: Backend, block: Block, divisors: tuple[float, float], of: Densities, anchors: Anchors
) -> Moments:
    return backend.mixture.moments(block.points, _scaled(block, divisors))(of, anchors)


def _first_moments(
    backend: Backend,
    block: Block,
    divisors: tuple[float, float],
    members: _Members,
    k: int,
    anchors: Anchors,
) -> Moments:
    weights, of_span = _scaled(block, divisors), partial(members, backend, block)
    return initialization.member_moments(backend, block.points, weights, k, of_span, anchors)


def _whole_shares(labels: Labels, backend: Backend, block: Block, start: int, stop: int) -> Array:
    own = labels.of(backend, block)[start:stop, None]
    return (own == backend.xp.arange(len(labels.centers))).astype(np.float64)


def _random_shares(
    seed: int, k: int, backend: Backend, block: Block, start: int, stop: int
) -> Array:
    shares = scalable_seeding.uniforms(seed, (block.start + start) * k, (block.start + stop) * k)
    shares = shares.reshape(-1, k)
    return backend.asarray(shares / shares.sum(axis=1, keepdims=True))


def block_likelihood(backend: Backend, block: Block, mixture: Mixture) -> tuple[float, float]:
    """Return `log_likelihood` of one block."""
    values = [found[1] for found in posteriors(backend, block.points, mixture)]
    total = backend.arrays.total(backend.xp.concatenate(values), block.weights)
    return total, _weight(backend, block, 1.0)
