"""Host code for `kernels/boruvka.cu`. A round copies two numbers to the host."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.neighborhoods import number_components
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array, Doubts, ForeignEdges, TreeEdges

_KEYS = 3  # kEdgeKeys


def find_doubts(
    device: Device, labels: Array, count: int, edges: ForeignEdges, floors: Array
) -> Doubts:
    """See `Backend.find_doubts`."""
    xp, n, known = device.xp, len(labels), _known(labels, edges)
    bounds, searches = device.all_ones(count, np.int64), xp.zeros(count + 1, np.int32)
    device.each("BoundLabels", n, edges=known, bounds=bounds)
    bounds = bounds.view(np.float64)
    tally = pack("Doubts", edges=known, floors=floors, bounds=bounds, searches=searches)
    device.each("CountDoubts", n, doubts=tally)
    choosing, rows, listed = xp.empty(count, np.bool_), xp.empty(n, np.int32), searches[count:]
    median = xp.sort(searches[:count])[(count - 1) // 2 :]
    device.each(
        "ListDoubts", n, doubts=tally, median=median, choosing=choosing, listed=listed, rows=rows
    )
    return Doubts(choosing, rows[: int(listed.get()[0])], bounds)


def enter_foreign(
    device: Device, rows: Array, found: ForeignEdges, edges: ForeignEdges, floors: Array
) -> None:
    """See `Backend.enter_foreign`."""
    news, known = _known(None, found), _known(None, edges)
    device.each("EnterForeign", len(rows), rows=rows, found=news, edges=known, floors=floors)


def contract(
    device: Device, labels: Array, choosing: Array, edges: ForeignEdges
) -> tuple[Array, TreeEdges]:
    """See `Backend.contract`."""
    xp, n, count = device.xp, len(labels), len(choosing)
    minima = device.all_ones((count, _KEYS), np.int64)
    choice = pack("EdgeChoice", edges=_known(labels, edges), choosing=choosing, minima=minima)
    for key in range(_KEYS):
        device.each("LowerEdgeKey", n, choice=choice, key=key)
    parent, roots = xp.empty(count, np.int32), xp.empty(count, np.int32)
    device.each("PlantForest", count, members=None, n=count, parent=parent)
    taken = TreeEdges(xp.empty(count, np.int32), xp.empty(count, np.int32), xp.empty(count))
    joins, renamed = xp.zeros(1, np.int32), xp.empty(n, np.int32)
    device.each("JoinChosen", n, choice=choice, parent=parent, joins=joins, **taken._asdict())
    device.each("FindRoots", count, parent=parent, n=count, roots=roots)
    numbers = number_components(device, roots)
    device.each("RenameLabels", n, labels=labels, numbers=numbers, n=n, renamed=renamed)
    made = int(joins.get()[0])
    return renamed, TreeEdges(*(column[:made] for column in taken))


def _known(labels: Array | None, edges: ForeignEdges) -> Struct:
    return pack("RowEdges", labels=labels, n=len(edges.rows), **edges._asdict())
