"""DBSCAN at many settings from one neighbour search.

For one `min_samples`, the tree of mutual reachability, cut at <=, gives the core clusters at every
eps. A point that is not core has fewer than `min_samples` points within eps, so its list of nearest
neighbours holds every core point that it could border on.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.density.core_distances import MOST_KEPT, neighbor_room
from gpuclust.algorithms.spanning_tree import LISTED, spanning_tree
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Neighbors
from gpuclust.backend.interface.spanning_tree import TreeEdges


class DensitySweep:
    """The `points` of `index` under each of some `min_samples`, none above their number.

    Lists of neighbours that exceed the budget are cut short. `labels` then searches once more, in
    batches, for the points that need the rest.
    """

    def __init__(
        self, backend: Backend, index: Index, points: Array, min_samples: Sequence[int]
    ) -> None:
        xp, n = backend.xp, len(points)
        self._backend, self._index, self._points = backend, index, points
        self._k = k = min(n, max(*min_samples, LISTED))
        self._room = neighbor_room(backend)
        self.core: dict[int, Array] = {count: xp.empty(n) for count in min_samples}
        """The reduced core distances, by `min_samples`."""
        if k <= MOST_KEPT or n * k <= self._room:
            self._lists = backend.search.nearest(index, None, k)
            self._read_core(slice(None), self._lists)
        else:
            self._lists = Neighbors(xp.empty((n, MOST_KEPT), np.int32), xp.empty((n, MOST_KEPT)))
            for rows, found in self._searches(xp.arange(n)):
                self._read_core(rows, found)
                for kept, column in zip(self._lists, found, strict=True):
                    kept[rows] = column[:, :MOST_KEPT]
        self.trees: dict[int, TreeEdges] = {
            count: spanning_tree(backend, index, n, core, self._lists)
            for count, core in self.core.items()
        }

    def labels(self, settings: Sequence[tuple[float, int]]) -> list[Array]:
        """Return DBSCAN's int64 labels for each (limit on the reduced distance, `min_samples`)."""
        xp, n = self._backend.xp, len(self._points)
        roots, unfinished = [], xp.zeros(n, np.bool_)
        for done, (limit, count) in enumerate(settings, 1):
            own = self._core_roots(limit, count)
            roots.append(own)
            rows = xp.flatnonzero(own == n)
            lists = (column[:, :count].take(rows, axis=0) for column in self._lists)
            self._attach(own, limit, count, rows, Neighbors(*lists))
            unfinished[rows] |= self._lists.reduced[:, -1][rows] <= limit
            progress.report("cutting trees", done, len(settings))
        for rows, found in self._searches(xp.flatnonzero(unfinished)):
            for own, (limit, count) in zip(roots, settings, strict=True):
                self._attach(own, limit, count, rows, found)
        return [
            self._backend.density.number_components(xp.where(own < n, own, -1)) for own in roots
        ]

    def _read_core(self, rows: slice | Array, found: Neighbors) -> None:
        for count, core in self.core.items():
            core[rows] = found.reduced[:, count - 1]

    def _searches(self, rows: Array) -> Iterator[tuple[Array, Neighbors]]:
        step = max(1, self._room // self._k)
        for start, stop in progress.slices("lists of neighbours", len(rows), step):
            queries = self._points.take(rows[start:stop], axis=0)
            yield rows[start:stop], self._backend.search.nearest(self._index, queries, self._k)

    def _core_roots(self, limit: float, count: int) -> Array:
        """Return the lowest row of each core point's cluster, and n for the other points."""
        n, tree = len(self._points), self.trees[count]
        joined = int((tree.reduced <= limit).sum())
        roots = self._backend.spanning_tree.connected_components(
            n, tree.first[:joined], tree.second[:joined]
        )
        return self._backend.xp.where(self.core[count] <= limit, roots, n)

    def _attach(
        self, roots: Array, limit: float, count: int, rows: Array, lists: Neighbors
    ) -> None:
        """Give those of `rows` that are not core the lowest root among listed core neighbours."""
        xp, core = self._backend.xp, self.core[count]
        if len(rows):
            reached = (lists.reduced <= limit) & (core[lists.rows] <= limit)
            lowest = xp.where(reached, roots[lists.rows], len(roots)).min(axis=1)
            roots[rows] = xp.where(core[rows] <= limit, roots[rows], lowest)
