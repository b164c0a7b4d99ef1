"""Distances between positions, through `kernels/linkage/dissimilarities.cu`."""

import math

import numpy as np

from gpuclust.backend.cuda.arguments import norm_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import paced
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import Dissimilarities, WithinClusters
from gpuclust.backend.norms import Form


def dissimilarities_struct(points: Dissimilarities) -> Struct:
    """Return points as a struct of `kernels/linkage/dissimilarities.cuh`."""
    values, n = points.values, len(points.rows)
    if points.form == Form.GIVEN:
        return pack("GivenDissimilarities", matrix=values, rows=points.rows, n=n, pitch=len(values))
    norm, form = norm_struct(points.p), int(points.form)
    return pack(
        "PointDissimilarities",
        norm=norm,
        columns=values,
        n=n,
        width=len(values),
        p=points.p,
        form=form,
    )


def cluster_of_position(device: Device, starts: Array, n: int) -> Array:
    """Return the int32 segment in which each of `n` positions lies."""
    positions = device.xp.arange(n, dtype=np.int32)
    return device.xp.searchsorted(starts[1:], positions, side="right").astype(np.int32)


def distance_rows(device: Device, points: Dissimilarities, positions: Array, out: Array) -> None:
    """See `LinkagePrimitives.distance_rows`."""
    count = len(positions)
    kernel = pack(
        "DistanceRows",
        points=dissimilarities_struct(points),
        positions=positions,
        count=count,
        out=out,
    )
    device.launch(kernel, -(-count // 32) * -(-len(points.rows) // 256))


def reduce_segments(
    device: Device, values: Array, starts: Array, axis: int, greatest: bool
) -> Array:
    """See `LinkagePrimitives.reduce_segments`."""
    shape = list(values.shape)
    shape[axis] = len(starts) - 1
    folded = device.xp.empty(tuple(shape), np.float64)
    device.each(
        "ReduceSegments",
        folded.size,
        values=values,
        starts=starts,
        segments=shape[axis],
        middle=values.shape[axis],
        inner=math.prod(shape[axis + 1 :]),
        size=folded.size,
        greatest=greatest,
        folded=folded,
    )
    return folded


def within_clusters(device: Device, points: Dissimilarities, starts: Array) -> WithinClusters:
    """See `LinkagePrimitives.within_clusters`."""
    n, struct = len(points.rows), dissimilarities_struct(points)
    found = WithinClusters(*(device.xp.empty(n, np.float64) for _ in WithinClusters._fields))
    fixed = {"points": struct, "clusters": cluster_of_position(device, starts, n), "starts": starts}
    first = 2**38 // (n * (1 if points.form == Form.GIVEN else len(points.values) + 8))
    for start, stop in paced(device, "measuring clusters", n, first, 128 * device.multiprocessors):
        device.each(
            "MeasureWithinClusters",
            stop - start,
            first=start,
            stop=stop,
            **fixed,
            **found._asdict(),
        )
    return found
