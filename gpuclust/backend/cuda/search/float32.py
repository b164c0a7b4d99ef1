"""Points in float32, for cards on which float64 is slow.

`kernels/search/float32_copy.cuh` and `kernels/distances/two_floats.cu` bound the errors.
"""

import math

import numpy as np

from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.frame import SAMPLE_ROWS
from gpuclust.backend.cuda.search.margins import Margins, margins_for
from gpuclust.backend.cuda.search.traversal import sample_rows
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.norms import Grouped, Norm

_COPIED_NORMS = (1, 2, math.inf)


def origin_of(device: Device, X: Array, width: int) -> Array:
    """Return a point amid the rows, in their dtype, padded with zeros. Any would be correct."""
    origin, sample = np.zeros(width, X.dtype), sample_rows(X, SAMPLE_ROWS)
    origin[: X.shape[1]] = np.sort(sample, axis=0)[len(sample) // 2]
    return device.xp.asarray(origin)


def origin_for_copy(device: Device, X: Array, p: Norm, width: int) -> Array | None:
    """Return the origin of a copy of these points, or None if they are searched as they are."""
    helps = X.dtype == np.float64 and not device.fast_float64 and p in _COPIED_NORMS
    return origin_of(device, X, width) if helps and X.nbytes <= device.scratch_bytes() else None


def origin_and_margins(
    device: Device, X: Array, p: Norm, width: int
) -> tuple[Array | None, Margins | None]:
    """Return `origin_for_copy` for a tree, which with margins takes a `Grouped` norm too."""
    if not isinstance(p, Grouped):
        return origin_for_copy(device, X, p, width), None
    origin = origin_for_copy(device, X, 1, width)
    margins = None if origin is None else margins_for(device, X, origin, p)
    return (None, None) if margins is None else (origin, margins)


def float32_copy(device: Device, values: Array, origin: Array, run_length: int = 1) -> Array:
    """Return the copy of coordinates, of which `run_length` in turn belong to the same column."""
    copy = device.xp.empty(values.shape, np.float32)
    sizes = {"size": copy.size, "width": len(origin), "run_length": run_length}
    device.each("CopyToFloat32", copy.size, values=values, origin=origin, copy=copy, **sizes)
    return copy


def float32_rows(device: Device, X: Array, p: float) -> Array | None:
    """Return the points or their copy, or None if comparing in float32 first would not help."""
    if X.dtype == np.float32:
        return X if not device.fast_float64 and p in _COPIED_NORMS else None
    origin = origin_for_copy(device, X, p, X.shape[1])
    return None if origin is None else float32_copy(device, X, origin)


def splits_in_two(device: Device, X: Array, p: float) -> bool:
    """Tell whether distances to these points should be summed in two floats."""
    helps = p == 2 and not device.fast_float64
    return helps and (X.dtype == np.float32 or 2 * X.nbytes <= device.scratch_bytes())


class TwoFloats:
    """Some points as the struct of this name, and the means to split others alike."""

    def __init__(self, device: Device, X: Array) -> None:
        self._device = device
        self._origin = origin_of(device, X, X.shape[1]) if X.dtype == np.float64 else None
        self.points = self.split(X)

    def split(self, X: Array) -> Struct:
        """Return the struct of other points of the same dtype."""
        (n, width), xp, exact = X.shape, self._device.xp, rows_struct(X)
        if self._origin is None:
            return pack("TwoFloats", exact=exact, high=exact, low=exact, floors=None)
        (high, low), floors = xp.empty((2, n, width), np.float32), xp.empty(n, np.float32)
        given = {"values": X, "origin": self._origin, "n": n, "width": width}
        self._device.each("SplitInTwo", 32 * n, **given, high=high, low=low, floors=floors)
        parts = {"high": rows_struct(high), "low": rows_struct(low)}
        return pack("TwoFloats", exact=exact, **parts, floors=floors)
