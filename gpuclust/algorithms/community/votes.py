"""Labels for new rows, by the votes of the labelled rows beside them."""

from types import ModuleType

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors


def vote(xp: ModuleType, neighbors: Neighbors, labels: Array) -> Array:
    """Return the label with the most votes among each query's k neighbours.

    The nearest has k votes and the farthest one, and a tie goes to the nearer. A query at distance
    0 from a row takes that row's label, and one with no neighbour at a finite distance gets -1.
    """
    rows, distances = neighbors
    k, voted = rows.shape[1], labels[xp.maximum(rows, 0)]
    weights = (distances < np.inf) * xp.arange(k, 0, -1, dtype=np.int32)
    best, most = xp.full(len(rows), -1, labels.dtype), xp.zeros(len(rows), np.int64)
    for place in range(k):
        votes = ((voted == voted[:, place : place + 1]) * weights).sum(axis=1, dtype=np.int64)
        best, most = xp.where(votes > most, voted[:, place], best), xp.maximum(votes, most)
    return xp.where(distances[:, 0] == 0, voted[:, 0], best)


def heaviest_labels(edges: csr_array, labels: np.ndarray) -> np.ndarray:
    """Return the lowest label that has the most weight in each row of `edges`, or -1 if none."""
    shape = edges.shape[0], int(labels.max()) + 1
    sums = csr_array((edges.data, labels[edges.indices], edges.indptr), shape, copy=True)
    sums.sum_duplicates()
    sums.eliminate_zeros()
    return np.where(np.diff(sums.indptr) > 0, sums.argmax(axis=1), -1).astype(labels.dtype)
