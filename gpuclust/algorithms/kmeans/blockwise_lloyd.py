"""Lloyd's iteration over blocks, which exchange only centres and the limbs of exact sums.

Limbs add without rounding, so centres have the bits that one device gives. Labels never travel:
they are named by the centres that give them, from which a block can always find them again.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks
from gpuclust.algorithms.kmeans import lloyd
from gpuclust.algorithms.kmeans.lloyd import Farthest, LloydLoop, Partition, Scatter
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.interface.kmeans import Grid, GroupSums, Means

_NO_ROWS = np.empty(0, np.int64)


class Labels(NamedTuple):
    """Each row's nearest among these host `centers`, except that `rows` are in `groups`."""

    centers: np.ndarray
    rows: np.ndarray = _NO_ROWS
    groups: np.ndarray = _NO_ROWS

    def of(self, backend: Backend, block: Block) -> Array:
        """Return the block's labels. It remembers those of the last two sets of centres."""
        recent = block.cache.get("labels", [])
        labels = next((old for c, old in recent if np.array_equal(c, self.centers)), None)
        if labels is None:
            search = block.kept("search", lambda: backend.kmeans.center_search(block.points))
            labels = search.assign(backend.asarray(self.centers))
            block.cache["labels"] = [*recent[-1:], (self.centers, labels)]
        own = (block.start <= self.rows) & (self.rows < block.start + len(labels))
        if not own.any():
            return labels
        return lloyd.relabeled(backend, labels, self.rows[own] - block.start, self.groups[own])


class BlockLloyd(LloydLoop):
    """`Lloyd` over blocks. The labels of its partitions are `Labels`."""

    def __init__(
        self,
        blocks: Blocks,
        *,
        max_iter: int,
        tol: float,
        spherical: bool = False,
        log: Callable[[str], None] | None = None,
    ) -> None:
        dtypes, of_points, of_weights, scatters = zip(*blocks.map(_measure), strict=True)
        counts, means, within = zip(*(part for part in scatters if part.n_rows), strict=True)
        shares, offsets = np.array(counts) / sum(counts), np.stack(means) - means[0]
        with np.errstate(over="ignore", invalid="ignore"):  # refused below
            between = np.square(offsets - shares @ offsets).mean(axis=1)
            variance = float(shares @ (between + within))
        points = _widest(of_points, variance)
        weights = None if of_weights[0] is None else _widest(of_weights, 0.0)
        super().__init__(blocks.backend, dtypes[0], points, weights, max_iter, tol, spherical, log)
        self._blocks, self._n_features = blocks, offsets.shape[1]

    def _assign(self, centers: Array) -> Labels:
        """Return lazy labels, which each block computes when it first needs them."""
        return Labels(self._backend.to_host(centers))

    def _sums(self, n_groups: int) -> GroupSums:
        return _BlockSums(self._blocks, n_groups, self._n_features, self._grid)

    def _inertia(self, centers: Array, labels: Labels) -> float:
        return math.fsum(self._blocks.map(_inertia, labels))

    def _sizes(self, labels: Labels, n_groups: int) -> np.ndarray:
        return self._blocks.total(operator.add, _sizes, labels)

    def _farthest(self, centers: Array, labels: Labels, count: int) -> Farthest:
        found = [far for far in self._blocks.map(_farthest, labels, count) if far]
        rows = np.concatenate([far.rows for far in found])
        reduced = np.concatenate([far.reduced for far in found])
        order = np.lexsort((rows, -reduced))[:count]
        first = next(far for far in found if far.rows[0] == rows[order[0]])
        return Farthest(rows[order], reduced[order], first.on_center)

    def _relabeled(self, labels: Labels, rows: np.ndarray, groups: np.ndarray) -> Labels:
        return Labels(labels.centers, rows, groups)

    def _renumbers(self, run: Partition, other: Partition) -> bool:
        found = self._blocks.map(_renumbering, run.labels, other.labels)
        if any(numbers is None for numbers in found):
            return False
        table = np.array(found)
        return bool(((table < 0) | (table == table.max(axis=0))).all())


