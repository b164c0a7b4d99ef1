"""Deduplication: rows take turns, and one is kept unless a kept row lies within the radius.

The kept rows are the greedy maximal independent set of the graph of pairs. Where a run of rows has
few pairs, they are listed and the turns taken on the host. Otherwise its first half is resolved,
the rows near the kept ones are dropped from the second half, and the rest of that is resolved.
Kept rows are far apart, so a crowd of copies meets one of them, and its pairs are never listed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import LocalBlocks
from gpuclust.algorithms.search.nearest import SearchMetric
from gpuclust.algorithms.search.pairs import (
    PairSearch,
    block_height,
    device_capacity,
    guess_capacity,
    index_of,
    queries_of,
)
from gpuclust.backend.interface import Array
from gpuclust.jit.compiler import compiled

# With more pairs for each row, halving is faster than measuring and sorting them all.
_MOST_PAIRS_PER_ROW = 8


class Deduplication(NamedTuple):
    """The mask of the rows to keep, and for each row the kept row that stands for it, or -1."""

    keep: Array
    representative: Array


def deduplicate(
    blocks: LocalBlocks,
    others: LocalBlocks | None,
    metric: SearchMetric,
    limits: Sequence[float],
    order: np.ndarray,
) -> list[Deduplication]:
    """Let rows take their turns in this `order`, after dropping those near one of the `others`.

    There is a result for each of the falling reduced `limits`. A dropped row's representative is
    the first kept row within the limit.
    """
    results, turns = [], None
    for limit in limits:
        if turns is not None:  # a row that was alone is alone within a lesser limit too
            order = turns.not_alone(order)
        turns, left = _Turns(blocks, metric, limit), order
        if others is not None:
            others.check()
            near = turns.first_near(others, np.arange(others.n_rows), order) >= 0
            turns.representative[order[near]] = -1
            left = order[~near]
        turns.resolve(left)
        keep = turns.representative == np.arange(blocks.n_rows)
        results.append(Deduplication(keep, turns.representative))
    return results


class _Turns:
    """Each row stands for itself until it is dropped. Lists of rows are in the order of turns."""

    def __init__(self, blocks: LocalBlocks, metric: SearchMetric, limit: float) -> None:
        self._blocks, self._metric, self._limit = blocks, metric, limit
        self._search = PairSearch(blocks, blocks, metric, limit, own=True)
        self._capacity = device_capacity(blocks.backend, blocks.n_rows)
        self.representative = np.arange(blocks.n_rows, dtype=np.int64)

    def resolve(self, rows: np.ndarray) -> None:
        """Decide rows that are near no row that was kept before them."""
        while len(rows) > 1 and not self._resolve_by_pairs(rows):
            early, late = np.array_split(rows, 2)
            self.resolve(early)
            winners = self.first_near(
                self._blocks, early[self.representative[early] == early], late
            )
            self.representative[late] = np.where(winners < 0, late, winners)
            rows = late[winners < 0]

    def not_alone(self, rows: np.ndarray) -> np.ndarray:
        """Return those of the decided rows that are dropped, or near a dropped one."""
        involved = self.representative[rows] != rows
        involved[~involved] = self.first_near(self._blocks, rows[involved], rows[~involved]) >= 0
        return rows[involved]

    def first_near(self, source: LocalBlocks, among: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return for each row the first of `source`'s rows `among` within the limit, or -1."""
        blocks, metric, backend = self._blocks, self._metric, self._blocks.backend
        found, waiting, height = np.full(len(rows), -1), rows.argsort(), block_height(source)
        for start in range(0, len(among), height):
            run = among[start : start + height]
            turns = run.argsort()
            index = index_of(source, metric, indexed := run[turns])
            values = backend.asarray(turns, np.int32)
            for low, high in progress.slices("duplicates", len(waiting), block_height(blocks)):
                places = waiting[low:high]
                queries = queries_of(blocks, metric, rows[places], indexed)
                turn = backend.density.lowest_within(index, queries, self._limit, values)
                found[places] = np.append(run, -1)[backend.to_host(turn)]
            waiting = waiting[found[waiting] < 0]
        return found

    def _resolve_by_pairs(self, rows: np.ndarray) -> bool:
        """Do `resolve` from the list of the rows' pairs, unless that would be long."""
        blocks, backend, n = self._blocks, self._blocks.backend, len(rows)
        if n > block_height(blocks):
            return False
        expected = self._search.estimate(rows, rows) if n * n > guess_capacity(0, n) else 0
        if expected > min(_MOST_PAIRS_PER_ROW * n, self._capacity):
            return False
        turns, capacity = rows.argsort(), min(guess_capacity(expected, n), self._capacity)
        index = index_of(blocks, self._metric, rows[turns])
        pairs = backend.search.pairs_within(index, None, self._limit, capacity)
        if pairs is None:
            return False
        ends = turns[backend.to_host(pairs.first)], turns[backend.to_host(pairs.second)]
        earlier, later, winners = np.minimum(*ends), np.maximum(*ends), np.arange(n)
        _take_turns(earlier, later, earlier.argsort(), winners)
        self.representative[rows] = rows[winners]
        return True


@compiled
def _take_turns(
    earlier: np.ndarray, later: np.ndarray, order: np.ndarray, winners: np.ndarray
) -> None:
    """In the `order` of their earlier ends, each pair finds the fate of that end decided."""
    for pair in order:
        a, b = earlier[pair], later[pair]
        if winners[a] == a and winners[b] == b:
            winners[b] = a
