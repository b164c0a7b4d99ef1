"""The graph of each point's nearest neighbours, from which layouts and communities start."""

from typing import Protocol

import numpy as np

from gpuclust.algorithms.search.nearest import SearchMetric
from gpuclust.algorithms.search.partitioned import NeighborGraph, partitioned_neighbors
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.sparse.rows import SparseRows

METHODS = ("auto", "exact", "partitioned")
PARTITIONED_FROM_ROWS, PARTITIONED_FROM_COLUMNS = 30_000, 32
"""With fewer rows the exact search is as fast, and with fewer columns a tree cuts it short."""
_RIGHT_ANGLE = 2.0
"""As a reduced distance between unit rows."""


class GraphMetric(SearchMetric, Protocol):
    """What `gpuclust.inputs.metrics.Metric` tells of a set of points."""

    def is_euclidean(self, points: Array) -> bool: ...


def neighbor_graph(
    backend: Backend, metric: GraphMetric, points: Array, k: int, method: str = "auto"
) -> NeighborGraph:
    """Return the `k` nearest points of each, itself included, by one of `METHODS`.

    "auto" is for heuristic methods only. It looks at the shape and never at the values or the
    device. "partitioned" needs points that `metric.is_euclidean`.
    """
    n, width = points.shape
    large = n >= PARTITIONED_FROM_ROWS and width >= PARTITIONED_FROM_COLUMNS
    if method == "partitioned" or (method == "auto" and large and metric.is_euclidean(points)):
        return partitioned_neighbors(backend, points, k)
    return NeighborGraph(backend.search.nearest(metric.index(backend, points), None, k), 1.0)


def related(backend: Backend, points: Array, neighbors: Neighbors) -> Neighbors:
    """Put sparse directions without a positive cosine infinitely far apart.

    Most pairs of documents tie at a right angle, so the lowest rows would become hubs.
    """
    if not _are_documents(points):
        return neighbors
    rows, reduced = neighbors
    return Neighbors(rows, backend.xp.where(reduced < _RIGHT_ANGLE, reduced, np.inf))


def with_relatives(backend: Backend, points: Array) -> np.ndarray | None:
    """Return the points that `related` may leave a neighbour, or None for all or for none.

    They have a column in common with another, which tells without a search.
    """
    if not _are_documents(points):
        return None
    columns, bounds = backend.to_host(points.columns), backend.to_host(points.bounds)
    _, column, counts = np.unique(columns, return_inverse=True, return_counts=True)
    shared = np.logical_or.reduceat(counts[column] > 1, bounds[:-1])
    return np.flatnonzero(shared) if shared.any() else None


def _are_documents(points: Array) -> bool:
    return isinstance(points, SparseRows) and points.angular