def common_grid(blocks: Blocks) -> Grid:
    """Return the grid for exact sums of all blocks' weighted points."""
    dtypes, of_points, of_weights = zip(*blocks.map(_extremes), strict=True)
    weights = None if of_weights[0] is None else _widest(of_weights, 0.0)
    return lloyd.checked_grid(_widest(of_points, 0.0), dtypes[0], weights)


class _BlockSums:
    """`GroupSums` of all blocks. `means` adds up the blocks' exact sums in one pass.

    A summary's `changed` is 0 only if no row has moved, but need not be their number.
    """

    def __init__(self, blocks: Blocks, n_groups: int, n_features: int, grid: Grid) -> None:
        backend = blocks.backend
        self._blocks, self._grid = blocks, grid
        self._total = backend.kmeans.group_sums(
            backend.xp.zeros((1, n_features)), None, n_groups, grid
        )
        self.limbs = self._total.limbs
        self._labels: Labels | None = None
        self._summed: Labels | None = None
        self._sums = np.empty(0, np.int64)

    def regroup(self, labels: Labels) -> None:
        self._labels = labels

    def means(self, previous: Array, unit_length: bool) -> Means:
        blocks, labels, former, changed = self._blocks, self._labels, self._summed, 0
        if not (labels and former and all(map(np.array_equal, labels, former))):
            before, changed = self._sums, 1
            self._sums = blocks.total(operator.add, _limbs, labels, self._grid)
            # Other sums prove that a row has moved. Counting may take a second search.
            if np.array_equal(self._sums, before):
                changed = blocks.total(operator.add, _changed, labels, former)
            self.limbs[...], self._summed = blocks.backend.asarray(self._sums), labels
        centers, summary = self._total.means(previous, unit_length)
        return Means(centers, lambda: summary()._replace(changed=changed))


def _limbs(backend: Backend, block: Block, labels: Labels, grid: Grid) -> np.ndarray:
    now, k = labels.of(backend, block), len(labels.centers)
    sums = block.kept(
        f"sums of {k} on {grid}",
        lambda: backend.kmeans.group_sums(block.points, block.weights, k, grid),
    )
    sums.regroup(now)
    return backend.to_host(sums.limbs).copy()


def _changed(backend: Backend, block: Block, labels: Labels, former: Labels) -> int:
    return int(backend.xp.count_nonzero(former.of(backend, block) != labels.of(backend, block)))


def _extremes(backend: Backend, block: Block) -> tuple[np.dtype, Spread, Spread | None]:
    of_points = block.spread(backend, variance=True)  # as Lloyd's iteration has usually cached it
    return block.points.dtype, of_points, lloyd.weight_spread(backend, block.weights)


def _measure(backend: Backend, block: Block) -> tuple[np.dtype, Spread, Spread | None, Scatter]:
    X, weights = block.points, block.weights
    _, spread, of_weights = _extremes(backend, block)
    if weights is not None and not weights.all():
        return X.dtype, spread, of_weights, lloyd.scatter_of_weighted(backend, X, weights, spread)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = backend.to_host(X.mean(axis=0, dtype=np.float64))
    return X.dtype, spread, of_weights, Scatter(len(X), mean, spread.variance)


def _widest(spreads: tuple[Spread, ...], variance: float) -> Spread:
    return Spread(min(s.smallest for s in spreads), max(s.largest for s in spreads), variance)


def _inertia(backend: Backend, block: Block, labels: Labels) -> float:
    centers, own = backend.asarray(labels.centers), labels.of(backend, block)
    return lloyd.inertia(backend, block.points, block.weights, centers, own)


def _sizes(backend: Backend, block: Block, labels: Labels) -> np.ndarray:
    return lloyd.label_weights(
        backend, labels.of(backend, block), block.weights, len(labels.centers)
    )


def _farthest(backend: Backend, block: Block, labels: Labels, count: int) -> Farthest | None:
    if block.weights is not None and not block.weights.any():
        return None
    centers, own = backend.asarray(labels.centers), labels.of(backend, block)
    far = lloyd.farthest_rows(backend, block.points, block.weights, centers, own, count)
    return far._replace(rows=far.rows + block.start)


def _renumbering(backend: Backend, block: Block, ours: Labels, theirs: Labels) -> np.ndarray | None:
    own, other = (backend.to_host(labels.of(backend, block)) for labels in (ours, theirs))
    return lloyd.renumbering(own, other, len(ours.centers))
