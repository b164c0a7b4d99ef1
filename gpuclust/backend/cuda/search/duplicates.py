"""Finds the duplicate rows of a matrix, through `kernels/search/duplicates.cu`."""

from functools import cached_property

import numpy as np

from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array


class Duplicates:
    """The identical rows of a matrix. One sort, on first use, serves every search of an index."""

    def __init__(self, device: Device, X: Array) -> None:
        self._device, self.X = device, X

    @cached_property
    def _groups(self) -> dict[str, Array]:
        """The rows, with each group of duplicates together and ascending, and their groups."""
        device, xp, n, points = self._device, self._device.xp, len(self.X), rows_struct(self.X)
        hashes, starts = xp.empty(n, np.uint32), xp.empty(n, np.int32)
        device.each("HashRows", n, points=points, hashes=hashes)
        order = hashes.argsort()
        device.each("DuplicateStarts", n, points=points, hashes=hashes, order=order, starts=starts)
        return {"order": order, "groups": xp.cumsum(starts, dtype=np.int32)}

    @cached_property
    def earlier(self) -> Array:
        """For each row, an identical lower one, or -1."""
        n, groups = len(self.X), self._groups
        earlier = self._device.xp.empty(n, np.int32)
        self._device.each("LinkDuplicates", n, **groups, n=n, earlier=earlier)
        return earlier

    def surplus(self, k: int) -> Array:
        """Mark rows that k identical rows precede, which are among nobody's k nearest."""
        n, groups = len(self.X), self._groups
        surplus = self._device.xp.empty(n, np.bool_)
        self._device.each("MarkSurplus", n, **groups, n=n, k=k, surplus=surplus)
        return surplus
