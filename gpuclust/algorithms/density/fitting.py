"""DBSCAN's fit and its prediction, for rows in memory or streamed."""

import numpy as np

from gpuclust.algorithms.blocks import Block, InMemory, LocalBlocks
from gpuclust.algorithms.density import blockwise_dbscan
from gpuclust.algorithms.density.dbscan import dbscan
from gpuclust.algorithms.search.nearest import SearchMetric
from gpuclust.backend.interface import Array, Backend


def fit_dbscan(
    blocks: LocalBlocks, metric: SearchMetric, limit: float, min_weight: float
) -> tuple[Array, Array, Array]:
    """Return int64 labels, the numbers of the core rows, and a copy of those rows."""
    backend = blocks.backend
    if isinstance(blocks, InMemory):
        neighborhoods = backend.density.neighborhoods(metric.index(backend, blocks.points), limit)
        labels, core = dbscan(backend, neighborhoods, min_weight, blocks.weights)
        del neighborhoods  # makes room for the copy of the core rows
    else:
        found = blocks.gather(blockwise_dbscan.dbscan(blocks, metric.p, limit, min_weight))
        outcome = np.concatenate(found)
        del found
        labels, core = outcome["label"].astype(np.int64), outcome["core"]
    return labels, *blocks.select(core)


def predict_dbscan(
    queries: LocalBlocks,
    cores: LocalBlocks,
    metric: SearchMetric,
    limit: float,
    core_rows: Array,
    clusters: Array,
) -> Array:
    """Give each query the lowest of the `clusters` of the core points within `limit`, or -1.

    That is the rule for border points. `core_rows` are the cores' numbers among the fitted rows.
    """

    def search(backend: Backend, among: Block) -> Array:
        index = metric.index(backend, metric.against(among.points, core_rows))
        own = backend.asarray(clusters[among.span], np.int32)

        def lowest(backend: Backend, asked: Block) -> Array:
            points = metric.against(asked.points, core_rows)
            return backend.density.lowest_within(index, points, limit, own)

        return queries.per_row(np.int64, lowest)

    return cores.total(_lower, search, stage="searching")


def all_noise(queries: LocalBlocks) -> Array:
    """Do `predict_dbscan` for a model without core points."""
    xp = queries.backend.xp
    return queries.per_row(np.int64, lambda _, block: xp.full(len(block.points), -1, np.int64))


def _lower(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    unsigned = first.view(np.uint64)  # in which -1 is the highest
    return np.minimum(unsigned, second.view(np.uint64), out=unsigned).view(np.int64)
