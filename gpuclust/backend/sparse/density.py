"""The `DensityPrimitives` on a graph. Sparse points go through the back end's own searches."""

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.sparse.loops import SparseDevice
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.backend.sparse.search import Graph


class GraphNeighborhoods:
    """See `Neighborhoods`."""

    def __init__(self, device: SparseDevice, index: Graph, limit: float) -> None:
        self._device, self._edges = device, index.edges.where(index.edges.values <= limit)

    def core_points(self, weights: Array | None, enough: int) -> Array:
        edges, enough = self._edges, min(enough, 2**62)
        if weights is None:
            return edges.xp.diff(edges.bounds) + 1 >= enough
        # The running sum may wrap around, which its differences undo.
        return edges.row_sums(weights[edges.columns]) + weights >= enough

    def components(self, members: Array) -> Array:
        xp, edges, trees = self._device.xp, self._edges, self._device.dense.spanning_tree
        inner = edges.where(members[edges.owners()] & members[edges.columns])
        roots = trees.connected_components(len(edges), inner.owners(), inner.columns)
        roots = xp.where(members, roots, -1).astype(np.int32)
        # DBSCAN's border rule: any other point takes the lowest label in its neighbourhood.
        return xp.where(members, roots, _lowest(self._device, edges, roots))


neighborhoods = GraphNeighborhoods


def weigh_within(
    device: SparseDevice,
    index: Graph,
    queries: SparseRows,
    limit: float,
    weights: Array | None,
    cap: int,
) -> Array:
    near = queries.values <= limit
    terms = near if weights is None else weights[queries.columns] * near
    return device.xp.minimum(queries.row_sums(terms), cap)


def lowest_within(
    device: SparseDevice, index: Graph, queries: SparseRows, limit: float, values: Array
) -> Array:
    return _lowest(device, queries.where(queries.values <= limit), values)


def reachability_order(
    device: SparseDevice, X: SparseRows, norm: float | None, core: Array, limit: float
) -> Ordering:
    inverted = None if norm is None else device.inverted(X, norm)
    return device.loops.reachability_order(X, inverted, core, limit)


def _lowest(device: SparseDevice, edges: SparseRows, values: Array) -> Array:
    edges = edges.where(values[edges.columns] >= 0)
    reached = values[edges.columns].astype(np.int64)
    lowest = device.dense.spanning_tree.group_minima(reached, edges.owners(), len(edges))
    return device.xp.where(lowest < 2**31, lowest, -1).astype(np.int32)
