"""Compares tiles and bands with the reference's, however each back end cuts them."""

import numpy as np

from gpuclust.backend.interface.distances import TOLERANCE
from tests.backend.both import Both, OnHost, assert_same


class Tiles:
    """Puts together on each side the matrix that `in_tiles` hands to `take`."""

    def __init__(self, both, shape):
        self._found, self._expected = np.full((2, *shape), np.nan)
        self._to_host = both.backend.to_host
        self.take = Both(both.backend, self._take_found, self._take_expected)

    def _take_found(self, rows, columns, tile):
        self._found[rows, columns] = self._to_host(tile)

    def _take_expected(self, rows, columns, tile):
        self._expected[rows, columns] = tile

    def check(self):
        assert not np.isnan(self._expected).any()
        assert_same(self._found, self._expected, TOLERANCE)


def check_bands(segments, cuts):
    """`cuts` are the bounds of the segments, to which the back end's stride adds its own."""

    def side_by_side(bands, *arguments):
        return bands[0].start, bands[-1].stop, np.dstack([band[2:] for band in bands])

    bounds = np.union1d(cuts, np.arange(0, max(cuts), segments.tuned.stride))
    segments.bands(OnHost(bounds), True, rtol=1e-6, view=side_by_side)
