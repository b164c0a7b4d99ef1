"""The steps of Borůvka's method, through the kernels of `kernels/spanning_tree/`.

A round copies two numbers to the host.
"""

import numpy as np

from gpuclust.backend.cuda.arrays import reorder
from gpuclust.backend.cuda.density import number_components
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.search.tiles import Tiles
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.interface.spanning_tree import OutgoingEdges, RoundPlan, TreeEdges

_STAGE = "nearest in other clusters"
_KEYS = 3  # kEdgeKeys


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
    traversal.search(_STAGE, reducer, queries, tagged=True)
    return found


def renew_edges(
    device: Device, neighbors: Neighbors, labels: Array, core: Array, edges: OutgoingEdges
) -> None:
    """See `SpanningTreePrimitives.renew_edges`."""
    n, k = neighbors.rows.shape
    lists = {"neighbors": neighbors.rows, "distances": neighbors.reduced, "n": n, "k": k}
    device.each("RenewEdges", n, labels=labels, core=core, **lists, **edges._asdict())


def plan_round(
    device: Device, labels: Array, count: int, edges: OutgoingEdges, floors: Array
) -> RoundPlan:
    """See `SpanningTreePrimitives.plan_round`."""
    xp, n, known = device.xp, len(labels), _row_edges(labels, edges)
    bounds, searches = device.all_ones(count, np.int64), xp.zeros(count + 1, np.int32)
    device.each("BoundLabels", n, edges=known, bounds=bounds)
    bounds = bounds.view(np.float64)
    pending = pack("PendingSearches", edges=known, floors=floors, bounds=bounds, searches=searches)
    device.each("CountSearches", n, pending=pending)
    choosing, rows, listed = xp.empty(count, np.bool_), xp.empty(n, np.int32), searches[count:]
    median = xp.sort(searches[:count])[(count - 1) // 2 :]
    plan = {"choosing": choosing, "listed": listed, "rows": rows}
    device.each("ListSearches", n, pending=pending, median=median, **plan)
    return RoundPlan(choosing, rows[: int(listed.get()[0])], bounds)


def record_edges(
    device: Device, rows: Array, found: OutgoingEdges, edges: OutgoingEdges, floors: Array
) -> None:
    """See `SpanningTreePrimitives.record_edges`."""
    news, known = _row_edges(None, found), _row_edges(None, edges)
    device.each("RecordEdges", len(rows), rows=rows, found=news, edges=known, floors=floors)


def contract(
    device: Device, labels: Array, choosing: Array, edges: OutgoingEdges
) -> tuple[Array, TreeEdges]:
    """See `SpanningTreePrimitives.contract`."""
    xp, n, count = device.xp, len(labels), len(choosing)
    minima = device.all_ones((count, _KEYS), np.int64)
    choice = pack("EdgeChoice", edges=_row_edges(labels, edges), choosing=choosing, minima=minima)
    for key in range(_KEYS):
        device.each("LowerEdgeKey", n, choice=choice, key=key)
    parent, roots = xp.empty(count, np.int32), xp.empty(count, np.int32)
    device.each("MakeSets", count, members=None, n=count, parent=parent)
    taken = TreeEdges(xp.empty(count, np.int32), xp.empty(count, np.int32), xp.empty(count))
    joins, renamed = xp.zeros(1, np.int32), xp.empty(n, np.int32)
    device.each("JoinChosen", n, choice=choice, parent=parent, joins=joins, **taken._asdict())
    device.each("FindRoots", count, parent=parent, n=count, roots=roots)
    numbers = number_components(device, roots)
    device.each("RenameLabels", n, labels=labels, numbers=numbers, n=n, renamed=renamed)
    made = int(joins.get()[0])
    return renamed, TreeEdges(*(column[:made] for column in taken))


def _row_edges(labels: Array | None, edges: OutgoingEdges) -> Struct:
    return pack("RowEdges", labels=labels, n=len(edges.rows), **edges._asdict())


def group_minima(device: Device, values: Array, labels: Array, n_groups: int) -> Array:
    """See `SpanningTreePrimitives.group_minima`."""
    top = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
    minima, n = device.xp.full(n_groups, top, values.dtype), len(values)
    bits = {"values": values.view(np.int64), "minima": minima.view(np.int64)}
    device.each("GroupMinima", n, labels=labels, n=n, **bits)
    return minima


def connected_components(device: Device, n: int, first: Array, second: Array) -> Array:
    """See `SpanningTreePrimitives.connected_components`."""
    xp, edges = device.xp, len(first)
    parent, roots = xp.arange(n, dtype=np.int32), xp.empty(n, np.int32)
    device.each("JoinEdges", edges, first=first, second=second, n=edges, parent=parent)
    device.each("FindRoots", n, parent=parent, n=n, roots=roots)
    return roots
