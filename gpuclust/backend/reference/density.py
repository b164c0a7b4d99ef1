"""DBSCAN's neighbourhoods, OPTICS' ordering and ST-DBSCAN's expansion."""

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.norms import Custom, Grouped
from gpuclust.backend.reference.search import FullMatrix, build_index, matrix_index
from gpuclust.backend.reference.spanning_tree import connected_components


class Neighborhoods:
    """`near[i, j]` tells whether j is a neighbour of i."""

    def __init__(self, index: FullMatrix, limit: float) -> None:
        self.near = index.reduced <= limit

    def core_points(self, weights: np.ndarray | None, enough: int) -> np.ndarray:
        return _weigh(self.near, weights) >= enough

    def components(self, members: np.ndarray) -> np.ndarray:
        linked = self.near & members & members[:, None]
        roots = np.where(members, connected_components(len(members), *np.nonzero(linked)), -1)
        # The border rule: any other point takes the lowest label in its neighbourhood.
        return np.where(members, roots, _lowest(self.near, roots))


neighborhoods = Neighborhoods


def weigh_within(
    index: FullMatrix, queries: Array, limit: float, weights: np.ndarray | None, cap: int
) -> np.ndarray:
    return np.minimum(_weigh(index.reduced_from(queries) <= limit, weights), cap)


def lowest_within(
    index: FullMatrix, queries: Array, limit: float, values: np.ndarray
) -> np.ndarray:
    return _lowest(index.reduced_from(queries) <= limit, values)


def _weigh(near: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return near.sum(axis=1) if weights is None else near @ weights


def _lowest(near: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.array([min(values[row & (values >= 0)], default=-1) for row in near], np.int32)


def number_components(roots: np.ndarray) -> np.ndarray:
    return np.where(roots < 0, -1, np.unique(roots[roots >= 0]).searchsorted(roots))


def reachability_order(
    X: Array, norm: float | Custom | None, core: np.ndarray, limit: float
) -> Ordering:
    matrix, n = (matrix_index(X) if norm is None else build_index(X, norm)).reduced, len(X)
    found = Ordering(np.empty(n, np.int32), np.full(n, np.inf), np.full(n, -1, np.int32))
    waiting = np.ones(n, bool)
    for step in range(n):
        row = found.rows[step] = np.flatnonzero(waiting)[found.reach[waiting].argmin()]
        waiting[row] = False
        offers = np.maximum(matrix[row], core[row])
        better = waiting & (offers < found.reach) & (offers <= limit)
        found.reach[better], found.predecessors[better] = offers[better], row
    return found


def expand_by_value(
    X: np.ndarray, norm: Grouped, core: np.ndarray, values: np.ndarray, tolerance: float
) -> np.ndarray:
    near, labels = build_index(X, norm).reduced <= 0, np.full(len(X), -1, np.int32)
    for seed in np.flatnonzero(core):
        if labels[seed] >= 0:
            continue
        labels[seed], cluster, total = seed, [seed], values[seed]
        for member in cluster:  # which grows meanwhile
            for row in np.flatnonzero(near[member] & (labels < 0) & core[member]):
                if abs(total / len(cluster) - values[row]) <= tolerance:
                    labels[row], total = seed, total + values[row]
                    cluster.append(row)
    return labels
