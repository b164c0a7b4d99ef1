"""DBSCAN's core points, components and border rule, by the `reducers` through any traversal."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust.backend.cpu.arrays import rows_per_slice
from gpuclust.backend.cpu.density.reducers import CountAndLink, Link, Lowest, replay_listed
from gpuclust.backend.cpu.search.counting import start_weigh
from gpuclust.backend.cpu.search.traversal import ABSENT, DONE, Reducer, Traversal, by_row
from gpuclust.backend.host_memory import scratch_bytes
from gpuclust.jit.threads import run_slices
from gpuclust.jit.union_find import lowest_in_set, singletons

MAX_LISTED = 1024
"""The most neighbours that a point keeps in order to save a second search."""


class CpuNeighborhoods:
    """See `gpuclust.backend.interface.density.Neighborhoods`."""

    def __init__(self, index: Traversal, limit: float) -> None:
        self._traversal, self._limit = index, float(limit)
        self._counted: CountAndLink | None = None

    def core_points(self, weights: np.ndarray | None, enough: int) -> np.ndarray:
        traversal, n = self._traversal, len(self._traversal.order)
        enough = max(-(2**62), min(int(enough), 2**62))
        radii = np.full(n, self._limit)
        if weights is None and traversal.mirrors and _can_list(n, enough - 1):
            counts, listed = np.zeros(n, np.int32), np.empty((n, enough - 1), np.int32)
            counted = CountAndLink(radii, self._limit, singletons(n), counts, listed)
            traversal.search("neighbours", counted)
            self._counted = counted
            return by_row(traversal, counts >= enough)
        decisive = enough
        if weights is not None:
            # A sum is final only when all negative weights together could not undo it.
            decisive = min(enough - int(weights[weights < 0].sum()), 2**62)
        weighed = start_weigh(traversal, n, self._limit, weights, decisive)
        traversal.search("neighbours", weighed)
        return by_row(traversal, weighed.totals >= enough)

    def components(self, members: np.ndarray) -> np.ndarray:
        traversal, counted = self._traversal, self._counted
        members = members[traversal.order]
        search: Callable[[str, Reducer], None]
        if counted and np.array_equal(members, counted.counts > counted.listed.shape[1]):
            search, parents = partial(_replay, counted), counted.parents
        else:
            search, parents = traversal.search, singletons(len(members))
        firsts = traversal.node_minima(np.where(members, singletons(len(members)), ABSENT))
        radii = np.where(members, self._limit, DONE)
        search("clusters", Link(radii, self._limit, parents, firsts, firsts.copy()))
        labels = np.where(members, lowest_in_set(parents, traversal.order), -1)
        # DBSCAN's border rule: any other point takes the lowest label in its neighbourhood.
        borders = _start_lowest(traversal, ~members, self._limit, labels)
        search("borders", borders)
        return by_row(traversal, np.where(members, labels, borders.lowest.view(np.int32)))


neighborhoods = CpuNeighborhoods


def weigh_within(
    index: Traversal, queries: np.ndarray, limit: float, weights: np.ndarray | None, cap: int
) -> np.ndarray:
    """See `DensityPrimitives.weigh_within`."""
    reducer = start_weigh(index, len(queries), float(limit), weights, int(cap))
    index.search("neighbours", reducer, queries)
    return np.minimum(reducer.totals, cap)


def lowest_within(
    index: Traversal, queries: np.ndarray, limit: float, values: np.ndarray
) -> np.ndarray:
    """See `DensityPrimitives.lowest_within`."""
    reducer = _start_lowest(index, np.ones(len(queries), bool), float(limit), values[index.order])
    index.search("labels", reducer, queries)
    return reducer.lowest.view(np.int32)


def number_components(roots: np.ndarray) -> np.ndarray:
    """See `DensityPrimitives.number_components`."""
    own = np.flatnonzero(roots == np.arange(len(roots), dtype=np.int32))
    numbers = np.full(len(roots) + 1, -1)  # the extra entry is where the root -1 lands
    numbers[own] = np.arange(len(own))
    return numbers[roots]


def _start_lowest(
    traversal: Traversal, wanted: np.ndarray, limit: float, values: np.ndarray
) -> Lowest:
    values = np.maximum(values, -1).astype(np.uint32)
    lowest = np.full(len(wanted), -1, np.int32).view(np.uint32)
    radii = np.where(wanted, limit, DONE)
    return Lowest(radii, limit, values, traversal.node_minima(values), lowest)


def _can_list(n: int, room: int) -> bool:
    return 0 <= room < min(n, MAX_LISTED) and 4 * n * room <= scratch_bytes()


def _replay(counted: CountAndLink, stage: str, reducer: Reducer) -> None:
    replay = partial(replay_listed, counted, reducer)
    run_slices(stage, len(counted.listed), rows_per_slice(counted.listed), replay)
