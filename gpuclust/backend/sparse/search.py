"""The `SearchPrimitives` on sparse rows, and on a graph: a sparse matrix of distances.

A graph's edges are in memory already, so each search is a few passes over them, on any back end.
"""

from functools import cached_property

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Index, Neighbors, Pairs
from gpuclust.backend.sparse.loops import SparseDevice
from gpuclust.backend.sparse.rows import SparseRows


class Graph:
    """An `Index` of stored distances. None of its `edges` leads from a point to itself."""

    name = "graph"

    def __init__(self, device: SparseDevice, D: SparseRows) -> None:
        self.edges = D.where(D.columns != D.owners())

    @cached_property
    def nearest_first(self) -> SparseRows:
        """The edges in ascending order, with one of distance 0 from each point to itself."""
        xp, edges, n = self.edges.xp, self.edges, len(self.edges)
        own = xp.arange(n, dtype=np.int32)
        looped = edges.but(
            values=xp.concatenate([edges.values, xp.zeros(n)]),
            columns=xp.concatenate([edges.columns, own]),
            bounds=edges.bounds + xp.arange(n + 1),
        )
        return _by_distance(looped, xp.concatenate([edges.owners(), own]))


def build_index(
    device: SparseDevice, X: SparseRows, norm: float, traversal: str | None = None
) -> Index:
    return device.loops.index(device.inverted(X, norm))


matrix_index = Graph


def nearest(device: SparseDevice, index: Graph, queries: SparseRows | None, k: int) -> Neighbors:
    xp = device.xp
    edges = index.nearest_first if queries is None else _by_distance(queries, queries.owners())
    places = edges.bounds[:-1, None] + xp.arange(k)
    found = edges_at(edges, xp.where(places < edges.bounds[1:, None], places, edges.size))
    if queries is not None:
        return found
    own = xp.arange(len(edges), dtype=np.int32)
    return found._replace(rows=xp.where(found.rows < 0, own[:, None], found.rows))


def pairs_within(
    device: SparseDevice, index: Graph, queries: SparseRows | None, limit: float, capacity: int
) -> Pairs | None:
    edges = index.edges if queries is None else queries
    near = edges.values <= limit
    edges = edges.where(near & (edges.owners() < edges.columns) if queries is None else near)
    return Pairs(edges.owners(), edges.columns, edges.values) if edges.size <= capacity else None


def edges_at(edges: SparseRows, places: Array) -> Neighbors:
    """Read entries. The place after the last stands for none."""
    xp = edges.xp
    rows = xp.concatenate([edges.columns, xp.full(1, -1, np.int32)])
    return Neighbors(rows[places], xp.concatenate([edges.values, xp.full(1, np.inf)])[places])


def _by_distance(edges: SparseRows, owners: Array) -> SparseRows:
    """Order entries by (owner, value, column)."""
    order = edges.xp.lexsort(edges.xp.stack([edges.columns, edges.values, owners]))
    return edges.but(values=edges.values[order], columns=edges.columns[order])
