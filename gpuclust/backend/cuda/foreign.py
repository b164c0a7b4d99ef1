"""Host code for the reducer of `kernels/foreign.cuh` and the steps of `kernels/forest.cu`."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.rows import Copies, reorder
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.cuda.tiles import Tiles
from gpuclust.backend.cuda.traversal import Traversal
from gpuclust.backend.interface import Array, ForeignEdges, Neighbors

STAGE = "nearest in other clusters"


def nearest_foreign(
    walker: Traversal,
    copies: Copies | None,
    labels: Array,
    rows: Array | None,
    core: Array | None,
    bounds: Array | None,
) -> ForeignEdges:
    """See `Index.nearest_foreign`. `copies` is None when only distances are known."""
    device, xp, n = walker.device, walker.device.xp, len(labels)
    originals, count = walker.points.originals, n if rows is None else len(rows)
    found = ForeignEdges(xp.empty(count, np.int32), xp.empty(count), xp.empty(count))
    tags, core_by_place = xp.empty(n, np.int32), xp.empty(n)
    device.each(
        "TagForeign",
        n,
        labels=labels,
        core=xp.zeros(n) if core is None else core,
        earlier=None if copies is None else copies.earlier,
        originals=originals,
        n=n,
        tags=tags,
        core_by_place=core_by_place,
    )
    queries, places, slots = walker.points, None, originals
    tiled = isinstance(walker, Tiles)
    if rows is not None and tiled and copies is not None:
        # A tile costs the same however few of its rows search.
        queries, places = walker.arrange(copies.X.take(rows, axis=0)), rows
    elif rows is not None:
        slots = device.all_ones(n, np.int32)
        device.each("NumberRows", count, rows=rows, n=count, slots=slots)
        slots = reorder(device, slots, originals)
    reducer = pack(
        "Foreign",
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
    walker.search(STAGE, reducer, queries, tagged=True)
    return found


def renew_foreign(
    device: Device, neighbors: Neighbors, labels: Array, core: Array, edges: ForeignEdges
) -> None:
    """See `Backend.renew_foreign`."""
    n, k = neighbors.rows.shape
    lists = {"neighbors": neighbors.rows, "distances": neighbors.reduced, "n": n, "k": k}
    device.each("RenewForeign", n, labels=labels, core=core, **lists, **edges._asdict())


def group_minima(device: Device, values: Array, labels: Array, n_groups: int) -> Array:
    """See `Backend.group_minima`."""
    top = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
    minima, n = device.xp.full(n_groups, top, values.dtype), len(values)
    bits = {"values": values.view(np.int64), "minima": minima.view(np.int64)}
    device.each("GroupMinima", n, labels=labels, n=n, **bits)
    return minima


def join(device: Device, n: int, first: Array, second: Array) -> Array:
    """See `Backend.join`."""
    xp, edges = device.xp, len(first)
    parent, roots = xp.arange(n, dtype=np.int32), xp.empty(n, np.int32)
    device.each("JoinEdges", edges, first=first, second=second, n=edges, parent=parent)
    device.each("FindRoots", n, parent=parent, n=n, roots=roots)
    return roots
