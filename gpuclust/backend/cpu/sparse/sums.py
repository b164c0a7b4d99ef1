"""Exact sums of sparse rows by group, for k-means and for the running means of mini-batches."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cpu.arrays import optional, weight_of
from gpuclust.backend.cpu.kmeans.sums import CpuGroupSums, by_group, clear_limbs, read_limbs
from gpuclust.backend.cpu.sparse.passes import (
    Csr,
    as_csr,
    center_squares,
    entries,
    prefetch_entries,
    team_at_centers,
)
from gpuclust.backend.interface.kmeans import Grid, RunningMeans
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.backend.summation import LIMB_BITS
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.teams import Team
from gpuclust.jit.vectors import aligned_empty, prefetch

_AT_ONCE = 512
"""Terms or sums that go through several passes together, in the first cache."""
_MOST_PART_BITS = 3
"""Each part of a group's columns looks at all of its entries, so more parts would gain little."""
_MOVE_TERMS = 1 << 28
"""Bounds a slice of moves, even if one group has them all."""


class SparseGroupSums(CpuGroupSums):
    """See `gpuclust.backend.interface.kmeans.GroupSums`."""

    def __init__(
        self, X: SparseRows, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> None:
        super().__init__(np.broadcast_to(0.0, X.shape), weights, n_groups, grid)
        self._rows = X
        self._cost = 4 * grid.limbs * (X.size // max(len(X), 1) + 4)  # of a row

    def _move(self, rows: np.ndarray, sides: list[tuple[np.ndarray, float]]) -> None:
        """Threads take whole groups: limbs of their own would cost more than their moves."""
        k, step = len(self.limbs), _MOVE_TERMS // self._cost + 1
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            order, starts = by_group(np.concatenate([labels[part] for labels, _ in sides]), k)
            signs = np.array([sign for _, sign in sides])[order // len(part)]
            moves = part[order % len(part)], signs, starts, self._rounder, self.limbs
            team = Team(k, self._cost * len(order) // k)
            scratch = _room_for_terms(team, self._rows)
            team.run(None, _move_rows, as_csr(self._rows), self._weights, *moves, scratch)


group_sums = SparseGroupSums


class _Terms(NamedTuple):
    """For each member of a team, terms that wait for `_add_terms`, and its scratch space."""

    values: np.ndarray
    places: np.ndarray
    digits: np.ndarray


def _room_for_terms(team: Team, X: SparseRows) -> _Terms:
    shape = team.size, _AT_ONCE + X.longest + 1
    return _Terms(
        np.empty(shape), np.empty(shape, np.uint32), np.empty((team.size, _AT_ONCE), np.int64)
    )


@compiled
def _move_rows(
    X: Csr,
    weights: np.ndarray,
    rows: np.ndarray,
    signs: np.ndarray,
    starts: np.ndarray,
    rounder: float,
    limbs: np.ndarray,
    scratch: _Terms,
    member: int,
    start: int,
    stop: int,
) -> None:
    terms, places, digits = scratch.values[member], scratch.places[member], scratch.digits[member]
    for group in range(start, stop):
        count = 0
        for at in range(starts[group], starts[group + 1]):
            later = rows[min(at + 3, len(rows) - 1)]
            prefetch_entries(X, X.bounds[later], X.bounds[later + 1] - X.bounds[later])
            prefetch(X.bounds, rows[min(at + 6, len(rows) - 1)])
            values, columns = entries(X, rows[at])
            weight = signs[at] * weight_of(weights, rows[at])
            new_terms, new_places = terms[count:], places[count:]
            for entry in range(len(columns)):
                new_terms[entry], new_places[entry] = weight * values[entry], columns[entry]
            new_terms[len(columns)], new_places[len(columns)] = weight, limbs.shape[2] - 1
            count += len(columns) + 1
            if count > len(digits) * 3 // 4 or at + 1 == starts[group + 1]:
                _add_terms(limbs[group], places, terms[:count], rounder, digits)
                count = 0


class _Batch(NamedTuple):
    """Weighted rows, listed by group, and the grid of their sums.

    One group often has most rows, so the last bits of a column's number deal it to a part. A piece
    of work is a group's columns in one part. Pieces are numbered by part, and then by group.
    """

    X: Csr
    weights: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    unit: float
    rounder: float
    part_bits: int


class _Shifts(NamedTuple):
    """For each piece, what is to be added to its centre in the columns that it uses."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray  # of each piece's room, whose first place is no column's
    stops: np.ndarray


class _Sums(NamedTuple):
    """For each member of a team, the limbs of the columns that one piece uses."""

    places: np.ndarray  # of each of a part's columns among the limbs, or 0
    limbs: np.ndarray
    clean: np.ndarray  # the limbs up to here are zeros; while this is 0, `places` are arbitrary


def running_means(
    X: SparseRows,
    weights: np.ndarray | None,
    labels: np.ndarray,
    previous: np.ndarray,
    counts: np.ndarray,
    grid: Grid,
    overwrite: bool = False,
) -> RunningMeans:
    """See `KMeansPrimitives.running_means`. Centres are stored by column, for the next search."""
    k, by_column = len(counts), previous.T
    if not (overwrite and by_column.flags.c_contiguous):
        by_column = aligned_empty(X.width, k, np.float64)
        by_column[:] = previous.T
    added = _group_weights(weights, labels, k, grid)
    rates = summation.learning_rates(counts, added)
    shifts = _shifts(X, weights, labels, grid, added, rates)
    scaled, pieces = center_squares(by_column, 1 - rates), len(shifts.starts)
    growth = np.zeros((pieces, 1 << _MOST_PART_BITS))
    team = team_at_centers(pieces, 8 * X.size // pieces)
    team.run(None, _shift_centers, shifts, by_column, growth)
    squares = scaled + growth.reshape(-1, k, growth.shape[1]).sum(axis=0).sum(axis=1)
    # With so little cancellation, the error is at most four times that of a plain sum.
    return RunningMeans(by_column.T, added, squares if (scaled <= 1.5 * squares).all() else None)


def _shifts(
    X: SparseRows,
    weights: np.ndarray | None,
    labels: np.ndarray,
    grid: Grid,
    added: np.ndarray,
    rates: np.ndarray,
) -> _Shifts:
    """Return the groups' means times their rates. This leaves the centres in the caller's cache."""
    k, cost = len(rates), 4 * grid.limbs
    bits = min((Team(X.size, cost).size - 1).bit_length(), _MOST_PART_BITS)
    team, width = Team(k << bits, cost * X.size // (k << bits)), (X.width >> bits) + 1
    units = grid.unit, summation.top_rounder(grid)
    batch = _Batch(as_csr(X), optional(weights), *by_group(labels, k), *units, bits)
    starts, stops = np.empty((2, k << bits), np.int64)
    room, most = _share_out_room(batch, width, starts)
    shifts = _Shifts(np.empty(room), np.empty(room, np.uint32), starts, stops)
    sums = _Sums(
        np.empty((team.size, width), np.uint32),
        np.empty((team.size, grid.limbs, most), np.int64),
        np.zeros(team.size, np.int64),
    )
    team.run(None, _find_shifts, batch, added, rates, _room_for_terms(team, X), sums, shifts)
    return shifts


@compiled
def _share_out_room(batch: _Batch, width: int, starts: np.ndarray) -> tuple[int, int]:
    """Write where each piece's shifts start. Return the room of all, and the most that one has."""
    total, most, k = 0, 0, len(batch.starts) - 1
    for group in range(k):
        size = 0
        for row in batch.order[batch.starts[group] : batch.starts[group + 1]]:
            size += batch.X.bounds[row + 1] - batch.X.bounds[row]
        room = min(size, width) + 2
        for piece in range(group, len(starts), k):
            starts[piece], total, most = total, total + room, max(most, room)
    return total, most


def _group_weights(
    weights: np.ndarray | None, labels: np.ndarray, k: int, grid: Grid
) -> np.ndarray:
    if weights is None:
        return np.bincount(labels, minlength=k).astype(np.float64)
    sums = CpuGroupSums(np.ones((len(labels), 1)), weights, k, grid)
    sums.regroup(labels)
    return sums.means(np.zeros((k, 1)), False).summary().weights


@compiled
def _shift_centers(
    shifts: _Shifts, by_column: np.ndarray, growth: np.ndarray, _: int, start: int, stop: int
) -> None:
    """Add the shifts, and sum by how much the squares grow, by the last bits of their columns.

    Each such sum has the same terms in the same order, however many parts there are.
    """
    for piece in range(start, stop):
        first, last = shifts.starts[piece] + 1, shifts.stops[piece]
        group, sums = np.uint64(piece % by_column.shape[1]), growth[piece]
        values, columns = shifts.values[first:last], shifts.columns[first:last]
        for at in range(len(values)):
            column = columns[at]
            before = by_column[column, group]
            by_column[column, group] = after = before + values[at]
            sums[column & np.uint32((1 << _MOST_PART_BITS) - 1)] += after * after - before * before


@compiled
def _find_shifts(
    batch: _Batch,
    added: np.ndarray,
    rates: np.ndarray,
    terms: _Terms,
    sums: _Sums,
    shifts: _Shifts,
    member: int,
    start: int,
    stop: int,
) -> None:
    places, limbs, digits = sums.places[member], sums.limbs[member], terms.digits[member]
    for column in range(0 if sums.clean[member] else len(places)):
        places[column] = 0
    sums.clean[member] = max(sums.clean[member], clear_limbs(limbs, 0, 1))
    for piece in range(start, stop):
        room, group = shifts.starts[piece], piece % len(rates)
        weight, rate = added[group], rates[group]
        used = _sum_piece(batch, piece, terms, sums, member, shifts.columns[room:])
        shifts.stops[piece] = room + used
        for first in range(1, used, len(digits)):
            last = min(first + len(digits), used)
            found = shifts.values[room + first : room + last]
            columns = shifts.columns[room + first :]
            read_limbs(limbs, first, batch.unit, digits, found)
            clear_limbs(limbs, first, last)
            for at in range(len(found)):
                found[at] = (found[at] / weight if weight != 0 else 0.0) * rate
            for at in range(len(found)):
                places[columns[at] >> np.uint32(batch.part_bits)] = 0


@inlined
def _sum_piece(
    batch: _Batch, piece: int, terms: _Terms, sums: _Sums, member: int, named: np.ndarray
) -> int:
    """Give each column of a piece a place in the limbs and `named`, from 1 on. Return the next.

    Nothing branches on a column: its part, and whether it is new, cannot be predicted.
    """
    X, order, places, limbs = batch.X, batch.order, sums.places[member], sums.limbs[member]
    waiting, own, digits = terms.values[member], terms.places[member], terms.digits[member]
    (part, group), bits = divmod(piece, len(batch.starts) - 1), np.uint32(batch.part_bits)
    used, count, clean, mask = np.uint32(1), np.uint32(0), sums.clean[member], (1 << bits) - 1
    for row in range(batch.starts[group], batch.starts[group + 1]):
        later = order[min(row + 2, len(order) - 1)]
        prefetch_entries(X, X.bounds[later], X.bounds[later + 1] - X.bounds[later])
        (values, columns), weight = entries(X, order[row]), weight_of(batch.weights, order[row])
        for at in range(len(columns)):
            column = columns[at]
            waiting[count], own[count] = weight * values[at], column
            count = np.uint32(count + (column & mask == part))
        if count > len(digits) * 3 // 4 or row + 1 == batch.starts[group + 1]:
            for at in range(np.int64(count)):
                column = named[used] = own[at]
                known = places[column >> bits]
                own[at] = places[column >> bits] = known | used & np.uint32(-np.int32(known == 0))
                used = np.uint32(used + (known == 0))
            clean = max(clean, clear_limbs(limbs, clean, int(np.int64(used))))
            _add_terms(limbs, own, waiting[:count], batch.rounder, digits)
            count = np.uint32(0)
    sums.clean[member] = clean
    return int(np.int64(used))


@inlined
def _add_terms(
    limbs: np.ndarray, places: np.ndarray, terms: np.ndarray, top_rounder: float, digits: np.ndarray
) -> None:
    """Add terms to their places a limb at a time, so that their rounding fills vectors."""
    for first in range(0, len(terms), len(digits)):
        rests, own, rounder = terms[first : first + len(digits)], places[first:], top_rounder
        for limb in range(len(limbs) - 1, -1, -1):
            for at in range(len(rests)):
                rounded = np.float64(rests[at] + rounder)
                digits[at] = rounded.view(np.int64) - np.float64(rounder).view(np.int64)
                rests[at] -= rounded - rounder
            sums = limbs[limb]
            for at in range(len(rests)):
                sums[own[at]] += digits[at]
            rounder *= 2.0**-LIMB_BITS
