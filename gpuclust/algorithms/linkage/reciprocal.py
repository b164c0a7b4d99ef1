"""Agglomeration without a matrix: each round merges all reciprocal nearest neighbours.

That is right for a reducible linkage (Bruynooghe 1977), where no merge brings a cluster nearer than
the nearer of its parts was. So only clusters whose partner has merged need to search again.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.linkage import NOBODY, Dissimilarities, Partners
from gpuclust.backend.interface.spanning_tree import TreeEdges
from gpuclust.hierarchy.chains import merge_listed

_LISTED = 12
_FEWEST_IN_CLASS = 1024
_BLOCK_PAIRS = 1 << 25


class Search(Protocol):
    """Clusters in slots. A cluster's slot is its lowest row, and an empty slot has the size 0."""

    sizes: Array

    def nearest(self, queries: Array, slots: Array) -> Partners:
        """Return each query's nearest partner among the occupied `slots`. Both are ascending."""

    def absorb(self, lower: Array, higher: Array) -> None:
        """Merge these pairs, whose sizes are still the old ones."""


def merge_reciprocal(backend: Backend, search: Search, keep: int, thin: float) -> list[TreeEdges]:
    """Merge until at most `keep` clusters are left, or a round merges less than a `thin` share."""
    xp, sizes, pieces = backend.xp, search.sizes, []
    n = len(sizes)
    partners, costs = xp.zeros(n, np.int32), xp.zeros(n)
    stale = slots = xp.flatnonzero(sizes).astype(np.int32)
    while len(slots) > keep:
        progress.report("merging clusters", n - len(slots), n - 1)
        if len(stale):
            with progress.reporting(None):
                found = search.nearest(stale, slots)
            partners[stale], costs[stale] = found.slots[:, 0], found.costs[:, 0]
        chosen = partners[slots]
        ends = slots[(partners[chosen] == slots) & (slots < chosen)]
        lower, higher = ends, partners[ends]
        if len(ends) == 0:  # rounding has closed a circle of equally near partners
            ends = slots[costs[slots].argmin().reshape(1)]
            lower, higher = xp.minimum(ends, partners[ends]), xp.maximum(ends, partners[ends])
        pieces.append(TreeEdges(lower, higher, costs[ends]))
        search.absorb(lower, higher)
        sizes[lower], sizes[higher] = sizes[lower] + sizes[higher], 0.0
        if len(ends) < thin * len(slots):
            break
        changed = xp.zeros(n, np.bool_)
        changed[lower] = changed[higher] = True
        slots = slots[sizes[slots] > 0]
        stale = slots[changed[slots] | changed[partners[slots]]]
    return pieces


class CentroidSearch:
    """A `Search` for Ward's linkage, which changes `centroids` in place."""

    def __init__(self, backend: Backend, centroids: Array, sizes: Array) -> None:
        self._backend, self._centroids, self.sizes = backend, centroids, sizes

    def nearest(self, queries: Array, slots: Array, k: int = 1) -> Partners:
        backend, shape = self._backend, (len(queries), k)
        found = Partners(backend.xp.full(shape, NOBODY, np.int32), backend.xp.full(shape, np.inf))
        asking, sizes = self._centroids.take(queries, axis=0), self.sizes[slots]
        for low, high in self._size_classes(sizes):
            members = slots[(sizes >= low) & (sizes < high)]
            index = backend.search.build_index(self._centroids.take(members, axis=0), 2.0)
            backend.linkage.ward_partners(index, asking, queries, members, self.sizes, found)
        return found

    def _size_classes(self, sizes: Array) -> list[tuple[float, float]]:
        """Return ranges of size, the most populous first, since that one bounds the others best.

        A cost bounds a distance only through the smallest size searched, and in many dimensions
        a loose bound lets every point through. Hence an index for each range.
        """
        backend = self._backend
        edges = np.unique(np.floor(1.45 ** np.arange(60)))
        before = backend.xp.searchsorted(backend.xp.sort(sizes), backend.asarray(edges))
        classes, low, start = [], 1.0, 0
        for high, stop in zip(edges.tolist(), backend.to_host(before).tolist(), strict=True):
            if stop - start >= _FEWEST_IN_CLASS or start < stop == len(sizes):
                classes.append((start - stop, low, high))
                start = stop
            if start == stop:
                low = high
        return [(low, high) for _, low, high in sorted(classes)]

    def absorb(self, lower: Array, higher: Array) -> None:
        share = self.sizes[higher] / (self.sizes[lower] + self.sizes[higher])
        kept = self._centroids.take(lower, axis=0)
        gone = self._centroids.take(higher, axis=0)
        self._centroids[lower] = kept + share[:, None] * (gone - kept)

    def merge_listed(self) -> TreeEdges:
        """List several partners of each cluster, then follow nearest-neighbour chains on the host.

        On a chain or a lattice few clusters are each other's nearest, but every merge frees the
        next pair, whose partners are already on the lists.
        """
        backend = self._backend
        slots = backend.xp.flatnonzero(self.sizes).astype(np.int32)
        listed = Partners(*map(backend.to_host, self.nearest(slots, slots, _LISTED)))
        centroids, sizes = backend.to_host(self._centroids), backend.to_host(self.sizes)
        edges = merge_listed(centroids, sizes, backend.to_host(slots), listed)
        self._centroids[...], self.sizes[...] = backend.asarray(centroids), backend.asarray(sizes)
        return TreeEdges(*map(backend.asarray, edges))


