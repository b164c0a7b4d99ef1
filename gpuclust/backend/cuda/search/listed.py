"""The nearest among listed points, through `kernels/search/listed.cu`."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors

_TERMS_PER_LAUNCH = 1 << 31
"""Coordinate differences in float64: a fraction of a second on any card."""


def nearest_listed(device: Device, X: Array, rows: Array, listed: Array, k: int) -> Neighbors:
    """See `SearchPrimitives.nearest_listed`."""
    xp, (n, count) = device.xp, listed.shape
    listed = xp.sort(listed.view(np.uint32), axis=1).view(np.int32)  # so that -1 loses every tie
    reduced = xp.empty((n, count), np.float64)
    step = max(_TERMS_PER_LAUNCH // (count * X.shape[1]), 1)
    for start, stop in progress.slices("nearest neighbours", n, step):
        device.each(
            "ListedDistances",
            (stop - start) * count,
            points=rows_struct(X),
            rows=rows[start:stop],
            listed=listed[start:stop],
            n=stop - start,
            count=count,
            reduced=reduced[start:stop],
        )
    places = reduced.argsort(axis=1, kind="stable")[:, :k]
    return Neighbors(*(xp.take_along_axis(each, places, axis=1) for each in (listed, reduced)))
