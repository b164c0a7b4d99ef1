"""The float32 copies of float64 points that `kernels/search/float32_copy.cuh` describes."""

import math

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.frame import SAMPLE_ROWS
from gpuclust.backend.cuda.search.traversal import sample_rows
from gpuclust.backend.interface import Array
from gpuclust.backend.norms import Norm


def origin_of(device: Device, X: Array, width: int) -> Array:
    """Return a point amid the rows, in their dtype, padded with zeros. Any would be correct."""
    origin, sample = np.zeros(width, X.dtype), sample_rows(X, SAMPLE_ROWS)
    origin[: X.shape[1]] = np.sort(sample, axis=0)[len(sample) // 2]
    return device.xp.asarray(origin)


def origin_for_copy(device: Device, X: Array, p: Norm, width: int) -> Array | None:
    """Return the origin of a copy of these points, or None if they are searched as they are."""
    helps = X.dtype == np.float64 and not device.fast_float64 and p in (1, 2, math.inf)
    return origin_of(device, X, width) if helps and X.nbytes <= device.scratch_bytes() else None


def float32_copy(device: Device, values: Array, origin: Array, run_length: int = 1) -> Array:
    """Return the copy of coordinates, of which `run_length` in turn belong to the same column."""
    copy = device.xp.empty(values.shape, np.float32)
    sizes = {"size": copy.size, "width": len(origin), "run_length": run_length}
    device.each("CopyToFloat32", copy.size, values=values, origin=origin, copy=copy, **sizes)
    return copy
