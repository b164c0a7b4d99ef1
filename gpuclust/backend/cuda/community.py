"""The steps of the Leiden method, through the kernels of `kernels/community/`.

Only `aggregate` waits for the GPU, once. A sweep in which no vertex is due is still launched, which
costs less than asking.
"""

from typing import Any

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.community import SUB_ROUNDS, Graph


def move_vertices(
    device: Device, graph: Graph, labels: Array, penalty: float, seed: int, sweeps: int
) -> Array:
    """See `CommunityPrimitives.move_vertices`."""
    n, labels = len(labels), labels.copy()
    visited, disturbed = device.xp.zeros((2, n), np.int32)
    state = {"totals": _totals(device, graph, labels, 2 * n), "penalty": penalty, "within": None}
    _sweep(device, graph, labels, seed, sweeps, visited=visited, disturbed=disturbed, **state)
    return labels


def refine(device: Device, graph: Graph, labels: Array, penalty: float, seed: int) -> Array:
    """See `CommunityPrimitives.refine`."""
    parts = device.xp.arange(len(labels), dtype=np.int32)
    state = {"totals": graph.degrees.copy(), "penalty": penalty, "within": labels}
    _sweep(device, graph, parts, seed, 1, visited=None, disturbed=None, **state)
    return parts


def aggregate(device: Device, graph: Graph, groups: Array, count: int) -> Graph:
    """See `CommunityPrimitives.aggregate`."""
    xp, entries = device.xp, len(graph.targets)
    slots, lengths = min(entries, count * count) * 3 // 2 + 1, xp.zeros(count + 1, np.int32)
    table = {"keys": device.all_ones(slots, np.uint64), "sums": xp.zeros(slots, np.int64)}
    edges = pack("GroupEdges", slots=slots, lengths=lengths, **table)
    device.each("SumGroupEdges", entries, graph=_rows(graph), groups=groups, edges=edges)
    offsets, degrees = xp.cumsum(lengths, dtype=np.int64), _totals(device, graph, groups, count)
    size = int(offsets[-1])
    targets, weights = xp.empty(size, np.int32), xp.empty(size, np.int64)
    device.each(
        "ListGroupEdges", slots, edges=edges, offsets=offsets, targets=targets, weights=weights
    )
    return Graph(offsets, targets, weights, degrees)


def _rows(graph: Graph) -> Struct:
    return pack("GraphRows", n=len(graph.degrees), **graph._asdict())


def _totals(device: Device, graph: Graph, labels: Array, count: int) -> Array:
    totals = device.xp.zeros(count, np.int64)
    device.each("AddDegrees", len(labels), graph=_rows(graph), labels=labels, totals=totals)
    return totals


def _sweep(
    device: Device, graph: Graph, labels: Array, seed: int, sweeps: int, **state: Any
) -> None:
    xp, n, slots = device.xp, len(labels), 2 * len(graph.targets)
    state |= {"chosen": labels.copy(), "turns": xp.empty(n, np.uint8)}
    sweep = pack("VertexSweep", graph=_rows(graph), labels=labels, **state)
    table = {"keys": xp.empty(slots, np.int32), "sums": xp.empty(slots, np.int64)}
    choose = pack("ChooseLabels", sweep=sweep, step=0, **table)
    apply = pack("ApplyChoices", sweep=sweep, step=0)
    for number in range(sweeps):
        device.each("DealVertices", n, sweep=sweep, seed=seed + number)
        for step in range(number * SUB_ROUNDS + 1, (number + 1) * SUB_ROUNDS + 1):
            device.cover(choose.but(step=step), n)
            device.cover(apply.but(step=step), n)
