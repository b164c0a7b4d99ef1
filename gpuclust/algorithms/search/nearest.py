"""Neighbour searches of one set of rows among another.

A search over blocks builds the index of each block of points once, and passes every block of
queries by it: one `map` inside another.
"""

from typing import Protocol

import numpy as np

from gpuclust.algorithms.blocks import Block, InMemory, LocalBlocks
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index


class SearchMetric(Protocol):
    """What a search needs of `gpuclust.inputs.metrics.Metric`, which explains each member."""

    p: float

    def index(self, backend: Backend, points: Array) -> Index: ...

    def against(self, X: Array, rows: Array) -> Array: ...

    def from_reduced(self, backend: Backend, reduced: Array) -> Array: ...

    def host_distances(self, reduced: Array) -> np.ndarray: ...


def kept_index(backend: Backend, block: Block, metric: SearchMetric) -> Index:
    """Return the index of a block, which is built once for as long as the block is held."""
    return block.kept("index", lambda: metric.index(backend, block.points))


def prepare_index(points: LocalBlocks, metric: SearchMetric) -> None:
    """Refuse bad rows now. Those that stay in memory get their index for later searches."""
    points.check()
    if isinstance(points, InMemory):
        kept_index(points.backend, points.block, metric)


def nearest(
    points: LocalBlocks, queries: LocalBlocks, metric: SearchMetric, k: int
) -> tuple[Array, Array]:
    """Return the distances and int64 rows of `SearchPrimitives.nearest`."""
    backend, shape = points.backend, (queries.n_rows, k)
    if isinstance(points, InMemory) and isinstance(queries, InMemory):
        index = kept_index(backend, points.block, metric)
        found = backend.search.nearest(index, None if queries is points else queries.points, k)
        return metric.from_reduced(backend, found.reduced), found.rows.astype(np.int64)
    reduced, rows = np.empty(shape), np.empty(shape, np.int64)

    def merge(backend: Backend, asked: Block, among: Block, index: Index) -> None:
        found = backend.search.nearest(index, asked.points, min(k, len(among.points)))
        span, known = asked.span, min(among.start, k)
        both = np.hstack([reduced[span, :known], backend.to_host(found.reduced)])
        whose = np.hstack([rows[span, :known], backend.to_host(found.rows) + among.start])
        # Earlier blocks have the lower rows, so a stable sort settles ties.
        order = np.argsort(both, axis=1, kind="stable")[:, :k]
        reduced[span, : order.shape[1]] = np.take_along_axis(both, order, axis=1)
        rows[span, : order.shape[1]] = np.take_along_axis(whose, order, axis=1)

    def search(backend: Backend, among: Block) -> None:
        queries.map(merge, among, metric.index(backend, among.points))

    points.check()  # bad rows should not wait for their turn in a long search
    points.map(search, stage="searching")
    for piece in np.split(reduced, queries.bounds[1:-1]):
        piece[:] = backend.to_host(metric.from_reduced(backend, backend.asarray(piece)))
    return reduced, rows
