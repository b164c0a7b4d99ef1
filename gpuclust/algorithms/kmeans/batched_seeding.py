"""Greedy k-means++ for many clusters: a batch of seeds for each pass over the rows.

A round draws a pool of rows by their potential, as k-means++ draws its trials. One search gives
each row its nearest in the pool, and so each trial the potential that it would remove. Those that
remove most become seeds. A batch is small beside the seeds so far, so the potentials are only a
little stale. Where they are, a trial lies near a better one of its batch, and is dropped.

Potentials are rounded to whole numbers, so their sums depend on neither the device nor the blocks.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, InMemory, LocalBlocks
from gpuclust.backend import summation
from gpuclust.backend.interface import Array, Backend

# Chosen by `python -m benchmarks.seeding_quality`.
_SEEDS_PER_NEW_ONE, _TRIALS_PER_SEED, _LEAST_TRIALS = 4, 7, 16
_LARGEST_BATCH = 512
"""Its rows are compared with each other."""
_NEAR = 0.9
"""A trial is dropped if a seed of its batch leaves less than this share of its own potential."""
_TO_FLOAT64 = 2.0**-9
"""Takes sums that fit 62 bits to 53, so that float64 adds them exactly."""


class _Potentials(NamedTuple):
    """Of one block: each row's weight times its reduced distance to the nearest seed."""

    values: Array
    peak: float


def batched_seeds(
    blocks: LocalBlocks, n_clusters: int, first: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return `n_clusters` rows, from `first` on. It is repeated once all rows lie on seeds."""
    backend, weights, stays = blocks.backend, blocks.host_weights(), isinstance(blocks, InMemory)
    rows, batch, states = [first], blocks.points_at(np.array([first])), [None] * len(blocks)
    while len(rows) < n_clusters:
        progress.report("seeding", len(rows), n_clusters)
        states = [
            blocks.submit(i, _lowered, block, states[i], batch, stays)
            for i, block in enumerate(blocks.handles)
        ]
        known = blocks.gather(states)
        if (peak := max(state.peak for state in known)) == 0:
            break
        scale = summation.potential_scale(peak, blocks.n_rows) * _TO_FLOAT64
        size = min(-(-len(rows) // _SEEDS_PER_NEW_ONE), _LARGEST_BATCH, n_clusters - len(rows))
        uniforms = rng.uniform(size=max(_TRIALS_PER_SEED * size, _LEAST_TRIALS))
        trials, potentials = _draw(blocks, known, scale, uniforms)
        pool = blocks.points_at(trials)
        found = [
            blocks.submit(i, _gains, block, states[i], pool, scale)
            for i, block in enumerate(blocks.handles)
        ]
        best = np.argsort(-sum(blocks.gather(found)), kind="stable")[:size]
        batch = pool[backend.asarray(best)]
        apart = backend.to_host(backend.distances.reduced(batch, batch, 2.0))
        apart = apart if weights is None else apart * weights[trials[best], None]
        kept = _without_near_ones(apart < _NEAR * potentials[best, None])
        rows, batch = rows + trials[best[kept]].tolist(), batch[backend.asarray(kept)]
    progress.report("seeding", n_clusters, n_clusters)
    return np.array(rows + [first] * (n_clusters - len(rows)))


def _nearest(backend: Backend, block: Block, seeds: Array) -> tuple[Array, Array]:
    """Return each row's nearest among some seeds, and the potential that this one would leave."""
    with progress.reporting(None):
        search = block.kept("search", lambda: backend.kmeans.center_search(block.points))
        labels, reduced = search.assign_and_measure(seeds)
    return labels, reduced if block.weights is None else reduced * block.weights


def _lowered(
    backend: Backend, block: Block, before: _Potentials | None, seeds: Array, stays: bool
) -> _Potentials:
    values = _nearest(backend, block, seeds)[1]
    if before is not None:
        values = backend.xp.minimum(values, backend.asarray(before.values))
    return _Potentials(values if stays else backend.to_host(values), float(values.max()))


def _draw(
    blocks: LocalBlocks, states: list[_Potentials], scale: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows at which the running sum passes these shares, and their values."""
    backend, xp = blocks.backend, blocks.backend.xp

    def whole(state: _Potentials) -> Array:
        return (backend.asarray(state.values) * scale).astype(np.int64)

    starts = np.cumsum([0, *(int(whole(state).sum()) for state in states)])
    targets = np.minimum((uniforms * starts[-1]).astype(np.int64), starts[-1] - 1)
    owners, rows, values = starts.searchsorted(targets, side="right") - 1, [], []
    for i in np.unique(owners).tolist():
        rests = backend.asarray(targets[owners == i] - starts[i])
        own = np.unique(
            backend.to_host(xp.searchsorted(xp.cumsum(whole(states[i])), rests, "right"))
        )
        rows.append(own + blocks.bounds[i])
        values.append(backend.to_host(backend.asarray(states[i].values)[backend.asarray(own)]))
    return np.concatenate(rows), np.concatenate(values)


def _gains(
    backend: Backend, block: Block, state: _Potentials, pool: Array, scale: float
) -> np.ndarray:
    """Return the potential that each trial takes from the rows to which it is the nearest."""
    xp, (labels, left) = backend.xp, _nearest(backend, block, pool)
    gains = xp.floor(xp.maximum(backend.asarray(state.values) - left, 0.0) * scale)
    return backend.to_host(xp.bincount(labels, gains, len(pool)))


def _without_near_ones(near: np.ndarray) -> np.ndarray:
    """Return the trials that are not `near` an earlier one that is kept."""
    kept = np.ones(len(near), bool)
    for trial in np.flatnonzero(np.tril(near, -1).any(axis=1)).tolist():
        kept[trial] = not (near[trial, :trial] & kept[:trial]).any()
    return np.flatnonzero(kept)
