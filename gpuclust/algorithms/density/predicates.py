"""Neighbourhoods under any predicate on pairs of rows, which is evaluated tile by tile."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend

Near: TypeAlias = Callable[[Array, Array], Array]
"""Takes two arrays of row numbers, and returns a new mask of the pairs that are neighbours."""


class TiledNeighborhoods:
    """An `interface.Neighborhoods` of `n` points under a symmetric relation.

    No tile has more than `side` rows or columns, and only those on or above the diagonal are asked.
    """

    def __init__(self, backend: Backend, n: int, near: Near, side: int) -> None:
        self._backend, self._n, self._near, self._side = backend, n, near, side

    def core_points(self, weights: Array | None, enough: int) -> Array:
        xp = self._backend.xp
        totals = xp.ones(self._n, np.int64) if weights is None else weights.copy()
        for a, b, near in self._pairs("counting neighbours", xp.arange(self._n)):
            totals[a] += (near if weights is None else near * weights[b]).sum(axis=1)
            totals[b] += (near if weights is None else near * weights[a, None]).sum(axis=0)
        return totals >= min(enough, 2**62)

    def components(self, members: Array) -> Array:
        xp, n = self._backend.xp, self._n
        inside, outside = xp.flatnonzero(members), xp.flatnonzero(~members)
        roots = xp.where(members, self._components(inside), n).astype(np.int32)
        for start, stop in progress.slices("labelling", len(outside), self._side):
            rows = outside[start:stop]
            for first in range(0, len(inside), self._side):
                others = inside[first : first + self._side]
                lowest = xp.where(self._near(rows, others), roots[others], n).min(axis=1)
                roots[rows] = xp.minimum(roots[rows], lowest)
        return xp.where(roots < n, roots, -1).astype(np.int32)

    def _components(self, rows: Array) -> Array:
        """Return each point's lowest row in its component among `rows`."""
        xp, n = self._backend.xp, self._n
        own = roots = xp.arange(n, dtype=np.int32)
        join = partial(self._backend.spanning_tree.connected_components, n)
        firsts, seconds, waiting = [own], [roots], 0
        for a, b, near in self._pairs("linking", rows):
            left, right = roots[rows[a]], roots[rows[b]]
            i, j = xp.nonzero(near & (left[:, None] != right))
            firsts.append(left[i])
            seconds.append(right[j])
            waiting += len(i)
            if waiting > n:  # a join passes over all points, so it waits for as many edges
                roots = join(xp.concatenate(firsts), xp.concatenate(seconds))
                firsts, seconds, waiting = [own], [roots], 0
        return join(xp.concatenate(firsts), xp.concatenate(seconds))

    def _pairs(self, stage: str, rows: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Yield two slices of `rows` and the mask of their neighbours, with each pair once."""
        spans = [slice(start, start + self._side) for start in range(0, len(rows), self._side)]
        done, total = 0, len(spans) * (len(spans) + 1) // 2
        for number, a in enumerate(spans):
            for b in spans[number:]:
                near = self._near(rows[a], rows[b])
                yield a, b, near & (rows[a, None] < rows[b]) if a == b else near
                done += 1
                progress.report(stage, done, total)
