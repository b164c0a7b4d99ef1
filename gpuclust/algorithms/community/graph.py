"""The graph that the Leiden method works on, from real weights or from lists of neighbours."""

from types import ModuleType

import numpy as np

from gpuclust.algorithms.layout.graph import Reducing, fuzzy_graph, reproducible_distances
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.community import Graph
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.sparse.rows import bounds_of, owners


def whole_weights(xp: ModuleType, offsets: Array, columns: Array, weights: Array) -> Graph:
    """Return a symmetric CSR matrix with int64 `offsets` as a graph. Every entry is an edge.

    The weights are scaled to the largest whole numbers whose sum cannot overflow, and rounded up.
    """
    size = len(weights)
    shares = weights.astype(np.float64) / (float(weights.max()) if size else 1.0)
    shares *= 2.0 ** (62 - size.bit_length())
    whole = shares.astype(np.int64) + 1
    degrees = xp.diff(bounds_of(xp, whole)[offsets])
    if not (between := columns != owners(xp, offsets, size)).all():
        offsets, columns, whole = bounds_of(xp, between)[offsets], columns[between], whole[between]
    return Graph(offsets, columns.astype(np.int32, copy=False), whole, degrees)


def graph_of_neighbors(backend: Backend, metric: Reducing, neighbors: Neighbors) -> Graph:
    """Return UMAP's fuzzy graph of each point's nearest points, itself among them."""
    distances = reproducible_distances(backend, metric, neighbors.reduced)
    return whole_weights(backend.xp, *fuzzy_graph(backend, neighbors.rows, distances))


def lowest_copies(xp: ModuleType, neighbors: Neighbors) -> Array:
    """Return the lowest point that equals each, for `leiden` to keep copies together."""
    own = xp.arange(len(neighbors.rows), dtype=np.int32)
    return xp.where(neighbors.reduced[:, 0] == 0, neighbors.rows[:, 0], own)
