"""Lloyd's iteration over blocks, which exchange only centres and the limbs of exact sums.

Limbs add without rounding, so centres have the bits that one device gives. Labels never travel:
they are named by the centres that give them, from which a block can always find them again.
"""

import operator

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks
from gpuclust.algorithms.kmeans.lloyd import Labels, LloydLoop, labels_of
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.kmeans import Grid, GroupSums, Means


class BlockLloyd(LloydLoop):
    """`Lloyd` over blocks. The labels of its partitions are `Labels`."""

    def _assign(self, centers: Array) -> Labels:
        """Return lazy labels, which each block computes when it first needs them."""
        return Labels(self._backend.to_host(centers))

    def _sums(self, n_groups: int, n_features: int) -> GroupSums:
        return _BlockSums(self._blocks, n_groups, n_features, self._grid)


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
    now, k = labels_of(backend, block, labels), len(labels.centers)
    sums = block.kept(
        f"sums of {k} on {grid}",
        lambda: backend.kmeans.group_sums(block.points, block.weights, k, grid),
    )
    sums.regroup(now)
    return backend.to_host(sums.limbs).copy()


def _changed(backend: Backend, block: Block, labels: Labels, former: Labels) -> int:
    before, now = (labels_of(backend, block, each) for each in (former, labels))
    return int(backend.xp.count_nonzero(before != now))
