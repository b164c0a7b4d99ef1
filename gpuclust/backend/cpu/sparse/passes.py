"""Loops that look at one sparse row at a time."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cpu.arrays import optional, weight_of
from gpuclust.backend.cpu.distances.exact import add_term
from gpuclust.backend.cpu.kmeans.sums import CpuGroupSums, read_limbs
from gpuclust.backend.interface.kmeans import Grid
from gpuclust.backend.sparse.loops import Least
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.backend.summation import LIMB_BITS
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.threads import run_slices, slice_size
from gpuclust.jit.vectors import WIDTH, load, load_some, rank_lanes, splat_double, two_least

_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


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


def _rows_per_slice(X: SparseRows, cost_of_entry: int) -> int:
    return slice_size(len(X), (X.size // max(len(X), 1) + 4) * cost_of_entry)


def powers(X: SparseRows, p: float) -> np.ndarray:
    """See `SparseLoops.powers`."""
    rows, out = as_csr(X), np.empty(len(X))
    run_slices(None, len(X), _rows_per_slice(X, 8), lambda a, b: _powers(rows, float(p), a, b, out))
    return out


@compiled
def _powers(X: Csr, p: float, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(start, stop):
        total = 0.0
        for value in entries(X, row)[0]:
            total = add_term(total, abs(value), p)
        out[row] = total


def unit_values(X: SparseRows) -> np.ndarray:
    """See `SparseLoops.unit_values`."""
    values, bounds = X.values.copy(), read_only(X.bounds)
    run_slices(None, len(X), _rows_per_slice(X, 16), lambda a, b: _scale(values, bounds[a : b + 1]))
    return values


@compiled
def _scale(values: np.ndarray, bounds: np.ndarray) -> None:
    for row in range(len(bounds) - 1):
        own, largest, total = values[bounds[row] : bounds[row + 1]], 0.0, 0.0
        for value in own:
            largest = max(largest, abs(value))
        if largest > 0:
            for at in range(len(own)):
                own[at] /= largest
                total += own[at] * own[at]
            for at in range(len(own)):
                own[at] /= math.sqrt(total)


def transposed(X: SparseRows) -> SparseRows:
    """See `SparseLoops.transposed`."""
    T = X.as_scipy.tocsc()
    rows, bounds = T.indices.astype(np.int32, copy=False), T.indptr.astype(np.int64)
    return X.but(values=T.data, columns=rows, bounds=bounds, width=len(X), longest=len(X))


def products(X: SparseRows, by_column: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """See `SparseLoops.products`."""
    out = np.zeros((len(X), by_column.shape[1] if labels is None else 1))
    firsts = read_only(np.zeros(len(X), np.int32) if labels is None else labels)
    arguments = as_csr(X), read_only(by_column), firsts, out
    step = _rows_per_slice(X, out.shape[1] + 8)
    run_slices(None, len(X), step, lambda a, b: _multiply(*arguments, a, b))
    return out


@compiled
def _multiply(
    X: Csr, by_column: np.ndarray, firsts: np.ndarray, out: np.ndarray, start: int, stop: int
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


def least_excess(X: SparseRows, by_column: np.ndarray, squares: np.ndarray) -> Least:
    """See `SparseLoops.least_excess`."""
    found = Least(np.empty(len(X), np.int32), *np.empty((2, len(X))))
    padded = np.concatenate([squares, np.full(-len(squares) % WIDTH, np.inf)])
    rank = partial(_rank, as_csr(X), read_only(by_column), padded, found)
    run_slices("assigning", len(X), _rows_per_slice(X, len(padded) // 2), rank)
    return found


@compiled
def _rank(
    X: Csr, by_column: np.ndarray, squares: np.ndarray, found: Least, start: int, stop: int
) -> None:
    k = by_column.shape[1]
    for row in range(start, stop):
        (values, columns), numbers = entries(X, row), load(_LANE_NUMBERS, 0)
        lowest, second, nearest = splat_double(math.inf), splat_double(math.inf), numbers
        for first in range(0, k, WIDTH):
            sums = splat_double(0.0)
            for at in range(len(columns)):
                others = load_some(by_column, np.int64(columns[at]) * k + first, k - first)
                sums = sums + splat_double(values[at]) * others
            excess = load(squares, first) - (sums + sums)
            lowest, second, nearest = rank_lanes(excess, numbers, lowest, second, nearest)
            numbers = numbers + splat_double(float(WIDTH))
        found.first[row], found.second[row], found.places[row] = two_least(lowest, second, nearest)


def center_squares(by_column: np.ndarray) -> np.ndarray:
    """See `SparseLoops.center_squares`."""
    # Several columns at once, so that a few centres still fill the vector registers.
    lanes = np.zeros((1 + 256 // by_column.shape[1], by_column.shape[1]))
    _add_squares(read_only(by_column.ravel()), lanes.ravel())
    return lanes.sum(axis=0)


@compiled
def _add_squares(values: np.ndarray, lanes: np.ndarray) -> None:
    for start in range(0, len(values), len(lanes)):
        chunk = values[start : start + len(lanes)]
        for at in range(len(chunk)):
            lanes[at] += chunk[at] * chunk[at]


class SparseGroupSums(CpuGroupSums):
    """See `gpuclust.backend.interface.kmeans.GroupSums`."""

    def __init__(
        self, X: SparseRows, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> None:
        super().__init__(np.broadcast_to(0.0, X.shape), weights, n_groups, grid)
        self._rows, self._step = as_csr(X), _rows_per_slice(X, 4 * grid.limbs)

    def _move(self, rows: np.ndarray, former: np.ndarray, labels: np.ndarray) -> None:
        # On one thread: limbs of its own would cost another more than its share of the moves.
        for start in range(0, len(rows), self._step):
            moves = rows[start : start + self._step], former, labels
            _move_rows(self._rows, self._weights, *moves, self._rounder, self.limbs)


group_sums = SparseGroupSums


@compiled
def _move_rows(
    X: Csr,
    weights: np.ndarray,
    rows: np.ndarray,
    former: np.ndarray,
    labels: np.ndarray,
    top_rounder: float,
    limbs: np.ndarray,
) -> None:
    for row in rows:
        (values, columns), weight = entries(X, row), weight_of(weights, row)
        for group, sign in ((former[row], -1), (labels[row], 1)):
            if group >= 0:
                for at in range(len(columns)):
                    _add(limbs[group], columns[at], weight * values[at], sign, top_rounder)
                _add(limbs[group], limbs.shape[2] - 1, weight, sign, top_rounder)


def running_means(
    X: SparseRows,
    weights: np.ndarray | None,
    labels: np.ndarray,
    previous: np.ndarray,
    counts: np.ndarray,
    grid: Grid,
) -> tuple[np.ndarray, np.ndarray]:
    """See `KMeansPrimitives.running_means`. Centres are stored by column, for the next search."""
    # A column of ones gives each centre's weight without limbs for all the columns.
    sums = CpuGroupSums(np.ones((len(X), 1)), weights, len(counts), grid)
    sums.regroup(labels)
    added = sums.means(np.zeros((len(counts), 1)), False).summary().weights
    rates = summation.learning_rates(counts, added)
    by_column = np.empty(previous.shape[::-1])
    _scale_centers(read_only(np.ascontiguousarray(previous.T)), 1 - rates, by_column)
    order = labels.argsort()
    starts = labels[order].searchsorted(np.arange(len(rates) + 1))
    places = min(X.size, X.width) + 1
    scratch = (
        np.zeros(X.width, np.uint32),
        np.empty(places + 1, np.uint32),
        np.zeros((grid.limbs, places), np.int64),
        np.empty(places, np.int64),
        np.empty(places),
    )
    units = grid.unit, summation.top_rounder(grid)
    _add_means(as_csr(X), optional(weights), order, starts, rates, units, scratch, by_column)
    return by_column.T, added


@compiled
def _scale_centers(by_column: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(out)):
        for center in range(len(factors)):
            out[column, center] = by_column[column, center] * factors[center]


@compiled
def _add_means(
    X: Csr,
    weights: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    rates: np.ndarray,
    units: tuple[float, float],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    by_column: np.ndarray,
) -> None:
    """Give each column that a group uses a place among its limbs. Place 0 sums the weights."""
    (unit, rounder), (places, named, limbs, carries, sums) = units, scratch
    for group in range(len(rates)):
        used = 1
        for row in order[starts[group] : starts[group + 1]]:
            (values, columns), weight = entries(X, row), weight_of(weights, row)
            _add(limbs, 0, weight, 1, rounder)
            for at in range(len(columns)):
                # Without a branch: whether a column is new cannot be predicted.
                known = places[columns[at]]
                place = places[columns[at]] = known + (known == 0) * used
                named[used] = columns[at]
                used += known == 0
                _add(limbs, place, weight * values[at], 1, rounder)
        read_limbs(limbs, unit, carries, sums[:used])
        for place in range(1, used):
            places[named[place]] = 0
            if sums[0] != 0:
                by_column[named[place], group] += sums[place] / sums[0] * rates[group]
        limbs[:, :used] = 0


@inlined
def _add(limbs: np.ndarray, column: int, term: float, sign: int, rounder: float) -> None:
    for limb in range(len(limbs) - 1, -1, -1):
        rounded = np.float64(term + rounder)
        units = rounded.view(np.int64) - np.float64(rounder).view(np.int64)
        limbs[limb, column] += sign * units
        term -= rounded - rounder
        rounder *= 2.0**-LIMB_BITS