class MemberSearch:
    """A `Search` for average, or if `greatest` complete, linkage. `owners` are the rows' slots."""

    def __init__(
        self, backend: Backend, points: Dissimilarities, owners: Array, sizes: Array, greatest: bool
    ) -> None:
        self._backend, self._points, self._owners = backend, points, owners
        self.sizes, self._greatest = sizes, greatest

    def nearest(self, queries: Array, slots: Array) -> Partners:
        xp, shape = self._backend.xp, (len(queries), 1)
        found = Partners(xp.empty(shape, np.int32), xp.empty(shape, np.float64))
        own = xp.searchsorted(slots, queries)
        for done, costs in self._costs(queries, slots):
            rows = xp.arange(len(costs))
            costs[rows, own[done]] = np.inf
            best = costs.argmin(axis=1)
            found.slots[done, 0], found.costs[done, 0] = slots[best], costs[rows, best]
        return found

    def absorb(self, lower: Array, higher: Array) -> None:
        heirs = self._backend.xp.arange(len(self.sizes), dtype=np.int32)
        heirs[higher] = lower
        self._owners = heirs[self._owners]

    def matrix(self, slots: Array) -> Array:
        """Return the costs among the occupied `slots`, symmetric to the last bit."""
        xp = self._backend.xp
        matrix = xp.empty((len(slots), len(slots)), np.float64)
        for done, costs in self._costs(slots, slots):
            costs[:, : done.start] = matrix[: done.start, done].T
            costs[:, done] = xp.minimum(costs[:, done], costs[:, done].T)
            matrix[done] = costs
        return matrix

    def _costs(self, queries: Array, slots: Array) -> Iterator[tuple[slice, Array]]:
        """Yield slices of the queries with their costs to all `slots`."""
        backend, xp, n = self._backend, self._backend.xp, len(self.sizes)
        order = self._owners.argsort(kind="stable")
        points, asked = self._points.take(order), xp.zeros(n, np.bool_)
        asked[queries] = True
        positions = xp.flatnonzero(asked[self._owners[order]]).astype(np.int32)
        columns = backend.asarray(self._starts(slots), np.int32)
        bounds, sizes = self._starts(queries), self.sizes[slots]
        step = max(min(_BLOCK_PAIRS, backend.scratch_bytes() // 32) // n, 1)
        block, carried = xp.empty((min(step, len(positions)), n), np.float64), 0.0
        for start, stop in progress.slices("distances", len(positions), step):
            first, done = bounds.searchsorted([start, stop], side="right") - 1
            rows = np.unique(bounds[first : done + 2].clip(start, stop)) - start
            distances = block[: stop - start]
            backend.linkage.distance_rows(points, positions[start:stop], distances)
            starts = backend.asarray(rows, np.int32)
            folded = backend.linkage.reduce_segments(distances, starts, 0, self._greatest)
            folded = backend.linkage.reduce_segments(folded, columns, 1, self._greatest)
            # A cluster can straddle blocks.
            folded[0] = (xp.maximum if self._greatest else xp.add)(folded[0], carried)
            carried = folded[-1] if bounds[done] < stop else 0.0
            if first < done:
                costs, whole = folded[: done - first], slice(int(first), int(done))
                if not self._greatest:
                    costs /= self.sizes[queries[whole]][:, None] * sizes
                yield whole, costs

    def _starts(self, slots: Array) -> np.ndarray:
        return np.append(0, self._backend.to_host(self.sizes[slots]).cumsum()).astype(np.int64)
