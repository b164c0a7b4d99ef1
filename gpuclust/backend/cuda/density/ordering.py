"""OPTICS' ordering: one launch of `ReachStep` for each row, replayed from a CUDA graph."""

import numpy as np

from gpuclust.backend.cuda.arguments import norm_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import paced
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering

_THREADS = 256


def reachability_order(
    device: Device, X: Array, norm: float | None, core: Array, limit: float
) -> Ordering:
    """See `DensityPrimitives.reachability_order`."""
    offers = pack(
        "DenseOffers",
        norm=norm_struct(norm or 1),
        values=X,
        columns=X if norm is None else device.xp.ascontiguousarray(X.T),
        is_matrix=norm is None,
        n=len(X),
        width=X.shape[1],
    )
    return order_by(device, offers, X.size, core, limit)


def order_by(device: Device, offers: Struct, terms: int, core: Array, limit: float) -> Ordering:
    """Return the order under the distances of `offers`, of which a step reads `terms` values."""
    xp, n = device.xp, len(core)
    blocks = min(-(-n // _THREADS), 4 * device.multiprocessors)
    ordering = Ordering(xp.empty(n, np.int32), xp.empty(n), device.all_ones(n, np.int32))
    step = pack(
        "ReachStep",
        offers=offers,
        n=n,
        core=core,
        limit=limit,
        steps=xp.zeros(blocks, np.int32),
        best_reach=xp.zeros(2 * blocks),
        best_rows=xp.zeros(2 * blocks, np.int32),
        waiting=xp.full(n, np.inf),
        **ordering._asdict(),
    )
    steps = Rounds(device, [(step, blocks)], n)
    for start, stop in paced(device, "ordering", n, 2**34 // terms, steps.per_graph):
        steps.run(stop - start)
    return ordering
