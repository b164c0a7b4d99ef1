"""All pairs within a radius, in ascending order.

A sample tells how many to expect, and one pass lists them. If they turn out not to fit the device,
each query's pairs are counted, and listed for as many queries at a time as do fit.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.blocks import Block, InMemory, LocalBlocks
from gpuclust.algorithms.search.nearest import SearchMetric
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Pairs

RESULT_BYTES = 40
"""For each pair on the host: the result, and the pieces from which it is put together."""

# For each pair on the device: its lists, their copies in order, and the keys of the sort.
_SCRATCH_BYTES = 64
# A sort of this many takes under a second on the host, where Ctrl-C has to wait for it.
_SORTED_AT_ONCE = 1 << 23
# Counting starts with so many distances, and goes on in steps that double.
_FIRST_COUNTED = 1 << 26
_UNCAPPED = 2**62


class PairList(NamedTuple):
    """Pairs of rows in ascending order of `(i, j)`, and their distances."""

    i: Array
    j: Array
    distance: Array


class TooManyPairsError(Exception):
    """About `count` pairs exceed the room for the result, which smaller blocks would not mend."""

    def __init__(self, count: int) -> None:
        self.count = count


class _OverflowError(Exception):
    """The pairs exceed the capacity that was guessed for them."""


def points_of(blocks: LocalBlocks, rows: np.ndarray) -> Array:
    """Return the points of ascending rows on the back end, at most as many as a block has."""
    if not isinstance(blocks, InMemory):
        return blocks.points_at(rows)
    if len(rows) == blocks.n_rows:
        return blocks.points
    return blocks.points[blocks.backend.asarray(rows)]


def index_of(blocks: LocalBlocks, metric: SearchMetric, rows: np.ndarray) -> Index:
    """Index the points of ascending rows. `queries_of` makes queries for it."""
    return metric.index(blocks.backend, queries_of(blocks, metric, rows, rows))


def queries_of(
    blocks: LocalBlocks, metric: SearchMetric, rows: np.ndarray, indexed: np.ndarray
) -> Array:
    """Return the points of ascending rows as queries for the `indexed` rows."""
    return metric.against(points_of(blocks, rows), blocks.backend.asarray(indexed))


def block_height(blocks: LocalBlocks) -> int:
    """Return how many rows `points_of` may take. Streamed ones come in float64."""
    height = int(np.diff(blocks.bounds).max())
    return height if isinstance(blocks, InMemory) else max(height // 2, 1)


def device_capacity(backend: Backend, n_rows: int) -> int:
    """Return the most pairs to hold on the device at once."""
    return min(backend.scratch_bytes() // _SCRATCH_BYTES, max(_SORTED_AT_ONCE, 16 * n_rows))


def guess_capacity(expected: float, n_rows: int) -> int:
    """Return room for an estimate's pairs, and for the rare ones that its sample would miss."""
    return int(2 * expected) + 4 * n_rows + 4096


