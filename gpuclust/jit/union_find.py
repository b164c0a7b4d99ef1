"""Disjoint sets that many threads unite at once, without locks.

`parents[i] <= i`, with equality at roots. Only a compare-and-swap on a root merges sets, and every
other write replaces a parent by an ancestor. So a stale read still leads to the right set.
"""

import numpy as np

from gpuclust.jit.atomics import exchange
from gpuclust.jit.compiler import compiled, inlined


def singletons(n: int) -> np.ndarray:
    """Return the parents of `n` sets of one point each."""
    return np.arange(n, dtype=np.int32)


@inlined
def find(parents: np.ndarray, i: int) -> int:
    """Return the root of `i`, halving the path to it."""
    while True:
        parent = parents[i]
        grandparent = parents[parent]
        if parent == grandparent:
            return parent
        parents[i] = grandparent
        i = grandparent


@inlined
def unite(parents: np.ndarray, i: int, j: int) -> None:
    """Merge the sets of `i` and `j`."""
    while parents[i] != parents[j]:
        a, b = find(parents, i), find(parents, j)
        i, j = max(a, b), min(a, b)
        if i == j or exchange(parents, i, i, j):
            return


def lowest_in_set(parents: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each point the lowest of the int32 `values` in its set."""
    lowest = values.copy()
    _spread_lowest(parents, lowest)
    return lowest


@compiled
def _spread_lowest(parents: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(parents)):
        root = find(parents, i)
        values[root] = min(values[root], values[i])
    for i in range(len(parents)):
        values[i] = values[find(parents, i)]


@compiled
def in_one_set(parents: np.ndarray, points: np.ndarray) -> bool:
    """Tell whether all `points` are in the same set."""
    for point in points:  # noqa: SIM110 - Numba compiles no generators
        if find(parents, point) != find(parents, points[0]):
            return False
    return True


def join(n: int, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest node of each node's component, and the mask of edges that joined two."""
    parents, joined = singletons(n), np.empty(len(first), bool)
    _join(parents, first, second, joined)
    return lowest_in_set(parents, singletons(n)), joined


@compiled
def _join(parents: np.ndarray, first: np.ndarray, second: np.ndarray, joined: np.ndarray) -> None:
    for edge in range(len(first)):
        joined[edge] = find(parents, first[edge]) != find(parents, second[edge])
        unite(parents, first[edge], second[edge])
