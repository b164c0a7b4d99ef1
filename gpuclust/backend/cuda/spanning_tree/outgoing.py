"""Each row's cheapest edge to another component, from a search or its list of neighbours."""

import numpy as np

from gpuclust.backend.cuda.arrays import reorder
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.search.tiles import Tiles
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.interface.spanning_tree import OutgoingEdges

STAGE = "nearest in other clusters"


def outgoing_edges(
    device: Device,
    index: CudaIndex,
    labels: Array,
    rows: Array | None = None,
    core: Array | None = None,
    bounds: Array | None = None,
) -> OutgoingEdges:
    """See `SpanningTreePrimitives.outgoing_edges`."""
    (traversal, duplicates), xp, n = index, device.xp, len(labels)
    originals, count = traversal.points.originals, n if rows is None else len(rows)
    found = OutgoingEdges(xp.empty(count, np.int32), xp.empty(count), xp.empty(count))
    tags, core_by_place = xp.empty(n, np.int32), xp.empty(n)
    device.each(
        "TagComponents",
        n,
        labels=labels,
        core=xp.zeros(n) if core is None else core,
        earlier=None if duplicates is None else duplicates.earlier,
        originals=originals,
        n=n,
        tags=tags,
        core_by_place=core_by_place,
    )
    queries, places, slots = traversal.points, None, originals
    tiled = isinstance(traversal, Tiles)
    if rows is not None and tiled and duplicates is not None:
        # A tile costs the same however few of its rows search.
        queries, places = traversal.arrange(duplicates.X.take(rows, axis=0)), rows
    elif rows is not None:
        slots = device.all_ones(n, np.int32)
        device.each("NumberRows", count, rows=rows, n=count, slots=slots)
        slots = reorder(device, slots, originals)
    reducer = pack(
        "Outgoing",
        tags=tags,
        core=core_by_place,
        originals=originals,
        places=places,
        slots=slots,
        all_answer=bounds is None,
        # Tiles meet every pair whatever the limit, so an answer is cheap, and a better floor.
        # The tree lowers the bits of its bounds, so it gets a copy, and one without -0.0.
        bounds=None if bounds is None or tiled else xp.abs(bounds),
        rows=found.rows,
        distances=found.reduced,
        weights=found.weights,
    )
    traversal.search(STAGE, reducer, queries, tagged=True)
    return found


def renew_edges(
    device: Device, neighbors: Neighbors, labels: Array, core: Array, edges: OutgoingEdges
) -> None:
    """See `SpanningTreePrimitives.renew_edges`."""
    n, k = neighbors.rows.shape
    lists = {"neighbors": neighbors.rows, "distances": neighbors.reduced, "n": n, "k": k}
    device.each("RenewEdges", n, labels=labels, core=core, **lists, **edges._asdict())
