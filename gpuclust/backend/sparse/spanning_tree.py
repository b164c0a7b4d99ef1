"""The search for outgoing edges in a graph."""

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.spanning_tree import OutgoingEdges
from gpuclust.backend.sparse.loops import SparseDevice
from gpuclust.backend.sparse.search import Graph, edges_at


def outgoing_edges(
    device: SparseDevice,
    index: Graph,
    labels: Array,
    rows: Array | None = None,
    core: Array | None = None,
    bounds: Array | None = None,
) -> OutgoingEdges:
    xp, group_minima = device.xp, device.dense.spanning_tree.group_minima
    rows = xp.arange(len(labels), dtype=np.int32) if rows is None else rows
    edges = index.nearest_first[rows]
    edges = edges.where(labels[edges.columns] != labels[rows][edges.owners()])
    owners, weights = edges.owners(), edges.values
    if core is not None:
        weights = xp.maximum(weights, xp.maximum(core[rows][owners], core[edges.columns]))
    least = group_minima(weights, owners, len(rows))
    cheapest = xp.flatnonzero(weights == least[owners])
    places = group_minima(cheapest, owners[cheapest], len(rows))
    return OutgoingEdges(*edges_at(edges, xp.minimum(places, edges.size)), least)
