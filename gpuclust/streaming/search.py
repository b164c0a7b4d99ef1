"""Searches among pairs of streamed blocks, with their results on the host."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust.algorithms.blocks import Block
from gpuclust.algorithms.density import blockwise_dbscan as blockwise
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Index
from gpuclust.streaming.blocks import StreamedBlocks


def dbscan(blocks: StreamedBlocks, limit: float, min_weight: float) -> tuple[np.ndarray, ...]:
    """Return int64 labels, the core rows, and a copy of those, which may lie in a file."""
    matrix, dtype, metric, *_ = blocks.source
    outcome = np.concatenate(blocks.gather(blockwise.dbscan(blocks, metric.p, limit, min_weight)))
    core = np.flatnonzero(outcome["core"])
    pieces = (matrix[rows] for rows in np.array_split(core, len(blocks)))
    components = blocks.store.stack((len(core), matrix.shape[1]), dtype, pieces)
    return outcome["label"].astype(np.int64), core, components


def nearest(points: StreamedBlocks, queries: StreamedBlocks, k: int) -> tuple[Array, Array]:
    """Return the distances and int64 rows of `SearchPrimitives.nearest`, on the host."""
    backend, shape = points.backend, (queries.n_rows, k)
    reduced, rows = np.empty(shape), np.empty(shape, np.int64)

    def merge(index: Index, among: Block, asked: Block) -> None:
        found, span = (
            backend.search.nearest(index, asked.points, min(k, len(among.points))),
            asked.span,
        )
        known = min(among.start, k)
        both = np.hstack([reduced[span, :known], backend.to_host(found.reduced)])
        whose = np.hstack([rows[span, :known], backend.to_host(found.rows) + among.start])
        # Earlier blocks have the lower rows, so a stable sort settles ties.
        order = np.argsort(both, axis=1, kind="stable")[:, :k]
        reduced[span, : order.shape[1]] = np.take_along_axis(both, order, axis=1)
        rows[span, : order.shape[1]] = np.take_along_axis(whose, order, axis=1)

    _meet(points, queries, merge)
    for piece in np.split(reduced, queries.bounds[1:-1]):
        piece[:] = backend.to_host(points.source.metric.distances(backend, backend.asarray(piece)))
    return reduced, rows


def lowest_within(
    queries: StreamedBlocks, points: np.ndarray, limit: float, values: np.ndarray
) -> np.ndarray:
    """Return `DensityPrimitives.lowest_within` for host `values`, as int64 on the host."""
    backend, lowest = queries.backend, np.full(queries.n_rows, -1, np.int64)
    unsigned = lowest.view(np.uint64)  # in which -1 is the highest

    def lower(index: Index, among: Block, asked: Block) -> None:
        own = backend.asarray(values[among.span], np.int32)
        found = backend.to_host(backend.density.lowest_within(index, asked.points, limit, own))
        unsigned[asked.span] = np.minimum(unsigned[asked.span], found.astype(np.uint64))

    if len(points):
        _meet(queries.beside(points, "components_"), queries, lower)
    queries.check()
    return lowest


def _meet(
    points: StreamedBlocks, queries: StreamedBlocks, step: Callable[[Index, Block, Block], None]
) -> None:
    def search(among: Block) -> None:
        index = points.source.metric.index(points.backend, among.points)
        queries.visit(None, partial(step, index, among))

    points.check()  # bad rows should not wait for their turn in a long search
    points.visit("searching", search)
