"""Distances of sparse rows: estimated by an inverted index, and merged where that cannot decide.

`gpuclust.backend.sparse.loops` defines the estimate.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend import budget
from gpuclust.backend.cpu.density.ordering import order_row_by_row
from gpuclust.backend.cpu.distances.exact import add_term, pair_cost
from gpuclust.backend.cpu.search.tiles import Tiles, TileScan, offer
from gpuclust.backend.cpu.search.traversal import DONE, Reducer, Screening
from gpuclust.backend.cpu.sparse.passes import Csr, as_csr, entries, powers
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.sparse.loops import NEAR, UNDERFLOW, Inverted
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.masks import MASK_LANES, pop_lane, within_radii
from gpuclust.jit.threads import run_slices, slice_size

CHUNK = 4096
"""Points whose overlaps with one query are summed together: they stay in the first-level cache."""

# A block of distances and its transpose, which stay in the last-level cache.
_BLOCK_BYTES, _BYTES_PER_PAIR = 1 << 25, 16
_NO_LABELS = read_only(np.empty(0, np.int32))
_NO_CAPS = read_only(np.empty(0))


class Sides(NamedTuple):
    """Queries and points. With `own` they are the same rows."""

    queries: Csr
    query_powers: np.ndarray
    points: Csr
    point_powers: np.ndarray
    postings: Csr
    p: float
    error: float
    empty_distance: float
    """The reduced distance of a zero row if the points are angular, else 0."""
    own: bool


def _sides(inverted: Inverted, queries: SparseRows | None, searching: bool) -> Sides:
    return Sides(p=float(inverted.p), **inverted.sides(queries, searching, powers, as_csr))


def _cost_of_pair(inverted: Inverted) -> int:
    """Estimate the work of a pair, allowing for a merge of one in eight."""
    X = inverted.points
    shared = np.square(np.diff(inverted.postings.bounds) / len(X)).sum()
    merged = X.size / len(X) * (1 if inverted.p == math.inf else 1 / 8)
    return pair_cost(math.ceil(8 * (shared + merged)), inverted.p)


class SparseProduct(Tiles, Screening):
    """Searches through the inverted index."""

    name = "inverted"

    def __init__(self, inverted: Inverted) -> None:
        super().__init__(len(inverted.points), _cost_of_pair(inverted), CHUNK)
        self._inverted = inverted
        # A merge takes some steps for each entry of two rows, and angular rows hardly need one.
        X = inverted.points
        self.columns = 0 if X.angular or inverted.p == math.inf else 8 * X.size // len(X)

    def _scanner(
        self, queries: Array | None, labels: np.ndarray = _NO_LABELS, bounds_only: bool = False
    ) -> TileScan:
        sides = _sides(self._inverted, queries, searching=True)

        def scan(reducer: Reducer, rows: np.ndarray, columns: slice, mirror: bool) -> None:
            overlaps, lows = np.empty((2, columns.stop - columns.start))
            _scan(sides, reducer, rows, columns.start, mirror, labels, bounds_only, overlaps, lows)

        return scan

    def search_apart(self, stage: str, reducer: Reducer, labels: np.ndarray) -> None:
        self._search(stage, reducer, True, self._scanner(None, read_only(labels)))

    def search_lower_bounds(self, stage: str, reducer: Reducer, queries: Array | None) -> None:
        self._search(stage, reducer, queries is None, self._scanner(queries, bounds_only=True))

    def search_listed(
        self, reducer: Reducer, queries: Array | None, listed: np.ndarray, counts: np.ndarray
    ) -> None:
        # Never asked of angular rows, whose `columns` is 0.
        sides = _sides(self._inverted, queries, True)
        step = slice_size(len(listed), 4 * self.columns * int(counts.max()))
        run_slices(None, len(listed), step, partial(_merge_listed, sides, listed, counts, reducer))


index = SparseProduct


def block_pairs() -> int:
    """See `SparseLoops.block_pairs`."""
    return budget.scratch(_BLOCK_BYTES) // _BYTES_PER_PAIR + 1


def reachability_order(
    X: SparseRows, inverted: Inverted | None, core: np.ndarray, limit: float
) -> Ordering:
    """See `SparseLoops.reachability_order`."""

    def distances_from(row: int, caps: np.ndarray) -> np.ndarray:
        query = X[row : row + 1]
        if inverted is not None:
            return distances(query, inverted, 0.0, caps)[0]
        reduced = caps.copy()
        reduced[query.columns] = query.values
        return reduced

    return order_row_by_row(distances_from, core, limit)


def distances(
    queries: SparseRows, inverted: Inverted, tolerance: float, caps: np.ndarray | None = None
) -> np.ndarray:
    """See `SparseLoops.distances`."""
    n, out = len(inverted.points), np.empty((len(queries), len(inverted.points)))
    sides = _sides(inverted, queries, searching=caps is not None)
    fill = partial(_fill, sides, tolerance, _NO_CAPS if caps is None else read_only(caps), out)
    terms = min(n, CHUNK) * pair_cost(1 + inverted.points.size // n // 4, inverted.p)
    step = slice_size(pieces := len(queries) * -(-n // CHUNK), terms)
    run_slices(None, pieces, step, lambda a, b: fill(a, b, np.empty(CHUNK), np.empty(CHUNK)))
    return out


@compiled
def _estimate(sides: Sides, i: int, left: int, overlaps: np.ndarray, lows: np.ndarray) -> None:
    """Write query i's overlaps with the points from `left` on, and lower bounds of distances."""
    values, columns = entries(sides.queries, i)
    for j in range(len(overlaps)):
        overlaps[j] = 0.0
    for entry in range(len(columns) if sides.p != math.inf else 0):
        others, rows = entries(sides.postings, columns[entry])
        first = _count_below(rows, left)
        others, rows, a = others[first:], rows[first:], values[entry]
        for at in range(len(rows)):
            slot = np.uint64(rows[at] - left)
            if slot >= np.uint64(len(overlaps)):
                break
            overlaps[slot] += a * others[at] if sides.p == 2 else _overlap(a, others[at], sides.p)
    own_power, other_powers = sides.query_powers[i], sides.point_powers[left:]
    for j in range(len(overlaps)):
        estimate, slack = _interval(sides, own_power + other_powers[j], overlaps[j])
        lows[j] = estimate - slack if estimate > slack else 0.0


