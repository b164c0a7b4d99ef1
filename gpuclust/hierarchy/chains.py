"""Ward's nearest-neighbour chain, followed as far as lists of cheapest partners reach.

A cluster's candidates are the clusters that now hold anything on its parts' lists. By reducibility
no other is cheaper than the least of those lists' last costs, so a candidate below that is proven.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface.linkage import NOBODY, Partners
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.formulas import precedes, squared_distance, ward_weight
from gpuclust.jit.union_find import find, singletons

_SLICE_TERMS = 1 << 22
_MOST_PARTS = 64
"""Larger clusters wait for the next search: finding a partner reads the list of every part."""


class _Clusters(NamedTuple):
    """By slot. `following` links a cluster's parts in a ring, and `lines` finds their lists."""

    centroids: np.ndarray
    sizes: np.ndarray
    listed: np.ndarray
    lines: np.ndarray
    bounds: np.ndarray
    parents: np.ndarray
    following: np.ndarray
    parts: np.ndarray
    chained: np.ndarray
    """Whether a cluster is on the chain, or was on one that could not go on."""
    heights: np.ndarray
    """The cost at which an empty slot's cluster was absorbed."""
    heirs: np.ndarray
    absorbed: np.ndarray
    """Those slots, in order."""


def merge_listed(
    centroids: np.ndarray, sizes: np.ndarray, slots: np.ndarray, listed: Partners
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge in place, and return each merge's lower slot, higher slot and cost, in order.

    Row r of `listed` holds the cheapest partners of the cluster in `slots[r]`.
    """
    n = len(sizes)
    lines, bounds = np.zeros(n, np.int32), np.zeros(n)
    lines[slots], bounds[slots] = np.arange(len(slots)), listed.costs[:, -1]
    known = centroids, sizes, listed.slots, lines, bounds
    sets = singletons(n), singletons(n), np.ones(n, np.int32), np.zeros(n, bool)
    clusters = _Clusters(*known, *sets, np.zeros(n), singletons(n), singletons(n))
    chain, count = np.empty(n, np.int32), 0
    step = 1 + _SLICE_TERMS // (centroids.shape[1] * listed.slots.shape[1])
    for start, stop in progress.slices("following chains", len(slots), step):
        count = _follow(clusters, slots[start:stop], chain, count)
    higher = clusters.absorbed[:count]
    return clusters.heirs[higher], higher, clusters.heights[higher]


@compiled
def _follow(clusters: _Clusters, starts: np.ndarray, chain: np.ndarray, count: int) -> int:
    for s in range(len(starts)):
        if clusters.chained[starts[s]] or clusters.sizes[starts[s]] == 0:
            continue
        top, chain[0], clusters.chained[starts[s]] = 0, starts[s], True
        while top >= 0:
            a = chain[top]
            b, cost = _proven_partner(clusters, a)
            if top > 0 and b == chain[top - 1]:
                _merge(clusters, min(a, b), max(a, b), cost, count)
                top, count = top - 2, count + 1
            elif b == NOBODY or clusters.chained[b]:
                break
            else:
                top += 1
                chain[top], clusters.chained[b] = b, True
    return count


@inlined
def _proven_partner(clusters: _Clusters, a: int) -> tuple[int, float]:
    best, least, part = NOBODY, np.inf, a
    for _ in range(clusters.parts[a] if clusters.parts[a] <= _MOST_PARTS else 0):
        listed = clusters.listed[clusters.lines[part]]
        for place in range(len(listed)):
            b = a if listed[place] == NOBODY else find(clusters.parents, listed[place])
            if b != a and b != best:
                reduced = squared_distance(clusters.centroids, a, clusters.centroids, b)
                cost = reduced * ward_weight(clusters.sizes[a], clusters.sizes[b])
                if precedes(cost, b, least, best):
                    best, least = b, cost
        part = clusters.following[part]
    return (best if least < clusters.bounds[a] else NOBODY), least


@inlined
def _merge(clusters: _Clusters, a: int, b: int, cost: float, count: int) -> None:
    sizes, centroids, following = clusters.sizes, clusters.centroids, clusters.following
    share = sizes[b] / (sizes[a] + sizes[b])
    for column in range(centroids.shape[1]):
        centroids[a, column] += share * (centroids[b, column] - centroids[a, column])
    sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0
    following[a], following[b] = following[b], following[a]
    clusters.parts[a] += clusters.parts[b]
    clusters.bounds[a] = min(clusters.bounds[a], clusters.bounds[b])
    clusters.chained[a] = False
    clusters.parents[b] = clusters.heirs[b] = a
    clusters.heights[b], clusters.absorbed[count] = cost, b
