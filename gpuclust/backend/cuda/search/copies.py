"""Finds the identical rows of a matrix, and moves values into a traversal's order."""

from functools import cached_property

import numpy as np

from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array


class Copies:
    """The identical rows of a matrix. One sort, on first use, serves every search of an index."""

    def __init__(self, device: Device, X: Array) -> None:
        self._device, self.X = device, X

    @cached_property
    def _piles(self) -> dict[str, Array]:
        """The rows with identical ones together and ascending, and the pile at each place."""
        device, xp, n, points = self._device, self._device.xp, len(self.X), rows_struct(self.X)
        hashes, starts = xp.empty(n, np.uint32), xp.empty(n, np.int32)
        device.each("HashRows", n, points=points, hashes=hashes)
        order = hashes.argsort()
        device.each("PileStarts", n, points=points, hashes=hashes, order=order, starts=starts)
        return {"order": order, "piles": xp.cumsum(starts, dtype=np.int32)}

    @cached_property
    def earlier(self) -> Array:
        """For each row, an identical lower one, or -1."""
        n, piles = len(self.X), self._piles
        earlier = self._device.xp.empty(n, np.int32)
        self._device.each("LinkCopies", n, **piles, n=n, earlier=earlier)
        return earlier

    def surplus(self, k: int) -> Array:
        """Mark rows that k identical rows precede, which are among nobody's k nearest."""
        n, piles = len(self.X), self._piles
        surplus = self._device.xp.empty(n, np.bool_)
        self._device.each("MarkSurplus", n, **piles, n=n, k=k, surplus=surplus)
        return surplus


def reorder(device: Device, values: Array, originals: Array | None) -> Array:
    """Move one value for each point from the caller's order to a traversal's."""
    if originals is None:
        return values
    n = len(values)
    moved = device.xp.empty(n, values.dtype)
    device.each("Reorder", n, values=values, originals=originals, n=n, moved=moved)
    return moved
