"""The reducer that lists the pairs within one radius."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.search.traversal import DONE, Node, Traversal
from gpuclust.backend.interface.search import Pairs
from gpuclust.jit.atomics import fetch_add


class _FullError(Exception):
    """Ends a search of tiles whose pairs have overflowed their lists."""


class ListPairs(NamedTuple):
    """Writes pairs to slots that threads take from `claimed`, which may pass the last slot.

    With `own` the queries are the points, and each pair is left to its earlier position.
    """

    radii: np.ndarray
    sure: float
    own: bool
    order: np.ndarray
    claimed: np.ndarray
    first: np.ndarray
    second: np.ndarray
    reduced: np.ndarray

    def visit(self, i: int, j: int, reduced: float) -> None:
        if self.own and j <= i:
            return
        slot = fetch_add(self.claimed, 0, 1)
        if slot >= len(self.first):
            self.radii[i] = DONE
            return
        a, b = np.int64(i), np.int64(self.order[j])
        if self.own:
            a, b = min(self.order[i], b), max(self.order[i], b)
        self.first[slot], self.second[slot], self.reduced[slot] = a, b, reduced

    def settles_node(self, i: int, node: Node) -> bool:
        return self.own and node.stop <= i + 1

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        if self.claimed[0] > len(self.first):
            raise _FullError
        return False


def pairs_within(
    index: Traversal, queries: np.ndarray | None, limit: float, capacity: int
) -> Pairs | None:
    """See `SearchPrimitives.pairs_within`."""
    radii = np.full(len(index.order if queries is None else queries), float(limit))
    lists = Pairs(np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity))
    claimed = np.zeros(1, np.int64)
    reducer = ListPairs(radii, -np.inf, queries is None, index.order, claimed, *lists)
    with suppress(_FullError):
        index.search("pairs", reducer, queries)
    return Pairs(*(each[: claimed[0]] for each in lists)) if claimed[0] <= capacity else None
