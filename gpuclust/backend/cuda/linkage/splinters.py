"""DIANA's splinter groups, through `kernels/linkage/splinters.cu`."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.linkage.dissimilarities import (
    cluster_of_position,
    dissimilarities_struct,
)
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import Dissimilarities

_PLAN_LENGTH = 32
_MOST_PLANS_PER_WAIT = 64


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
        clusters=cluster_of_position(device, starts, n),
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
    struct = dissimilarities_struct(points)
    launches = [(pack(name, points=struct, state=state), count) for name, count in blocks.items()]
    plans, unfinished = 2, True
    while unfinished:
        Rounds(device, launches, plans).run(plans)
        plans = min(2 * plans, _MOST_PLANS_PER_WAIT, 1 + 2**28 // points.values.size)
        made, confirmed = counts.get()
        unfinished = confirmed.max() >= 0
        progress.report("splitting", int(made.sum()), n)
    return moved
