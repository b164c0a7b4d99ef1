"""Exact sums and means of groups of rows, as `gpuclust.backend.summation` defines them."""

import math
import threading

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cpu.arrays import lane_sum, optional, weight_of
from gpuclust.backend.interface.kmeans import Grid, Means, RunningMeans
from gpuclust.backend.summation import LANES, LIMB_BITS
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.teams import Team
from gpuclust.jit.threads import SLICE_TERMS, run_slices
from gpuclust.jit.vectors import (
    WIDTH,
    aligned_empty,
    bits_of,
    load,
    prefetch_row,
    splat_double,
    store,
    to_doubles,
)

_ROWS_AHEAD = 3
_ROWS_PER_GROUP_TO_SHARE = 8
"""A thread's own limbs cost about as much as moving this many rows for each group."""
_MAX_UNSORTED_COLUMNS, _CACHED_BYTES = 64, 1 << 18
"""Beyond both, reading the limbs costs more than reading the rows in the order of their groups."""


class CpuGroupSums:
    """See `gpuclust.backend.interface.kmeans.GroupSums`."""

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> None:
        self.limbs = np.zeros((n_groups, grid.limbs, X.shape[1] + 1), np.int64)
        self._X, self._weights, self._grid = read_only(X), optional(weights), grid
        self._rounder = summation.top_rounder(grid)
        self._labels: np.ndarray | None = None
        self._changed = 0

    def regroup(self, labels: np.ndarray) -> None:
        former, labels = self._labels, read_only(labels)
        rows = np.arange(len(labels)) if former is None else (former != labels).nonzero()[0]
        self._move(rows, [(labels, 1.0)] if former is None else [(labels, 1.0), (former, -1.0)])
        self._labels = labels
        self._changed += len(rows)

    def _move(self, rows: np.ndarray, sides: list[tuple[np.ndarray, float]]) -> None:
        """Add the rows to their groups under each side's labels, times its sign."""
        n_groups, n_limbs, width = self.limbs.shape
        limbs_of_thread = {threading.get_ident(): self.limbs}
        by_groups = width > _MAX_UNSORTED_COLUMNS and self.limbs.nbytes > _CACHED_BYTES
        orders = [rows[by_group(g[rows], n_groups)[0]] if by_groups else rows for g, _ in sides]

        def move(start: int, stop: int) -> None:
            thread = threading.get_ident()
            if thread not in limbs_of_thread:
                limbs_of_thread[thread] = np.zeros_like(self.limbs)
            for order, side in zip(orders, sides, strict=True):
                limbs = self._rounder, limbs_of_thread[thread]
                _add_rows(self._X, self._weights, order[start:stop], *side, *limbs)

        cost = 16 * n_limbs * (width + 16)  # of a row, in coordinate differences
        step = max(SLICE_TERMS // cost, _ROWS_PER_GROUP_TO_SHARE * n_groups)
        run_slices(None, len(rows), step, move)
        for limbs in list(limbs_of_thread.values())[1:]:
            self.limbs += limbs

    def means(self, previous: np.ndarray, unit_length: bool) -> Means:
        centers = np.empty(previous.shape)
        shifts, weights = np.empty(len(previous)), np.empty(len(previous))
        (k, n_limbs, width), previous = self.limbs.shape, read_only(previous)
        team, room = Team(k, (n_limbs + 2) * width), max(width, LANES) + WIDTH
        scratch = np.empty((team.size, room), np.int64), np.empty((team.size, 2, room))
        limbs, results = (self.limbs, self._grid.unit), (centers, shifts, weights)
        team.run(None, _means, *limbs, previous, unit_length, scratch, results)
        summary, self._changed = summation.summarize(self._changed, shifts, weights), 0
        return Means(centers, lambda: summary)


group_sums = CpuGroupSums


def running_means(
    X: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    previous: np.ndarray,
    counts: np.ndarray,
    grid: Grid,
    overwrite: bool = False,
) -> RunningMeans:
    """See `KMeansPrimitives.running_means`. One group at a time, whose limbs stay in the cache."""
    (k, d), added = previous.shape, np.zeros(len(previous))
    centers = np.array(previous, order="C", copy=None if overwrite else True)
    batch = read_only(X), optional(weights), *by_group(labels, k)
    seen = np.array(counts, np.float64)
    units = grid.unit, summation.top_rounder(grid)

    team, width = Team(k, (len(X) // k + 2) * grid.limbs * (d + 16)), d + WIDTH - d % WIDTH
    limbs = aligned_empty(team.size * (grid.limbs + 1), width, np.int64)
    scratch = limbs.reshape(team.size, -1, width), np.empty((team.size, width))
    team.run(None, _update_means, *batch, seen, units, scratch, centers, added)
    return RunningMeans(centers, added)


def by_group(labels: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the labels in sorted order, and where each group starts among them."""
    order, starts = np.empty(len(labels), np.int64), np.zeros(n_groups + 2, np.int64)
    _sort_by_counting(read_only(labels), order, starts)
    return order, starts[:-1]


@compiled
def _sort_by_counting(labels: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    for label in labels:
        starts[label + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for place, label in enumerate(labels):
        order[starts[label + 1]] = place
        starts[label + 1] += 1


@compiled
def _update_means(
    X: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    units: tuple[float, float],
    scratch: tuple[np.ndarray, np.ndarray],
    centers: np.ndarray,
    added: np.ndarray,
    member: int,
    start: int,
    stop: int,
) -> None:
    (unit, rounder), limbs, carries = units, scratch[0][member][1:], scratch[0][member][0]
    sums = scratch[1][member][: X.shape[1] + 1]
    for group in range(start, stop):
        if starts[group] == starts[group + 1]:
            continue
        clear_limbs(limbs, 0, limbs.shape[1])
        for at in range(starts[group], starts[group + 1]):
            prefetch_row(X, order[min(at + 1, len(order) - 1)])
            _add_row(limbs, X[order[at]], weight_of(weights, order[at]), rounder)
        read_limbs(limbs, 0, unit, carries, sums)
        weight = added[group] = sums[-1]
        rate = weight / (counts[group] + weight if counts[group] + weight > 0 else 1.0)
        center = centers[group]
        for column in range(len(center)):
            mean = sums[column] / weight if weight != 0 else center[column]
            center[column] = center[column] * (1 - rate) + mean * rate


@compiled
def _add_rows(
    X: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    sign: float,
    top_rounder: float,
    limbs: np.ndarray,
) -> None:
    for i, row in enumerate(rows):
        prefetch_row(X, rows[min(i + _ROWS_AHEAD, len(rows) - 1)])
        _add_row(limbs[labels[row]], X[row], sign * weight_of(weights, row), top_rounder)


@inlined
def _add_row(limbs: np.ndarray, point: np.ndarray, weight: float, top_rounder: float) -> None:
    """Add a weighted point to a group's limbs.

    Rounding to even is symmetric, so the negated weight takes the point away again.
    """
    whole = len(point) - len(point) % WIDTH
    for left in range(0, whole, WIDTH):
        terms, rounder = splat_double(weight) * to_doubles(load(point, left)), top_rounder
        for limb in range(len(limbs) - 1, -1, -1):
            at, rounders = limb * limbs.shape[1] + left, splat_double(rounder)
            rounded = terms + rounders
            store(limbs, at, load(limbs, at) + (bits_of(rounded) - bits_of(rounders)))
            terms, rounder = terms - (rounded - rounders), rounder * 2.0**-LIMB_BITS
    for column in range(whole, len(point)):
        _add_to_limbs(limbs, column, weight * point[column], top_rounder)
    _add_to_limbs(limbs, len(point), weight, top_rounder)


@inlined
def _add_to_limbs(limbs: np.ndarray, column: int, term: float, rounder: float) -> None:
    """Add one term to a group's limbs. `rounder` is that of the top limb."""
    for limb in range(len(limbs) - 1, -1, -1):
        rounded = np.float64(term + rounder)
        units = rounded.view(np.int64) - np.float64(rounder).view(np.int64)
        limbs[np.uint64(limb), np.uint64(column)] += units
        term -= rounded - rounder
        rounder *= 2.0**-LIMB_BITS


@compiled
def _means(
    limbs: np.ndarray,
    lowest_unit: float,
    previous: np.ndarray,
    unit_length: bool,
    scratch: tuple[np.ndarray, np.ndarray],
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
    member: int,
    start: int,
    stop: int,
) -> None:
    carries, floats = scratch[0][member], scratch[1][member]
    sums, lanes, (centers, shifts, weights) = floats[0][: limbs.shape[2]], floats[1], results
    for group in range(start, stop):
        read_limbs(limbs[group], 0, lowest_unit, carries, sums)
        center = centers[group]
        divisor = weights[group] = sums[-1]
        if unit_length and divisor != 0:
            for column in range(len(center)):
                center[column] = sums[column] / divisor
            divisor *= math.sqrt(_sum_of_squares(center, lanes))
        for column in range(len(center)):
            center[column] = sums[column] / divisor if divisor != 0 else previous[group, column]
            sums[column] = center[column] - previous[group, column]
        shifts[group] = _sum_of_squares(sums[:-1], lanes)


@inlined
def clear_limbs(limbs: np.ndarray, start: int, stop: int) -> int:
    """Set some columns of one group's limbs to zero, and return `stop`."""
    for limb in range(len(limbs)):  # Numba would not know that an iterated row is contiguous
        part = limbs[limb][start:stop]
        for column in range(len(part)):
            part[column] = 0
    return stop


@inlined
def read_limbs(
    limbs: np.ndarray, first: int, unit: float, carries: np.ndarray, sums: np.ndarray
) -> None:
    """Turn one group's limbs, from a `first` column on, into float64 sums."""
    for column in range(len(sums)):
        carries[column], sums[column] = 0, 0.0
    for limb in range(len(limbs)):
        own = limbs[limb][first:]
        for column in range(len(sums)):
            units = own[column] + carries[column]
            carries[column] = (units + (1 << (LIMB_BITS - 1))) >> LIMB_BITS
            sums[column] += np.float64(np.int32(units)) * unit  # what the carry leaves
        unit *= 2.0**LIMB_BITS
    for column in range(len(sums)):
        sums[column] += carries[column] * unit


@inlined
def _sum_of_squares(values: np.ndarray, lanes: np.ndarray) -> float:
    for lane in range(LANES):
        lanes[lane] = 0.0
    for first in range(0, len(values), LANES):
        chunk = values[first : first + LANES]
        for lane in range(len(chunk)):
            lanes[lane] += chunk[lane] * chunk[lane]
    return lane_sum(lanes, 0)
