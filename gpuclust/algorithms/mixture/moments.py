"""The sums that EM needs, added up over blocks."""

import math
from collections.abc import Callable
from functools import partial, reduce

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, Blocks, InMemory, LocalBlocks
from gpuclust.algorithms.mixture.em import Mixture, posteriors
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.mixture import Anchors, Densities, Moments, MomentSource

Responsibilities = Callable[[Backend, Block, int, int], Array]
"""Gives the responsibilities of a block's rows from a start to a stop."""

_Divisors = tuple[float, float] | None
_SPAN_VALUES = 2**22


class MixtureRows:
    """Blocks with weights scaled to a mean of 1, so that an empty component's floor stays tiny."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self._divisors: _Divisors = None
        if isinstance(blocks, LocalBlocks) and blocks.weights is not None:
            weights = blocks.weights / blocks.weights.max()
            blocks.weights = weights / weights.mean()
        if not isinstance(blocks, InMemory):
            largest = max(blocks.map(_largest_weight))
            self._divisors = largest, math.fsum(blocks.map(_weight, largest)) / blocks.n_rows

    def source(self) -> MomentSource:
        """Return the moments for one run of EM. Dropping it frees its scratch memory."""
        blocks = self.blocks
        if isinstance(blocks, InMemory):
            return blocks.backend.mixture.moments(blocks.points, blocks.weights)
        return partial(blocks.total, Moments.plus, _moments, self._divisors)

    def moments_under(self, given: Responsibilities, k: int, anchors: Anchors) -> Moments:
        """Return the moments of `k` components under the given responsibilities."""
        return self.blocks.total(Moments.plus, _given_moments, self._divisors, given, k, anchors)


def log_likelihood(blocks: Blocks, mixture: Mixture) -> tuple[float, float]:
    """Return the weighted sum of the rows' log-likelihoods, and the sum of the weights."""
    totals, weights = zip(*blocks.map(_log_likelihood, mixture, stage="rows"), strict=True)
    return math.fsum(totals), math.fsum(weights)


def _largest_weight(backend: Backend, block: Block) -> float:
    return 1.0 if block.weights is None else float(block.weights.max())


def _weight(backend: Backend, block: Block, unit: float) -> float:
    if block.weights is None:
        return len(block.points)
    return backend.arrays.total(block.weights / unit, None)


def _scaled(block: Block, divisors: _Divisors) -> Array | None:
    if block.weights is None or divisors is None:
        return block.weights
    return block.weights / divisors[0] / divisors[1]


def _moments(
    backend: Backend, block: Block, divisors: _Divisors, of: Densities, anchors: Anchors
) -> Moments:
    return backend.mixture.moments(block.points, _scaled(block, divisors))(of, anchors)


def _given_moments(
    backend: Backend,
    block: Block,
    divisors: _Divisors,
    given: Responsibilities,
    k: int,
    anchors: Anchors,
) -> Moments:
    X, weights = block.points, _scaled(block, divisors)

    def of_span(start: int, stop: int) -> Moments:
        own = None if weights is None else weights[start:stop]
        moments = backend.mixture.moments(X[start:stop], own)
        return moments(given(backend, block, start, stop), anchors)

    spans = progress.slices("first moments", len(X), max(_SPAN_VALUES // k, 1))
    return reduce(Moments.plus, (of_span(*span) for span in spans))


def _log_likelihood(backend: Backend, block: Block, mixture: Mixture) -> tuple[float, float]:
    values = [found[1] for found in posteriors(backend, block.points, mixture)]
    total = backend.arrays.total(backend.xp.concatenate(values), block.weights)
    return total, _weight(backend, block, 1.0)
