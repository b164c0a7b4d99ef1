"""A start for many clusters: twice as many k-means++ draws, in batches, merged down.

A round draws a batch of rows by their potential, and one search lowers all potentials. A batch is
a small part of all, so few draws are wasted on stale potentials. Each candidate then stands for the
mean and the weight of its nearest rows, and `merged_seeds` joins those. That takes the products of
two of Lloyd's iterations, where greedy trials take those of ten.

Potentials are rounded to whole numbers, so their sums depend on neither the device nor the blocks.
"""

import math
import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, Handle, InMemory, LocalBlocks
from gpuclust.algorithms.kmeans.lloyd import common_grid, extremes
from gpuclust.algorithms.kmeans.merged_seeds import merged_seeds
from gpuclust.backend import summation
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.kmeans import Grid

# Chosen by `python -m benchmarks.seeding_quality`.
_CANDIDATES_PER_CLUSTER, _CANDIDATES_PER_NEW_ONE = 2, 4
_LEAST_BATCH = 1 / 32
"""As a share of all candidates. Smaller ones would cost passes, and could save few draws."""


class _Nearest(NamedTuple):
    """Of one block: each row's nearest candidate, and its weight times its reduced distance."""

    labels: Array
    potentials: Array
    peak: float


def batched_seeds(
    blocks: LocalBlocks, n_clusters: int, first: int, rng: np.random.RandomState, spherical: bool
) -> np.ndarray:
    """Return `n_clusters` centres on the host. The first repeats if too few rows differ."""
    backend = blocks.backend
    with progress.reporting(None):
        grid = common_grid(blocks.map(extremes, True))  # which Lloyd's iteration has usually cached
    count, states = _candidates(blocks, _CANDIDATES_PER_CLUSTER * n_clusters, first, rng)
    with progress.reporting(None):
        parts = (
            blocks.gather([blocks.submit(i, _limbs, block, states[i], count, grid)])[0]
            for i, block in enumerate(blocks.handles)
        )
        means, weights = _means(backend, reduce(operator.iadd, parts), grid)
        seeds = merged_seeds(backend, means[weights > 0], weights[weights > 0], n_clusters)
    progress.report("seeding", n_clusters, n_clusters)
    if spherical:
        seeds[~seeds.any(axis=1)] = backend.to_host(blocks.points_at(np.array([first])))
        seeds = backend.to_host(backend.arrays.unit_rows(backend.asarray(seeds)))
    return np.concatenate([seeds, np.repeat(seeds[:1], n_clusters - len(seeds), axis=0)])


def _candidates(
    blocks: LocalBlocks, wanted: int, first: int, rng: np.random.RandomState
) -> tuple[int, list[Handle]]:
    """Draw nearly so many distinct points. Return their number, and each block's `_Nearest`."""
    backend, stays = blocks.backend, isinstance(blocks, InMemory)
    count, batch, states = 0, blocks.points_at(np.array([first])), [None] * len(blocks)
    while True:
        progress.report(
            "seeding", count // _CANDIDATES_PER_CLUSTER, wanted // _CANDIDATES_PER_CLUSTER
        )
        states = [
            blocks.submit(i, _lowered, block, states[i], batch, count, stays)
            for i, block in enumerate(blocks.handles)
        ]
        count, known = count + len(batch), blocks.gather(states)
        peak = max(state.peak for state in known)
        # Some draws coincide, and making up for the last few is not worth a pass.
        if peak == 0 or count >= wanted - wanted // 16:
            return count, states
        size = max(count // _CANDIDATES_PER_NEW_ONE, math.ceil(_LEAST_BATCH * wanted))
        uniforms = rng.uniform(size=min(size, wanted - count))
        rows = _draw(blocks, known, summation.potential_scale(peak, blocks.n_rows), uniforms)
        points = backend.to_host(blocks.points_at(rows))
        distinct = {point.tobytes(): point for point in points + 0.0}  # which makes -0.0 into 0.0
        batch = backend.asarray(np.stack(list(distinct.values())))


def _lowered(
    backend: Backend, block: Block, before: _Nearest | None, batch: Array, count: int, stays: bool
) -> _Nearest:
    """Give rows to the candidates of a batch, which are numbered from `count`."""
    with progress.reporting(None):
        search = block.kept("search", lambda: backend.kmeans.center_search(block.points))
        labels, reduced = search.assign_and_measure(batch)
    potentials = reduced if block.weights is None else reduced * block.weights
    if before is not None:
        xp, former = backend.xp, backend.asarray(before.potentials)
        labels = xp.where(potentials < former, labels + count, backend.asarray(before.labels))
        potentials = xp.minimum(potentials, former)
    peak = float(potentials.max())
    if stays:
        return _Nearest(labels, potentials, peak)
    return _Nearest(backend.to_host(labels), backend.to_host(potentials), peak)


def _draw(
    blocks: LocalBlocks, states: list[_Nearest], scale: float, uniforms: np.ndarray
) -> np.ndarray:
    """Return the distinct rows at which the running sum of potentials passes these shares."""
    backend, xp = blocks.backend, blocks.backend.xp

    def whole(state: _Nearest) -> Array:
        return (backend.asarray(state.potentials) * scale).astype(np.int64)

    starts = np.cumsum([0, *(int(whole(state).sum()) for state in states)])
    targets = np.minimum((uniforms * starts[-1]).astype(np.int64), starts[-1] - 1)
    owners, rows = starts.searchsorted(targets, side="right") - 1, []
    for i in np.unique(owners).tolist():
        rests = backend.asarray(targets[owners == i] - starts[i])
        own = backend.to_host(xp.searchsorted(xp.cumsum(whole(states[i])), rests, "right"))
        rows.append(np.unique(own) + blocks.bounds[i])
    return np.concatenate(rows)


def _limbs(backend: Backend, block: Block, state: _Nearest, count: int, grid: Grid) -> np.ndarray:
    block.cache.pop("search", None)  # its copy of the points has served
    sums = backend.kmeans.group_sums(block.points, block.weights, count, grid)
    sums.regroup(backend.asarray(state.labels))
    return backend.to_host(sums.limbs)


def _means(backend: Backend, limbs: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and weights of exact sums, in parts that fit where Lloyd's centres do."""
    xp, width, means, weights = backend.xp, limbs.shape[2] - 1, [], []
    for part in np.array_split(limbs, min(_CANDIDATES_PER_CLUSTER, len(limbs))):
        sums = backend.kmeans.group_sums(xp.zeros((1, width)), None, len(part), grid)
        sums.limbs[...] = backend.asarray(part)
        centers, summary = sums.means(xp.zeros((len(part), width)), False)
        weights.append(summary().weights)
        means.append(backend.to_host(centers))
    return np.concatenate(means), np.concatenate(weights)