@inlined
def _count_below(ascending: np.ndarray, value: int) -> int:
    low, size = 0, len(ascending)
    while size > 1:  # without a branch on the comparison, which no predictor could guess
        half = size // 2
        low += half * (ascending[np.uint64(low + half - 1)] < value)
        size -= half
    return low + (size == 1 and ascending[low] < value)


@inlined
def _overlap(a: float, b: float, p: float) -> float:
    return (add_term(add_term(0.0, abs(a), p), abs(b), p) - add_term(0.0, abs(a - b), p)) / 2


@inlined
def _interval(sides: Sides, both_powers: float, overlap: float) -> tuple[float, float]:
    """Return an estimate and its slack. After an overflow, every comparison of them is false."""
    estimate = both_powers - 2 * overlap
    return estimate, sides.error * (abs(estimate) + both_powers) + UNDERFLOW


@inlined
def _exact(sides: Sides, i: int, j: int, overlap: float, limit: float) -> float:
    """Return the reduced distance, or something above `limit` if it is."""
    if sides.empty_distance:
        if sides.query_powers[i] == 0 or sides.point_powers[j] == 0:
            return 0.0 if sides.own and i == j else sides.empty_distance
        if 2 - 2 * overlap >= NEAR:
            return min(2 - 2 * overlap, 4.0)
    values, columns = entries(sides.queries, i)
    if len(columns) == 0:
        return sides.point_powers[j]
    other_values, other_columns = entries(sides.points, j)
    return _merge(values, columns, other_values, other_columns, sides.p, limit)


@compiled
def _merge(
    x: np.ndarray,
    x_columns: np.ndarray,
    y: np.ndarray,
    y_columns: np.ndarray,
    p: float,
    limit: float,
) -> float:
    total, a, b = 0.0, np.uint64(0), np.uint64(0)
    while a < np.uint64(len(x)) and b < np.uint64(len(y)) and total <= limit:
        from_x, from_y = x_columns[a] <= y_columns[b], y_columns[b] <= x_columns[a]
        total = add_term(total, abs(x[a] * from_x - y[b] * from_y), p)
        a += np.uint64(from_x)
        b += np.uint64(from_y)
    if total <= limit:
        for value in x[a:] if a < np.uint64(len(x)) else y[b:]:
            total = add_term(total, abs(value), p)
    return total


@compiled
def _merge_listed(
    sides: Sides, listed: np.ndarray, counts: np.ndarray, reducer: Reducer, start: int, stop: int
) -> None:
    for i in range(start, stop):
        for j in listed[i, : counts[i]]:
            offer(reducer, i, j, _exact(sides, i, j, 0.0, math.inf), False)


@compiled
def _scan(
    sides: Sides,
    reducer: Reducer,
    rows: np.ndarray,
    left: int,
    mirror: bool,
    labels: np.ndarray,
    bounds_only: bool,
    overlaps: np.ndarray,
    lows: np.ndarray,
) -> None:
    for i in rows:
        _estimate(sides, i, left, overlaps, lows)
        for start in range(0, len(lows), MASK_LANES):
            chunk, first = lows[start : start + MASK_LANES], left + start
            hits = within_radii(chunk, reducer.radii, i, first, mirror)
            while hits:
                lane, hits = pop_lane(hits)
                j, overlap = first + lane, overlaps[start + lane]
                limit = max(reducer.radii[i], reducer.radii[j] if mirror else DONE)
                if chunk[lane] > limit or (len(labels) and labels[i] == labels[j]):
                    continue
                if bounds_only:
                    offer(reducer, i, j, chunk[lane], mirror)
                    continue
                both = sides.query_powers[i] + sides.point_powers[j]
                estimate, slack = _interval(sides, both, overlap)
                sure = not sides.empty_distance and estimate + slack < reducer.sure
                offer(reducer, i, j, 0.0 if sure else _exact(sides, i, j, overlap, limit), mirror)


@compiled
def _fill(
    sides: Sides,
    tolerance: float,
    caps: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
    overlaps: np.ndarray,
    lows: np.ndarray,
) -> None:
    """Fill pieces of `out`, each a query and a chunk of points. Queries change fastest."""
    for piece in range(start, stop):
        i, left = piece % len(out), piece // len(out) * CHUNK
        found = out[i][left : left + CHUNK]
        _estimate(sides, i, left, overlaps[: len(found)], lows)
        own_power, other_powers = sides.query_powers[i], sides.point_powers[left:]
        limits, loose = caps[left:], 0
        # Without a branch, so that it vectorises. Pairs that need measuring are marked with -1.
        for at in range(len(found)):
            cap = limits[at] if len(caps) else math.inf
            reduced, slack = _interval(sides, own_power + other_powers[at], overlaps[at])
            good = (sides.empty_distance == 0) & (slack < tolerance * reduced)
            found[at] = cap if lows[at] >= cap else min(reduced, cap) if good else -1.0
            loose += found[at] < 0
        for at in range(len(found) if loose else 0):
            if found[at] < 0:
                cap = limits[at] if len(caps) else math.inf
                found[at] = min(_exact(sides, i, left + at, overlaps[at], cap), cap)
