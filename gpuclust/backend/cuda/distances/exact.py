"""Matrices of exact distances, from `kernels/distances/exact.cu`."""

import numpy as np

from gpuclust.backend.batches import distance_batches
from gpuclust.backend.cuda.arguments import norm_struct, rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.tiles import tile_count
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.distances import TakeTile
from gpuclust.backend.norms import Form, from_reduced


def reduced(device: Device, X: Array, Y: Array, p: float) -> Array:
    """See `DistancePrimitives.reduced`."""
    out = device.xp.empty((len(X), len(Y)), np.float64)
    kernel = pack(
        "Distances", norm=norm_struct(p), queries=rows_struct(X), points=rows_struct(Y), reduced=out
    )
    device.launch(kernel, -(-len(X) // 32) * tile_count(len(Y)))
    return out


def within(device: Device, X: Array, Y: Array, p: float, limit: float) -> Array:
    """See `DistancePrimitives.within`."""
    return reduced(device, X, Y, p) <= limit


def in_tiles(
    device: Device, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile
) -> None:
    """See `DistancePrimitives.in_tiles`."""

    def measure(some: Array, others: Array) -> Array:
        return from_reduced(device.xp, reduced(device, some, others, p), p, form)

    distance_batches(device, measure, X, Y, X.shape[1], take)
