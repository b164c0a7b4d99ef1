"""An index is the full matrix of distances, and neighbours come from sorting its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors, Pairs
from gpuclust.backend.norms import Custom, Norm
from gpuclust.backend.reference.arrays import as_float64, require_small
from gpuclust.backend.reference.distances import measure
from gpuclust.backend.sparse.rows import SparseRows


@dataclass
class FullMatrix:
    """An `Index`. A pair that a graph does not store is at NaN, which is within no limit."""

    name: str
    points: Array
    reduced_from: Callable[[Array], np.ndarray]
    """Returns the reduced distances from queries to the points."""

    @cached_property
    def reduced(self) -> np.ndarray:
        """The reduced distances among the points, each at 0 from itself."""
        found = self.reduced_from(self.points)
        np.fill_diagonal(found, 0)
        return found


def build_index(X: Array, norm: Norm | Custom, traversal: str | None = None) -> FullMatrix:
    return FullMatrix("difference", X, lambda queries: measure(queries, X, norm))


def matrix_index(D: Array) -> FullMatrix:
    if isinstance(D, SparseRows):
        return FullMatrix("graph", D, _stored)
    return FullMatrix("matrix", D, as_float64)


def _stored(graph: SparseRows) -> np.ndarray:
    require_small(*graph.shape)
    found = np.full(graph.shape, np.nan)
    found[graph.owners(), graph.columns] = graph.values
    return found


def nearest(index: FullMatrix, queries: Array | None, k: int) -> Neighbors:
    matrix = index.reduced if queries is None else index.reduced_from(queries)
    rows = matrix.argsort(axis=1, kind="stable")[:, :k]  # ties go to the lowest row, and NaN last
    reduced = np.take_along_axis(matrix, rows, axis=1)
    missing = np.isnan(reduced)
    rows = np.where(missing, np.arange(len(rows))[:, None] if queries is None else -1, rows)
    return Neighbors(rows.astype(np.int32), np.where(missing, np.inf, reduced))


def nearest_in_cells(X: np.ndarray, probes: np.ndarray, k: int) -> Neighbors:
    visits = np.array([np.isin(probes[:, 0], own) for own in probes])
    met = np.where(visits | visits.T, measure(X, X, 2), np.nan)
    return nearest(FullMatrix("graph", X, np.asarray), met, k)


def pairs_within(
    index: FullMatrix, queries: Array | None, limit: float, capacity: int
) -> Pairs | None:
    matrix = index.reduced if queries is None else index.reduced_from(queries)
    first, second = np.nonzero(np.triu(matrix <= limit, 1) if queries is None else matrix <= limit)
    if len(first) > capacity:
        return None
    return Pairs(first.astype(np.int32), second.astype(np.int32), matrix[first, second])


def nearest_linked(X: np.ndarray, known: Neighbors, links: np.ndarray, order: Array) -> Neighbors:
    candidates = np.hstack([known.rows, links, links[links].reshape(len(X), -1)])
    met = np.array([np.isin(np.arange(len(X)), own) for own in candidates])
    reduced = np.where(met, measure(X, X, 2), np.nan)
    return nearest(FullMatrix("graph", X, np.asarray), reduced, known.rows.shape[1])
