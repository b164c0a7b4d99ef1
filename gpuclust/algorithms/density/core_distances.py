"""The radius at which each point's neighbourhood weighs `min_samples`, in bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.density.dbscan import whole_weights
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Neighbors

MOST_KEPT = 32
"""The longest lists of neighbours that are kept for the spanning tree."""
BYTES_PER_NEIGHBOR = 48
_MOST_NEIGHBORS = 2**23
"""The entries in one batch of lists, 100 MB. Larger batches only take more memory."""


class CoreDistances(NamedTuple):
    """Reduced core distances, infinite if the points weigh too little, and neighbour lists."""

    reduced: Array
    neighbors: Neighbors


def core_distances(
    backend: Backend,
    index: Index,
    n: int,
    queries: Array,
    min_samples: int,
    weights: Array | None = None,
    *,
    own: bool = True,
    listed: int = 1,
) -> CoreDistances:
    """Measure `queries` among the `n` points of `index`. `own` says that they are those points.

    `weights` are positive float64. At least `listed` neighbours are returned, if there are as many.
    """
    xp, count = backend.xp, len(queries)
    k = min(n, max(min_samples, listed))
    kept = min(k, max(MOST_KEPT, listed))
    whole = None if weights is None else whole_weights(backend, weights, min_samples)

    def radii(found: Neighbors) -> Array:
        if whole is None:
            return found.reduced[:, min_samples - 1]
        reached = xp.cumsum(whole[0][found.rows], axis=1) >= whole[1]
        return xp.where(reached, found.reduced, np.inf).min(axis=1)

    # Batches save a graph no memory, and would drop each point from its own neighbours.
    if k == kept or index.name == "graph":
        lists = backend.search.nearest(index, None if own else queries, k)
        core = radii(lists).copy()
    else:
        core = xp.empty(count)
        lists = Neighbors(xp.empty((count, kept), np.int32), xp.empty((count, kept)))
        for batch in batches(backend, count, k):
            everyone = own and batch == slice(0, count)
            found = backend.search.nearest(index, None if everyone else queries[batch], k)
            core[batch] = radii(found)
            lists.rows[batch], lists.reduced[batch] = found.rows[:, :kept], found.reduced[:, :kept]
            del found  # before the next batch is allocated
    if whole is None:
        return CoreDistances(core, lists)
    # Light neighbours may not add up to min_samples. Those rows look further, while any is left.
    farthest = lists.reduced[:, -1].copy()
    while k < n and len(short := xp.flatnonzero((core == np.inf) & (farthest < np.inf))):
        k = min(n, 4 * k)
        for batch in batches(backend, len(short), k):
            found = backend.search.nearest(index, queries.take(short[batch], axis=0), k)
            core[short[batch]], farthest[short[batch]] = radii(found), found.reduced[:, -1]
    return CoreDistances(core, lists)


def neighbor_room(backend: Backend) -> int:
    """Return how many entries temporary lists of neighbours may hold."""
    return min(backend.scratch_bytes() // BYTES_PER_NEIGHBOR, _MOST_NEIGHBORS)


def batches(backend: Backend, count: int, k: int) -> Iterator[slice]:
    """Cut `count` queries into slices whose lists of `k` neighbours fit `neighbor_room`."""
    whole = k <= MOST_KEPT  # lists this short are kept whole anyway
    step = count if whole else max(1, neighbor_room(backend) // k)
    return (slice(*ends) for ends in progress.slices("core distances", count, step))
