"""Flat clusters from the top of a tree of merges."""

import heapq

import numpy as np


def cut_top(children: np.ndarray, n_clusters: int) -> np.ndarray:
    """Undo the last merges, and return each row's cluster under scikit-learn's numbering.

    That numbering is the layout of a binary heap from which the latest merge is taken each time.
    """
    n = len(children) + 1
    tops = [2 - 2 * n]
    for first, second in (-children[n - n_clusters :][::-1]).tolist():
        heapq.heappush(tops, first)
        heapq.heappushpop(tops, second)
    numbers = np.empty(2 * n - 1, np.int64)
    numbers[np.negative(tops)] = np.arange(n_clusters)
    return numbers[leaf_roots(children[: n - n_clusters], n)]


def leaf_roots(children: np.ndarray, n: int) -> np.ndarray:
    """Return the highest node above each of the `n` leaves of a tree that may be unfinished."""
    above = np.arange(n + len(children))
    above[children] = above[n:, None]
    # Each pass doubles the reach, so a chain needs as few as a balanced tree has levels.
    while not np.array_equal(further := above[above], above):
        above = further
    return above[:n]
