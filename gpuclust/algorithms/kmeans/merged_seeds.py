"""Reduces weighted points to fewer centres, by Ward's (1963) cost along a neighbour graph.

As a start for k-means this is the pairwise nearest neighbour method (Equitz 1989). A round joins
a share of the groups that are still too many, so the rounds are few whatever the points.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backend.interface import Backend

_NEIGHBORS = 8
"""With itself. The graph's components have at least this many points, so enough can be joined."""
_LEAST_MUTUAL = 1 / 8
_EDGES_AT_ONCE = 1024


def merged_seeds(
    backend: Backend, points: np.ndarray, weights: np.ndarray, n_clusters: int
) -> np.ndarray:
    """Return the means of `n_clusters` groups of up to `_NEIGHBORS` times as many points.

    All arrays are float64 and on the host, and weights are positive.
    """
    n, means, weights = len(points), points.copy(), weights.copy()
    index = backend.search.build_index(backend.asarray(points), 2.0)
    near = backend.to_host(backend.search.nearest(index, None, min(_NEIGHBORS, n)).rows)
    del index
    ends = np.stack([np.repeat(np.arange(n), near.shape[1]), near.ravel()])
    reduced, remains, has_moved = np.empty(near.size), np.ones(n, bool), np.ones(n, bool)
    while (excess := int(remains.sum()) - n_clusters) > 0:
        ends, reduced = _distinct(ends, reduced, n)
        stale = np.flatnonzero(has_moved[ends].any(axis=0))
        reduced[stale] = _lengths(backend, means, ends[:, stale])
        a, b = weights[ends]
        joined = ends[:, _chosen(ends, a / (a + b) * b * reduced, n, -(-excess // 2))]
        owners, has_moved = _join(means, weights, joined)
        ends, remains = owners[ends], remains & (owners == np.arange(n))
    return means[remains]


def _distinct(ends: np.ndarray, reduced: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep one edge for each pair of different groups."""
    first = np.unique(ends.min(axis=0) * n + ends.max(axis=0), return_index=True)[1]
    kept = first[ends[0, first] != ends[1, first]]
    return ends[:, kept], reduced[kept]


def _lengths(backend: Backend, means: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the reduced distance between the ends of each edge."""
    points, (a, b) = backend.asarray(means), backend.asarray(ends, np.int32)
    lengths, step = backend.xp.empty(len(a)), max(_EDGES_AT_ONCE, len(means) // 2)
    for start in range(0, len(a), step):
        part = slice(start, start + step)
        lengths[part] = backend.kmeans.own_distances(points[a[part]], points, b[part])
    return backend.to_host(lengths)


def _chosen(ends: np.ndarray, costs: np.ndarray, n: int, most: int) -> np.ndarray:
    """Return edges to join, from the `most` cheapest of those that are some group's cheapest.

    A join changes the costs at both ends, so only an edge that both prefer is safe. Where hardly
    any is, as around a hub, all are taken, which keeps the rounds few. They form no cycle.
    """
    order, best = np.argsort(costs, kind="stable"), np.full(n, len(costs))
    for end in ends:
        np.minimum.at(best, end[order], np.arange(len(order)))
    ranks, votes = (each[:most] for each in np.unique(best[best < len(order)], return_counts=True))
    mutual = ranks[votes == 2]
    return order[mutual if _LEAST_MUTUAL * len(ranks) <= len(mutual) else ranks]


def _join(means: np.ndarray, weights: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Merge linked groups into their lowest. Return each one's owner, and the mask of the grown."""
    n = len(means)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n, n))
    labels = connected_components(graph, directed=False)[1]
    owners = np.unique(labels, return_index=True)[1][labels]
    others = np.flatnonzero(owners != np.arange(n))
    np.add.at(weights, owners[others], weights[others])
    shares = weights[others] / weights[owners[others]]
    steps = (means[others] - means[owners[others]]) * shares[:, None]
    np.add.at(means, owners[others], steps)
    return owners, np.bincount(owners, minlength=n) > 1
