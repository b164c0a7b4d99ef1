"""Loops that look at one sparse row at a time."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.distances.exact import add_term
from gpuclust.backend.sparse.loops import Least
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.teams import Team
from gpuclust.jit.threads import slice_size
from gpuclust.jit.vectors import (
    WIDTH,
    load,
    load_some,
    prefetch,
    rank_lanes,
    splat_double,
    two_least,
)

_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)
_ENTRIES_AHEAD = 32
_WORTH_MOVING_CENTERS = 1 << 21
"""In less work, a second core would do little but fetch the centres from the first one's cache."""


class Csr(NamedTuple):
    """`SparseRows` for compiled loops. Unsigned columns spare each access a check of its sign."""

    values: np.ndarray
    columns: np.ndarray
    bounds: np.ndarray


def as_csr(X: SparseRows) -> Csr:
    """Return rows in the one type for which loops are compiled."""
    return Csr(read_only(X.values), read_only(X.columns.view(np.uint32)), read_only(X.bounds))


@inlined
def entries(X: Csr, row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a row's values and columns."""
    start, stop = X.bounds[row], X.bounds[row + 1]
    return X.values[start:stop], X.columns[start:stop]


@inlined
def entry_ahead(X: Csr, row: int) -> int:
    """Return an entry that a pass will soon reach, and after which the row's length still fits."""
    return int(X.bounds[row] + min(_ENTRIES_AHEAD, len(X.columns) - X.bounds[row + 1]))


def team_for(X: SparseRows, cost_of_entry: int) -> Team:
    """Return the threads for one pass over the rows."""
    return Team(len(X), (X.size // max(len(X), 1) + 4) * cost_of_entry)


def team_at_centers(total: int, cost_of_item: int) -> Team:
    """Return the threads for a pass that reads or writes dense centres."""
    return Team(total, cost_of_item if total * cost_of_item >= _WORTH_MOVING_CENTERS else 0)


def powers(X: SparseRows, p: float) -> np.ndarray:
    """See `SparseLoops.powers`."""
    out = np.empty(len(X))
    team_for(X, 8).run(None, _powers, as_csr(X), float(p), out)
    return out


@compiled
def _powers(X: Csr, p: float, out: np.ndarray, _: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        total = 0.0
        for value in entries(X, row)[0]:
            total = add_term(total, abs(value), p)
        out[row] = total


def unit_values(X: SparseRows) -> np.ndarray:
    """See `SparseLoops.unit_values`."""
    values = X.values.copy()
    team_for(X, 16).run(None, _scale, values, read_only(X.bounds))
    return values


@compiled
def _scale(values: np.ndarray, bounds: np.ndarray, _: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        own, largest, total = values[bounds[row] : bounds[row + 1]], 0.0, 0.0
        for value in own:
            largest = max(largest, abs(value))
        if largest > 0:
            for at in range(len(own)):
                own[at] /= largest
                total += own[at] * own[at]
            for at in range(len(own)):
                own[at] /= math.sqrt(total)


def take_rows(X: SparseRows, rows: np.ndarray) -> SparseRows:
    """See `SparseLoops.take_rows`."""
    source = as_csr(X)
    starts, bounds = np.empty(len(rows), np.int64), np.empty(len(rows) + 1, np.int64)
    _find_entries(source, read_only(rows), starts, bounds)
    values, columns = np.empty(bounds[-1]), np.empty(bounds[-1], np.int32)
    taken = X.but(values=values, columns=columns, bounds=bounds)
    out = Csr(values, columns.view(np.uint32), bounds)
    team_for(taken, 16).run(None, _copy_entries, source, starts, out)
    return taken


@compiled
def _find_entries(X: Csr, rows: np.ndarray, starts: np.ndarray, bounds: np.ndarray) -> None:
    bounds[0] = total = 0
    for at, row in enumerate(rows):
        starts[at] = X.bounds[row]
        bounds[at + 1] = total = total + X.bounds[row + 1] - X.bounds[row]


@inlined
def prefetch_entries(X: Csr, first: int, count: int) -> None:
    """Start loading the values and columns of some entries."""
    for entry in range(first, first + count + 7, 8):
        prefetch(X.values, entry)
        prefetch(X.columns, entry)


@compiled
def _copy_entries(X: Csr, starts: np.ndarray, out: Csr, _: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        later = min(row + 4, len(starts) - 1)
        prefetch_entries(X, starts[later], out.bounds[later + 1] - out.bounds[later])
        (values, columns), first = entries(out, row), starts[row]
        from_values, from_columns = X.values[first:], X.columns[first:]
        for at in range(len(values)):
            values[at], columns[at] = from_values[at], from_columns[at]


def transposed(X: SparseRows) -> SparseRows:
    """See `SparseLoops.transposed`."""
    parts = min(Team(X.size, 16).size, 1 + X.size // (4 * X.width + 1))
    cuts = np.arange(parts + 1) * len(X) // parts
    team, places = Team(parts, 16 * X.size // parts), np.zeros((parts, X.width), np.int64)
    team.run(None, _count_columns, as_csr(X), cuts, places)
    values, rows = np.empty(X.size), np.empty(X.size, np.int32)
    bounds = np.empty(X.width + 1, np.int64)
    _counts_to_places(places, bounds)
    team.run(None, _deal_entries, as_csr(X), cuts, places, values, rows)
    return X.but(values=values, columns=rows, bounds=bounds, width=len(X), longest=len(X))


@compiled
def _count_columns(
    X: Csr, cuts: np.ndarray, counts: np.ndarray, _: int, start: int, stop: int
) -> None:
    for part in range(start, stop):
        own = counts[part]
        for column in X.columns[X.bounds[cuts[part]] : X.bounds[cuts[part + 1]]]:
            own[column] += 1


@compiled
def _counts_to_places(counts: np.ndarray, bounds: np.ndarray) -> None:
    """Find where each part of the rows starts within each column."""
    bounds[0] = total = 0
    for column in range(counts.shape[1]):
        for part in range(len(counts)):
            counts[part, column], total = total, total + counts[part, column]
        bounds[column + 1] = total


@compiled
def _deal_entries(
    X: Csr,
    cuts: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
    rows: np.ndarray,
    _: int,
    start: int,
    stop: int,
) -> None:
    for part in range(start, stop):
        own = places[part]
        for row in range(cuts[part], cuts[part + 1]):
            (values, columns), ahead = entries(X, row), X.columns[entry_ahead(X, row) :]
            for at in range(len(columns)):
                prefetch(out, own[ahead[at]])
                prefetch(rows, own[ahead[at]])
                place = np.uint64(own[columns[at]])
                out[place], rows[place] = values[at], row
                own[columns[at]] += 1


def products(X: SparseRows, by_column: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """See `SparseLoops.products`."""
    out = np.zeros((len(X), by_column.shape[1] if labels is None else 1))
    firsts = read_only(np.zeros(len(X), np.int32) if labels is None else labels)
    team_for(X, out.shape[1] + 8).run(None, _multiply, as_csr(X), read_only(by_column), firsts, out)
    return out


@compiled
def _multiply(
    X: Csr,
    by_column: np.ndarray,
    firsts: np.ndarray,
    out: np.ndarray,
    _: int,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        values, columns = entries(X, row)
        sums, first, whole = out[row], firsts[row], len(columns) // 4 * 4
        # Four entries at once, in the same order: their cache misses overlap.
        for at in range(0, whole, 4):
            x, named = values[at:], columns[at:]
            x0, x1, x2, x3 = x[0], x[1], x[2], x[3]
            c0, c1 = by_column[named[0]][first:], by_column[named[1]][first:]
            c2, c3 = by_column[named[2]][first:], by_column[named[3]][first:]
            for k in range(len(sums)):
                sums[k] = sums[k] + x0 * c0[k] + x1 * c1[k] + x2 * c2[k] + x3 * c3[k]
        for at in range(whole, len(columns)):
            x0, c0 = values[at], by_column[columns[at]][first:]
            for k in range(len(sums)):
                sums[k] += x0 * c0[k]


def least_excess(
    X: SparseRows, by_column: np.ndarray, squares: np.ndarray, measured: bool
) -> Least:
    """See `SparseLoops.least_excess`."""
    found = Least(np.empty(len(X), np.int32), *np.empty((2, len(X))))
    padded = np.concatenate([squares, np.full(-len(squares) % WIDTH, np.inf)])
    team = team_at_centers(len(X), (X.size // max(len(X), 1) + 4) * len(padded) // 2)
    team.run("assigning", _rank, as_csr(X), read_only(by_column), padded, found)
    return found


@compiled
def _rank(
    X: Csr, by_column: np.ndarray, squares: np.ndarray, found: Least, _: int, start: int, stop: int
) -> None:
    k = by_column.shape[1]
    for row in range(start, stop):
        (values, columns), numbers = entries(X, row), load(_LANE_NUMBERS, 0)
        lowest, second, nearest = splat_double(math.inf), splat_double(math.inf), numbers
        ahead = X.columns[entry_ahead(X, row) :]
        for first in range(0, k, WIDTH):
            sums = splat_double(0.0)
            later, left = (columns, first + WIDTH) if first + WIDTH < k else (ahead, 0)
            for at in range(len(columns)):
                line = np.int64(later[at]) * k
                prefetch(by_column, line + left)
                prefetch(by_column, line + min(left + WIDTH // 2, k - 1))
                prefetch(by_column, line + min(left + WIDTH, k) - 1)
                others = load_some(by_column, np.int64(columns[at]) * k + first, k - first)
                sums = sums + splat_double(values[at]) * others
            excess = load(squares, first) - (sums + sums)
            lowest, second, nearest = rank_lanes(excess, numbers, lowest, second, nearest)
            numbers = numbers + splat_double(float(WIDTH))
        found.first[row], found.second[row], found.places[row] = two_least(lowest, second, nearest)


def center_squares(by_column: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """See `SparseLoops.center_squares`. The order does not depend on the number of threads.

    The same pass first multiplies the centres by their `factors`, in place.
    """
    (width, k), values = by_column.shape, by_column.ravel()
    # Several columns abreast, so that a few centres fill whole vectors.
    step, abreast = slice_size(width, k), max(64 // k * 8, 1)
    step += -step % abreast
    lanes = np.zeros((-(-width // step), abreast * k))
    team = team_at_centers(len(lanes), step * k)
    if factors is None:
        team.run(None, _add_squares, read_only(values), None, step * k, lanes)
    else:
        team.run(
            None, _add_squares, values, factors[None].repeat(abreast, 0).ravel(), step * k, lanes
        )
    return lanes.sum(axis=0).reshape(-1, k).sum(axis=0)


@compiled
def _add_squares(
    values: np.ndarray,
    factors: np.ndarray | None,
    size: int,
    lanes: np.ndarray,
    _: int,
    start: int,
    stop: int,
) -> None:
    """Sum parts of `size` values, each into lanes of its own."""
    for part in range(start, stop):
        own, sums = values[part * size : part * size + size], lanes[part]
        for first in range(0, len(own), len(sums)):
            chunk = own[first : first + len(sums)]
            for at in range(len(chunk)):
                value = chunk[at]
                if factors is not None:
                    chunk[at] = value = value * factors[at]
                sums[at] += value * value
