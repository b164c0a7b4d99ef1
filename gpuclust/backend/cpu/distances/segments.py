"""Distances reduced over segments of points, from the tiles of any `TileSource`."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gpuclust.backend import host_memory
from gpuclust.backend.cpu.distances.tiles import (
    SIDE,
    CustomSource,
    DifferenceSource,
    ProductSource,
    TileSource,
)
from gpuclust.backend.interface.distances import Band
from gpuclust.backend.norms import Custom, Form
from gpuclust.jit.compiler import compiled
from gpuclust.jit.threads import run_slices

# Up to this width differences are as fast as a matrix product.
WIDEST_DIFFERENCES = 6
_BAND_BYTES = 1 << 28


class CpuSegments:
    """See `gpuclust.backend.interface.distances.SegmentDistances`.

    No segment crosses a tile, so each entry of a band comes from one tile and one thread.
    """

    def __init__(self, source: TileSource) -> None:
        self._source, self.stride = source, host_memory.tile_side(SIDE)

    def bands(self, bounds: np.ndarray, extremes: bool) -> Iterator[Band]:
        n, count = self._source.n, len(bounds) - 1
        allowed = min(_BAND_BYTES, host_memory.scratch_bytes() // 4)
        fitting = allowed // (count * (24 if extremes else 8))
        height = fitting // self.stride * self.stride or max(fitting, 1)
        starts = range(int(bounds[-1]) % n, n, height)
        parts = len(starts)
        for part, start in enumerate(starts, 1):
            stop = min(start + height, n)
            least, most = np.empty((2, count, stop - start)) if extremes else (None, None)
            band = Band(start, stop, np.empty((count, stop - start)), least, most)
            stage = "summing distances" + (f", part {part} of {parts}" if parts > 1 else "")
            self._fill(stage, band, bounds, self._source.symmetric and height >= self.stride)
            yield band

    def _fill(self, stage: str, band: Band, bounds: np.ndarray, mirror: bool) -> None:
        """With `mirror`, a tile whose columns are rows of the band also serves as its transpose."""
        n = int(bounds[-1])
        corners = [
            (top, left)
            for top in range(band.start, band.stop, self.stride)
            for left in range(0, n, self.stride)
            if not (mirror and band.start <= left < top)
        ]

        def work(number: int, _: int) -> None:
            top, left = corners[number]
            rows = slice(top, min(top + self.stride, band.stop))
            columns = slice(left, min(left + self.stride, n))
            tile = self._source.tile(rows, columns)
            _reduce(tile, 1, rows, columns, bounds, band)
            if mirror and top < left < band.stop:
                _reduce(tile, 0, columns, rows, bounds, band)

        run_slices(stage, len(corners), 1, work)


def _reduce(
    tile: np.ndarray, axis: int, kept: slice, reduced: slice, bounds: np.ndarray, band: Band
) -> None:
    """Reduce the `axis` of a tile, along which lie the points `reduced`, into a band."""
    first, last = bounds.searchsorted([reduced.start, reduced.stop])
    local = bounds[first : last + 1] - reduced.start
    place = slice(first, last), slice(kept.start - band.start, kept.stop - band.start)
    sums = np.zeros((last - first, kept.stop - kept.start))
    _add_segments(tile, axis, local, sums)
    band.sums[place] = sums
    if band.least is not None and band.most is not None:
        for out, extreme in ((band.least, np.minimum), (band.most, np.maximum)):
            out[place] = extreme.reduceat(tile.T if axis else tile, local[:-1])


@compiled
def _add_segments(tile: np.ndarray, axis: int, bounds: np.ndarray, sums: np.ndarray) -> None:
    if axis == 0:
        for segment in range(len(sums)):
            for i in range(bounds[segment], bounds[segment + 1]):
                for j in range(tile.shape[1]):
                    sums[segment, j] += tile[i, j]
        return
    # A few rows at a time: their additions overlap, and their cache lines stay.
    for top in range(0, len(tile), 16):
        for segment in range(len(sums)):
            for j in range(bounds[segment], bounds[segment + 1]):
                for i in range(np.uint64(top), np.uint64(min(top + 16, len(tile)))):
                    sums[segment, i] += tile[i, np.uint64(j)]


class MatrixSource:
    """Distances that are given."""

    symmetric = False

    def __init__(self, D: np.ndarray, order: np.ndarray) -> None:
        self.n = len(order)
        self._D, self._order = D, order

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        return np.ascontiguousarray(self._D[np.ix_(self._order[rows], self._order[columns])], float)


def by_segment(X: np.ndarray, order: np.ndarray, norm: float | Custom, form: Form) -> CpuSegments:
    """See `DistancePrimitives.by_segment`."""
    if isinstance(norm, Custom):
        return CpuSegments(CustomSource(X[order], norm))
    if norm == 2 and X.shape[1] > WIDEST_DIFFERENCES:
        return CpuSegments(ProductSource(X[order], None, form))
    return CpuSegments(DifferenceSource(X[order], None, norm, form))


def matrix_by_segment(D: np.ndarray, order: np.ndarray) -> CpuSegments:
    """See `DistancePrimitives.matrix_by_segment`."""
    return CpuSegments(MatrixSource(D, order))


def sum_segments(values: np.ndarray, members: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """See `DistancePrimitives.sum_segments`."""
    shape = len(bounds) - 1, len(values)
    return sparse.csr_array((np.ones(len(members)), members, bounds), shape) @ values
