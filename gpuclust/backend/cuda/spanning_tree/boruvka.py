"""Host code for `kernels/spanning_tree/boruvka.cu`. A round copies two numbers to the host."""

import numpy as np

from gpuclust.backend.cuda.density.within import number_components
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.spanning_tree import OutgoingEdges, RoundPlan, TreeEdges

_KEYS = 3  # kEdgeKeys


def plan_round(
    device: Device, labels: Array, count: int, edges: OutgoingEdges, floors: Array
) -> RoundPlan:
    """See `SpanningTreePrimitives.plan_round`."""
    xp, n, known = device.xp, len(labels), _edges_struct(labels, edges)
    bounds, searches = device.all_ones(count, np.int64), xp.zeros(count + 1, np.int32)
    device.each("BoundLabels", n, edges=known, bounds=bounds)
    bounds = bounds.view(np.float64)
    pending = pack("PendingSearches", edges=known, floors=floors, bounds=bounds, searches=searches)
    device.each("CountSearches", n, pending=pending)
    choosing, rows, listed = xp.empty(count, np.bool_), xp.empty(n, np.int32), searches[count:]
    median = xp.sort(searches[:count])[(count - 1) // 2 :]
    device.each(
        "ListSearches",
        n,
        pending=pending,
        median=median,
        choosing=choosing,
        listed=listed,
        rows=rows,
    )
    return RoundPlan(choosing, rows[: int(listed.get()[0])], bounds)


def record_edges(
    device: Device, rows: Array, found: OutgoingEdges, edges: OutgoingEdges, floors: Array
) -> None:
    """See `SpanningTreePrimitives.record_edges`."""
    news, known = _edges_struct(None, found), _edges_struct(None, edges)
    device.each("RecordEdges", len(rows), rows=rows, found=news, edges=known, floors=floors)


def contract(
    device: Device, labels: Array, choosing: Array, edges: OutgoingEdges
) -> tuple[Array, TreeEdges]:
    """See `SpanningTreePrimitives.contract`."""
    xp, n, count = device.xp, len(labels), len(choosing)
    minima = device.all_ones((count, _KEYS), np.int64)
    choice = pack(
        "EdgeChoice", edges=_edges_struct(labels, edges), choosing=choosing, minima=minima
    )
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


def _edges_struct(labels: Array | None, edges: OutgoingEdges) -> Struct:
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
