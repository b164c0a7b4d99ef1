"""The `DistancePrimitives` on sparse rows. One of two sets of points may be dense."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpuclust import progress
from gpuclust.backend.batches import distance_batches, values_per_row
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.distances import TOLERANCE, Band, TakeTile
from gpuclust.backend.norms import Form, from_reduced
from gpuclust.backend.sparse.kmeans import center_distances
from gpuclust.backend.sparse.loops import SparseDevice, invert
from gpuclust.backend.sparse.rows import SparseRows, compressed


def reduced(device: SparseDevice, X: Array, Y: Array, p: float, tolerance: float = 0.0) -> Array:
    xp, loops, sparse = device.xp, device.loops, [isinstance(each, SparseRows) for each in (X, Y)]
    if all(sparse) or p != 2:
        return loops.distances(compressed(xp, X), device.inverted(Y, p), tolerance)
    if sparse[0]:
        return center_distances(loops, X, Y)
    return xp.ascontiguousarray(center_distances(loops, Y, X).T)


def within(device: SparseDevice, X: SparseRows, Y: SparseRows, p: float, limit: float) -> Array:
    caps = X.xp.full(len(Y), math.nextafter(limit, math.inf))
    return device.loops.distances(X, device.inverted(Y, p), 0.0, caps) <= limit


def in_tiles(
    device: SparseDevice, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile
) -> None:
    def measure(some: Array, others: Array) -> Array:
        tile = reduced(device, some, others, p, TOLERANCE)
        return from_reduced(device.xp, tile, p, form, out=tile)

    distance_batches(device.dense, measure, X, Y, values_per_row(X), take)


class SparseSegments:
    """See `SegmentDistances`."""

    def __init__(
        self, device: SparseDevice, X: SparseRows, order: Array, norm: float, form: Form
    ) -> None:
        self._backend, self._loops = device.dense, device.loops
        self._X, self._p, self._form, self.stride = X[order], norm, form, len(order)

    def bands(self, bounds: np.ndarray, extremes: bool) -> Iterator[Band]:
        xp, loops, X, n = self._backend.xp, self._loops, self._X, int(bounds[-1])
        inverted, skipped = invert(loops, X[:n], self._p), n % len(X)
        step = loops.block_pairs() // n
        for top, bottom in progress.slices("summing distances", len(X) - skipped, step + 1):
            start, stop = skipped + top, skipped + bottom
            reduced = loops.distances(X[start:stop], inverted, TOLERANCE)
            if not skipped:
                reduced[xp.arange(stop - start), xp.arange(start, stop)] = 0.0
            distances = from_reduced(xp, reduced, self._p, self._form, out=reduced)
            block, least, most = xp.ascontiguousarray(distances.T), None, None
            if extremes:
                segments = [block[a:b] for a, b in pairwise(bounds.tolist())]
                least = xp.stack([each.min(axis=0) for each in segments])
                most = xp.stack([each.max(axis=0) for each in segments])
            sums = self._backend.distances.sum_segments(block, np.arange(n), bounds)
            yield Band(start, stop, sums, least, most)


by_segment = SparseSegments
