"""Agglomerative linkages and DIANA, through the kernels of `kernels/linkage/`.

Ward's cost is in `kernels/linkage/ward.cuh`.
"""

import math

import numpy as np

from gpuclust import progress
from gpuclust.backend.cuda.arguments import norm_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import affordable_pairs, in_launches, paced
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import (
    Dissimilarities,
    Linkage,
    Merging,
    Partners,
    WithinClusters,
)
from gpuclust.backend.norms import Form

_AT_ONCE = 8  # kDistancesAtOnce
_BLOCK_ROWS = 32  # DistanceRows::kRows
_PLAN_LENGTH = 32
_MOST_PLANS_PER_WAIT = 64


def _points_struct(points: Dissimilarities) -> Struct:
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


def _affordable(device: Device, points: Dissimilarities) -> int:
    """Return the pairs of these points that a launch can afford."""
    p, width = (1, 1) if points.form == Form.GIVEN else (points.p, len(points.values))
    return affordable_pairs(device, p, width)


def _clusters_of(device: Device, starts: Array, n: int) -> Array:
    """Return the int32 segment in which each of `n` positions lies."""
    positions = device.xp.arange(n, dtype=np.int32)
    return device.xp.searchsorted(starts[1:], positions, side="right").astype(np.int32)


def distance_rows(device: Device, points: Dissimilarities, positions: Array, out: Array) -> None:
    """See `LinkagePrimitives.distance_rows`."""
    most = _affordable(device, points) // len(points.rows)
    for rows in in_launches(device, len(positions), most, _BLOCK_ROWS):
        _fill(device, points, positions[rows], out[rows], None)


def distance_matrix(device: Device, points: Dissimilarities) -> Array:
    """See `LinkagePrimitives.distance_matrix`."""
    n = len(points.rows)
    matrix, positions = device.xp.empty((n, n), np.float64), device.xp.arange(n, dtype=np.int32)
    # Where float64 is fast, the scattered stores might cost more than the arithmetic they spare.
    mirrored = None if device.fast_float64 or points.form == Form.GIVEN else matrix
    for rows in in_launches(device, n, _affordable(device, points) // n, _BLOCK_ROWS):
        _fill(device, points, positions[rows], matrix[rows], mirrored)
        progress.report("distances", rows.stop, n)
    return matrix


def _fill(
    device: Device, points: Dissimilarities, positions: Array, out: Array, mirrored: Array | None
) -> None:
    members = {"positions": positions, "count": len(out), "out": out, "mirrored": mirrored}
    blocks = -(-len(out) // _BLOCK_ROWS) * -(-len(points.rows) // 256)
    device.launch(pack("DistanceRows", points=_points_struct(points), **members), blocks)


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
    n, struct = len(points.rows), _points_struct(points)
    found = WithinClusters(*(device.xp.empty(n, np.float64) for _ in WithinClusters._fields))
    fixed = {
        "points": struct,
        "clusters": _clusters_of(device, starts, n),
        "starts": starts,
    }
    # A launch takes every position against some members of its cluster. Fewer positions than fill
    # the card take as long.
    first = _affordable(device, points) // max(n, 128 * device.multiprocessors)
    for start, stop in paced(device, "measuring clusters", n, first, _AT_ONCE, most=2 * first):
        device.each("MeasureWithinClusters", n, first=start, stop=stop, **fixed, **found._asdict())
    return found


def ward_partners(
    device: Device,
    index: CudaIndex,
    queries: Array,
    query_slots: Array,
    point_slots: Array,
    sizes: Array,
    found: Partners,
) -> None:
    """See `LinkagePrimitives.ward_partners`."""
    traversal = index.traversal
    arranged = traversal.arrange(queries)
    reducer = pack(
        "WardPartners",
        k=found.slots.shape[1],
        smallest=sizes[point_slots].min(keepdims=True),
        sizes=sizes,
        query_slots=query_slots,
        point_slots=point_slots,
        places=arranged.originals,
        originals=traversal.points.originals,
        costs=found.costs,
        partners=found.slots,
    )
    traversal.search("finding partners", reducer, arranged)


def merge_rounds(
    device: Device,
    points: Dissimilarities,
    method: Linkage,
    state: Merging,
    slots: Array,
    rounds: int,
) -> None:
    """See `LinkagePrimitives.merge_rounds`."""
    values, n_slots = points.values, len(slots)
    if points.form == Form.GIVEN:
        costs, lanes = pack("StoredCosts", matrix=values, pitch=len(values)), 32
    else:
        width, n = values.shape
        costs, lanes = pack("CentroidCosts", centroids=values, n=n, width=width), 1
    fields = {name: array for name, array in state._asdict().items() if name != "squares"}
    struct = pack("Merging", **fields, slots=slots, n_slots=n_slots, method=int(method))
    if points.form != Form.GIVEN:
        first = affordable_pairs(device, 2, len(values)) // n_slots
        if n_slots > 2 * first:
            _find_partners_in_parts(device, costs, struct, state, first)
    blocks = {
        "FindPartners": min(n_slots, 8 * device.multiprocessors),
        "ChoosePairs": 1,
        "UpdatePartners": -(-n_slots * lanes // 128),
    }
    launches = [(pack(name, costs=costs, state=struct), count) for name, count in blocks.items()]
    Rounds(device, launches, rounds).run(rounds)


def _find_partners_in_parts(
    device: Device, costs: Struct, struct: Struct, state: Merging, first: int
) -> None:
    """Serve the stale slots in short launches if they are many, as in the first round."""
    count, wave = int(state.counts.get()[2]), device.multiprocessors
    if count <= 2 * first:
        return
    for start, stop in paced(device, "finding partners", count, first, wave, most=2 * first):
        counts = device.xp.asarray(np.array([0, 0, stop - start], np.int32))
        part = struct.but(stale=state.stale[start:stop], counts=counts)
        device.launch(pack("FindPartners", costs=costs, state=part), min(stop - start, 8 * wave))
    state.counts[2:] = 0


def find_splinters(
    device: Device, points: Dissimilarities, starts: Array, totals: Array, wanted: Array
) -> Array:
    """See `LinkagePrimitives.find_splinters`."""
    xp, n, n_clusters = device.xp, len(totals), len(wanted)
    # In one array, so that one copy brings both. Reduced on the host: CuPy compiles a sum of int32
    # anew, for seconds, for each size class.
    counts = xp.zeros((2, n_clusters), np.int32)
    counts[1] = wanted.astype(np.int32) - 1
    moved = xp.zeros(n, np.bool_)
    state = pack(
        "Splinters",
        clusters=_clusters_of(device, starts, n),
        totals=totals,
        inward=xp.zeros(n, np.float64),
        moved=moved,
        starts=starts,
        made=counts[0],
        planned=xp.zeros(n_clusters, np.int32),
        confirmed=counts[1],
        positions=xp.empty((n_clusters, _PLAN_LENGTH), np.int32),
        gains=xp.empty((n_clusters, _PLAN_LENGTH), np.float64),
    )
    blocks = {"PlanMoves": n_clusters, "CheckMoves": -(-n // 128), "MakeMoves": -(-n // 128)}
    struct = _points_struct(points)
    launches = [(pack(name, points=struct, state=state), count) for name, count in blocks.items()]
    plans, unfinished = 2, True
    while unfinished:
        Rounds(device, launches, plans).run(plans)
        plans = min(2 * plans, _MOST_PLANS_PER_WAIT, 1 + 2**28 // points.values.size)
        made, confirmed = counts.get()
        unfinished = confirmed.max() >= 0
        progress.report("splitting", int(made.sum()), n)
    return moved
