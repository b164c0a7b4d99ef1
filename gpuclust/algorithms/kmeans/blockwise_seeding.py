"""The seeds of `KMeansPrimitives.greedy_seeds` over blocks, in about one pass for each.

Potentials are whole numbers, so their sums do not depend on the blocks. The pass that judges the
trials also gives each block's sum under the winner, which tells in which block the next draws fall.
Only when the scale of the potentials changes must they be summed again.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, Blocks, Handle
from gpuclust.backend import summation
from gpuclust.backend.batches import pair_slices
from gpuclust.backend.interface import Array, Backend


class _Left(NamedTuple):
    """For each trial, the sum of the whole potentials that it would leave, and their largest."""

    sums: np.ndarray
    peaks: np.ndarray


class _State(NamedTuple):
    """A block's reduced distances to the nearest of all seeds, except perhaps the latest."""

    closest: np.ndarray
    left: _Left


def greedy_seeds(
    blocks: Blocks, first: np.ndarray, spare: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Return float64 points: `first`, and one for each row of `uniforms`.

    When no potential is left, the remaining seeds are the point `spare`.
    """
    seeds = [first]
    states: list[Handle] = [None] * len(blocks)

    def attempt(trials: np.ndarray, scale: float) -> _Left:
        for i, block in enumerate(blocks.handles):
            states[i] = blocks.submit(i, _attempt, block, states[i], seeds[-1], trials, scale)
        found = blocks.gather([blocks.submit(i, _left, state) for i, state in enumerate(states)])
        return _Left(*map(np.stack, zip(*found, strict=True)))

    scale, best = 0.0, 0
    left = attempt(first[None], scale)
    for step, _ in progress.slices("seeding", len(uniforms), 1):
        former, scale = scale, summation.potential_scale(left.peaks[:, best].max(), blocks.n_rows)
        sums = left.sums[:, best] if scale == former else attempt(seeds[-1][None], scale).sums[:, 0]
        ends, trials = np.cumsum(sums), np.empty((uniforms.shape[1], len(first)))
        if ends[-1] == 0:
            seeds.append(spare)
            continue
        targets = np.minimum((uniforms[step] * ends[-1]).astype(np.int64), ends[-1] - 1)
        owners = ends.searchsorted(targets, side="right")
        for i in np.unique(owners).tolist():
            rests = targets[owners == i] - (ends[i] - sums[i])
            drawn = blocks.submit(i, _draw, blocks.handles[i], states[i], seeds[-1], scale, rests)
            trials[owners == i] = blocks.gather([drawn])[0]
        left = attempt(trials, scale)
        best = int(left.sums.sum(axis=0).argmin())
        seeds.append(trials[best])
    return np.stack(seeds)


def _closest(backend: Backend, block: Block, before: _State | None, seed: np.ndarray) -> Array:
    reduced = backend.distances.reduced(backend.asarray(seed[None]), block.points, 2.0)[0]
    return backend.xp.minimum(reduced, backend.asarray(before.closest)) if before else reduced


def _attempt(
    backend: Backend,
    block: Block,
    before: _State | None,
    seed: np.ndarray,
    trials: np.ndarray,
    scale: float,
) -> _State:
    closest, points = _closest(backend, block, before, seed), backend.asarray(trials)
    left = _Left(np.zeros(len(trials), np.int64), np.zeros(len(trials)))
    for start, stop in pair_slices(backend, "trying seeds", len(closest), points):
        reduced = backend.distances.reduced(points, block.points[start:stop], 2.0)
        potentials = backend.xp.minimum(reduced, closest[start:stop])
        if block.weights is not None:
            potentials *= block.weights[start:stop]
        sums = backend.to_host((potentials * scale).astype(np.int64).sum(axis=1))
        peaks = backend.to_host(potentials.max(axis=1))
        left = _Left(left.sums + sums, np.maximum(left.peaks, peaks))
    return _State(backend.to_host(closest), left)


def _draw(
    backend: Backend,
    block: Block,
    before: _State,
    seed: np.ndarray,
    scale: float,
    rests: np.ndarray,
) -> np.ndarray:
    """Return the points at which the running sum of the block's potentials passes `rests`."""
    potentials = _closest(backend, block, before, seed)
    if block.weights is not None:
        potentials *= block.weights
    running = backend.xp.cumsum((potentials * scale).astype(np.int64))
    rows = backend.xp.searchsorted(running, backend.asarray(rests), side="right")
    return backend.to_host(block.points[rows])


def _left(backend: Backend, state: _State) -> _Left:
    return state.left
