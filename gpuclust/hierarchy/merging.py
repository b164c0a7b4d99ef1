"""From the edges of a spanning tree to SciPy's linkage matrix."""

import numpy as np

from gpuclust import progress
from gpuclust.jit.compiler import compiled
from gpuclust.jit.union_find import find, singletons
from gpuclust.jit.vectors import prefetch_row

SLICE_EDGES = 1 << 20
_AHEAD = 8
"""Merging waits on memory, so it asks for what it will need this many merges later."""


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Merge along the n - 1 edges of a tree in the order given, and return SciPy's matrix.

    Edge e joins the clusters that hold the rows `first[e]` and `second[e]` into cluster n + e. Row
    e of the result holds their numbers, the lower first, then `heights[e]` and the new size.
    """
    n = len(first) + 1
    matrix = np.empty((n - 1, 4))
    matrix[:, 2] = heights
    ends = np.array(first, np.int32), np.array(second, np.int32)
    # A row's parent, and for a root its cluster and size, side by side in the cache.
    sets = np.ones((n, 3), np.uint32)
    sets[:, 0] = sets[:, 1] = singletons(n)
    for start, stop in progress.slices("merging", n - 1, SLICE_EDGES):
        _merge(*ends, sets, matrix, start, stop)
    return matrix


@compiled
def _merge(
    first: np.ndarray,
    second: np.ndarray,
    sets: np.ndarray,
    matrix: np.ndarray,
    start: int,
    stop: int,
) -> None:
    parents, clusters, sizes = sets[:, 0], sets[:, 1], sets[:, 2]
    for edge in range(start, stop):
        soon, later = min(edge + _AHEAD, stop - 1), min(edge + 2 * _AHEAD, stop - 1)
        for row in (first[later], second[later]):
            prefetch_row(sets, row)
        for row in (first[soon], second[soon]):
            prefetch_row(sets, parents[row])
        kept, absorbed = find(parents, first[edge]), find(parents, second[edge])
        if sizes[kept] < sizes[absorbed]:
            kept, absorbed = absorbed, kept
        matrix[edge, 0] = min(clusters[kept], clusters[absorbed])
        matrix[edge, 1] = max(clusters[kept], clusters[absorbed])
        parents[absorbed] = kept
        clusters[kept] = len(parents) + edge
        sizes[kept] += sizes[absorbed]
        matrix[edge, 3] = sizes[kept]
