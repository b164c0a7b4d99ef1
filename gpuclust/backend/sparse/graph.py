"""A sparse matrix of distances as an index. A pair that is not stored is infinitely far apart.

The edges are in memory already, so every search is a few passes over them, on either back end.
"""

from functools import cached_property

import numpy as np

from gpuclust.backend.interface import Array, Backend, ForeignEdges, Neighbors
from gpuclust.backend.sparse.rows import SparseRows


class GraphIndex:
    """See `Backend.matrix_index`. A list that runs out goes on at infinity: with the point
    itself, so that it is safe to follow, or for other queries with row -1.
    """

    traversal = "graph"

    def __init__(self, backend: Backend, D: SparseRows) -> None:
        self._backend = backend
        self._edges = D.where(D.columns != D.owners())

    @cached_property
    def _nearest_first(self) -> SparseRows:
        """The edges, and one of length 0 from each point to itself."""
        xp, edges, n = self._backend.xp, self._edges, len(self._edges)
        own = xp.arange(n, dtype=np.int32)
        looped = edges.but(
            values=xp.concatenate([edges.values, xp.zeros(n)]),
            columns=xp.concatenate([edges.columns, own]),
            bounds=edges.bounds + xp.arange(n + 1),
        )
        return _by_length(looped, xp.concatenate([edges.owners(), own]))

    def within(self, limit: float) -> "GraphNeighborhoods":
        return GraphNeighborhoods(self._backend, self._edges.where(self._edges.values <= limit))

    def weigh_within(
        self, queries: SparseRows, limit: float, weights: Array | None, cap: int
    ) -> Array:
        near = queries.values <= limit
        terms = near if weights is None else weights[queries.columns] * near
        return self._backend.xp.minimum(queries.row_sums(terms), cap)

    def improve_partners(self, *arguments: Array) -> None:
        raise TypeError("Ward's cost needs coordinates, which a graph does not have.")

    def lowest_within(self, queries: SparseRows, limit: float, values: Array) -> Array:
        return _lowest(self._backend, queries.where(queries.values <= limit), values)

    def nearest(self, queries: SparseRows | None, k: int) -> Neighbors:
        xp = self._backend.xp
        edges = self._nearest_first if queries is None else _by_length(queries, queries.owners())
        places = edges.bounds[:-1, None] + xp.arange(k)
        found = _edges_at(edges, xp.where(places < edges.bounds[1:, None], places, edges.size))
        if queries is None:
            found = found._replace(rows=_or_own(self._backend, found.rows))
        return found

    def nearest_foreign(
        self,
        labels: Array,
        rows: Array | None = None,
        core: Array | None = None,
        bounds: Array | None = None,
    ) -> ForeignEdges:
        backend, xp = self._backend, self._backend.xp
        rows = xp.arange(len(labels), dtype=np.int32) if rows is None else rows
        edges = self._nearest_first[rows]
        edges = edges.where(labels[edges.columns] != labels[rows][edges.owners()])
        owners, weights = edges.owners(), edges.values
        if core is not None:
            weights = xp.maximum(weights, xp.maximum(core[rows][owners], core[edges.columns]))
        least = backend.group_minima(weights, owners, len(rows))
        cheapest = xp.flatnonzero(weights == least[owners])
        places = backend.group_minima(cheapest, owners[cheapest], len(rows))
        return ForeignEdges(*_edges_at(edges, xp.minimum(places, edges.size)), least)


class GraphNeighborhoods:
    """See `gpuclust.backend.interface.Neighborhoods`. No edge leads from a point to itself."""

    def __init__(self, backend: Backend, edges: SparseRows) -> None:
        self._backend, self._edges = backend, edges

    def dense(self, weights: Array | None, enough: int) -> Array:
        edges, enough = self._edges, min(enough, 2**62)
        if weights is None:
            return self._backend.xp.diff(edges.bounds) + 1 >= enough
        # The running sum may wrap around, which its differences undo.
        return edges.row_sums(weights[edges.columns]) + weights >= enough

    def link(self, members: Array) -> Array:
        backend, xp, edges = self._backend, self._backend.xp, self._edges
        inner = edges.where(members[edges.owners()] & members[edges.columns])
        roots = backend.join(len(edges), inner.owners(), inner.columns)
        roots = xp.where(members, roots, -1).astype(np.int32)
        return xp.where(members, roots, _lowest(backend, edges, roots))


def _by_length(edges: SparseRows, owners: Array) -> SparseRows:
    """Order entries by (owner, value, column)."""
    order = edges.xp.lexsort(edges.xp.stack([edges.columns, edges.values, owners]))
    return edges.but(values=edges.values[order], columns=edges.columns[order])


def _edges_at(edges: SparseRows, places: Array) -> Neighbors:
    """Read entries. The place after the last stands for none."""
    xp = edges.xp
    rows = xp.concatenate([edges.columns, xp.full(1, -1, np.int32)])
    return Neighbors(rows[places], xp.concatenate([edges.values, xp.full(1, np.inf)])[places])


def _or_own(backend: Backend, rows: Array) -> Array:
    own = backend.xp.arange(len(rows), dtype=np.int32)
    return backend.xp.where(rows < 0, own[:, None], rows)


def _lowest(backend: Backend, edges: SparseRows, values: Array) -> Array:
    edges = edges.where(values[edges.columns] >= 0)
    lowest = backend.group_minima(
        values[edges.columns].astype(np.int64), edges.owners(), len(edges)
    )
    return backend.xp.where(lowest < 2**31, lowest, -1).astype(np.int32)