@dataclass
class PairSearch:
    """The pairs of a query and a point within the reduced `limit`. Results are host arrays.

    With `own`, queries and points are the same rows, and a pair is listed once, with i < j.
    `InMemory` points keep their index in `cache["index"]`.
    """

    points: LocalBlocks
    queries: LocalBlocks
    metric: SearchMetric
    limit: float
    own: bool = False

    def __post_init__(self) -> None:
        self.points.check()  # bad rows should not wait for their turn in a long search
        self.queries.check()

    def all_pairs(self, most: int) -> PairList:
        """Return every pair, or raise `TooManyPairsError` if there are more than `most`."""
        found = self.in_one_pass(most)
        return self.of_queries(0, self.counts(most)) if found is None else found

    def in_one_pass(self, most: int) -> PairList | None:
        """Return every pair, unless they exceed `most` or the capacity of the device."""
        n, m = self.queries.n_rows, self.points.n_rows
        capacity = min(device_capacity(self.points.backend, n + m), most, n * m)
        if n * m > guess_capacity(0, n + m):
            expected = self.estimate(np.arange(n), np.arange(m))
            if expected > min(capacity * len(self.queries), most):
                return None
            capacity = min(capacity, guess_capacity(expected, n + m))
        pieces: list[Pairs] = []

        def list_block(asked: Block) -> None:
            room = most - sum(len(piece.first) for piece in pieces)
            pieces.append(self._list(asked, min(capacity, room)))

        try:
            self._each_block(0, n, list_block)
        except _OverflowError:
            return None
        return self._joined(pieces)

    def estimate(self, queries: np.ndarray, points: np.ndarray) -> float:
        """Estimate the pairs of these rows from random samples, in linear time."""
        backend, rng = self.points.backend, np.random.default_rng(0)

        def sample(blocks: LocalBlocks, rows: np.ndarray) -> np.ndarray:
            size = min(3 * math.isqrt(len(rows)), len(rows), block_height(blocks))
            return np.sort(rng.choice(rows, size, replace=False))

        asked, among = sample(self.queries, queries), sample(self.points, points)
        index = index_of(self.points, self.metric, among)
        sampled = queries_of(self.queries, self.metric, asked, among)
        counts = backend.density.weigh_within(index, sampled, self.limit, None, _UNCAPPED)
        share = backend.to_host(counts).sum() / len(asked) / len(among)
        return float(share * len(queries) * len(points) / (1 + self.own))

    def counts(self, most: float = math.inf) -> np.ndarray:
        """Count the points within the limit of each query, with `own` on both of its sides.

        `TooManyPairsError` is raised as soon as more than `most` pairs are certain.
        """
        n, m = self.queries.n_rows, self.points.n_rows
        counts = np.zeros(n, np.int64)

        def count(backend: Backend, among: Block, asked: Block) -> None:
            index = self._index(among)
            found = backend.density.weigh_within(index, asked.points, self.limit, None, _UNCAPPED)
            counts[asked.span] += backend.to_host(found)

        start = 0
        while start < n:
            stop = min(2 * start + _FIRST_COUNTED // m + 1, n)
            self._each_block(start, stop, lambda asked: self.points.map(count, asked))
            certain = int(counts.sum() - stop) // 2 if self.own else int(counts.sum())
            if certain > most:
                expected = self.estimate(np.arange(n), np.arange(m)) if stop < n else 0
                raise TooManyPairsError(max(certain, round(expected)))
            start = stop
        return counts

    def of_queries(self, start: int, counts: np.ndarray) -> PairList:
        """Return the pairs of the queries from `start` on that have these `counts`."""
        capacity = device_capacity(self.points.backend, len(counts))
        pieces: list[Pairs] = []

        def list_block(asked: Block) -> None:
            own = counts[asked.start - start :][: len(asked.points)]
            for run in runs_within(own, capacity):
                pieces.append(self._list(_part(asked, run), int(own[run].sum())))

        self._each_block(start, start + len(counts), list_block)
        return self._joined(pieces)

    def _each_block(self, start: int, stop: int, function: Callable[[Block], object]) -> None:
        """Call a function on the queries from `start` to `stop`, a block at a time."""

        def call(backend: Backend, block: Block) -> None:
            if start < block.span.stop and block.start < stop:
                function(_part(block, slice(max(start - block.start, 0), stop - block.start)))

        self.queries.map(call, stage="pairs")

    def _index(self, among: Block) -> Index:
        return among.kept("index", lambda: self.metric.index(self.points.backend, among.points))

    def _list(self, asked: Block, capacity: int) -> Pairs:
        """Return the pairs of some queries on the host, in ascending order."""
        backend, xp = self.points.backend, self.points.backend.xp
        pieces: list[Pairs] = []

        def search(backend: Backend, among: Block) -> None:
            if self.own and among.span.stop <= asked.start:
                return
            queries = None if self.own and among.span == asked.span else asked.points
            room = capacity - sum(len(piece.first) for piece in pieces)
            found = backend.search.pairs_within(self._index(among), queries, self.limit, room)
            if found is None:
                raise _OverflowError
            first, second = found.first + asked.start, found.second + among.start
            wanted = first < second if self.own and queries is not None else slice(None)
            # A copy lets go of the unused capacity.
            pieces.append(Pairs(first[wanted], second[wanted], found.reduced[wanted].copy()))

        self.points.map(search)
        found = Pairs(*map(xp.concatenate, zip(*pieces, strict=True)))
        pieces.clear()
        order = (found.first.astype(np.int64) * self.points.n_rows + found.second).argsort()
        return Pairs(*(backend.to_host(each[order]) for each in found))

    def _joined(self, pieces: list[Pairs]) -> PairList:
        first, second, reduced = zip(*pieces, strict=True)
        distances = self.metric.host_distances(np.concatenate(reduced))
        i, j = (np.concatenate(ends, dtype=np.int64) for ends in (first, second))
        return PairList(i, j, distances)


def runs_within(counts: np.ndarray, capacity: int) -> Iterator[slice]:
    """Cut rows into runs whose counts add up to at most `capacity`, or that have just one row."""
    totals, start = np.cumsum(counts), 0
    while start < len(counts):
        reach = totals[start] - counts[start] + capacity
        stop = max(int(totals.searchsorted(reach, "right")), start + 1)
        yield slice(start, stop)
        start = stop


def _part(block: Block, rows: slice) -> Block:
    return Block(block.start + rows.start, block.points[rows], None, {})
