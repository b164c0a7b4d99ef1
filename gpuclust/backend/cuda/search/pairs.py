"""Lists the pairs within one limit, through `kernels/search/pairs.cuh`."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.search.tiles import TILE, Tiles
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Pairs


def pairs_within(
    device: Device, index: CudaIndex, queries: Array | None, limit: float, capacity: int
) -> Pairs | None:
    """See `SearchPrimitives.pairs_within`."""
    xp, traversal = device.xp, index.traversal
    arranged = traversal.points if queries is None else traversal.arrange(queries)
    lists = Pairs(*(xp.empty(capacity, dtype) for dtype in (np.int32, np.int32, np.float64)))
    claimed = xp.zeros(1, np.uint64)
    # Two different tiles meet once, in either order. Other traversals offer every earlier point.
    in_tiles = queries is None and isinstance(traversal, Tiles)
    reducer = pack(
        "ListPairs",
        limit=limit,
        span=TILE if in_tiles else 2**31,
        places=arranged.originals,
        originals=traversal.points.originals,
        capacity=capacity,
        claimed=claimed,
        first=lists.first,
        second=lists.second,
        distances=lists.reduced,
        kOwn=queries is None,
    )
    if in_tiles:
        traversal.search_pairs("pairs", reducer)
    else:
        traversal.search("pairs", reducer, arranged)
    count = int(claimed.get()[0])
    return Pairs(*(each[:count] for each in lists)) if count <= capacity else None
