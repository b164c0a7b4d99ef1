"""Exact sums and means of groups of rows, as `gpuclust.backend.summation` defines them."""

import math
import threading
from functools import partial

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cpu.arrays import lane_sum, optional, weight_of
from gpuclust.backend.interface.kmeans import Grid, Means
from gpuclust.backend.summation import LANES, LIMB_BITS
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.threads import SLICE_TERMS, run_slices
from gpuclust.jit.vectors import prefetch_row

_ROWS_AHEAD = 3
_ROWS_PER_GROUP_TO_SHARE = 8
"""A thread's own limbs cost about as much as moving this many rows for each group."""


class CpuGroupSums:
    """See `gpuclust.backend.interface.kmeans.GroupSums`."""

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> None:
        self.limbs = np.zeros((n_groups, grid.limbs, X.shape[1] + 1), np.int64)
        self._X, self._weights, self._grid = read_only(X), optional(weights), grid
        self._rounder = summation.top_rounder(grid)
        self._labels = read_only(np.full(len(X), -1, np.int32))
        self._changed = 0

    def regroup(self, labels: np.ndarray) -> None:
        former, labels = self._labels, read_only(labels)
        rows = (former != labels).nonzero()[0]
        self._move(rows, former, labels)
        self._labels = labels
        self._changed += len(rows)

    def _move(self, rows: np.ndarray, former: np.ndarray, labels: np.ndarray) -> None:
        n_groups, n_limbs, width = self.limbs.shape
        limbs_of_thread = {threading.get_ident(): self.limbs}

        def move(start: int, stop: int) -> None:
            thread = threading.get_ident()
            if thread not in limbs_of_thread:
                limbs_of_thread[thread] = np.zeros_like(self.limbs)
            moves = rows[start:stop], former, labels
            limbs = limbs_of_thread[thread]
            _move_rows(self._X, self._weights, *moves, self._rounder, np.empty(width), limbs)

        cost = 16 * n_limbs * (width + 16)  # of a row, in coordinate differences
        step = max(SLICE_TERMS // cost, _ROWS_PER_GROUP_TO_SHARE * n_groups)
        run_slices(None, len(rows), step, move)
        for limbs in list(limbs_of_thread.values())[1:]:
            self.limbs += limbs

    def means(self, previous: np.ndarray, unit_length: bool) -> Means:
        centers = np.empty(previous.shape)
        shifts, weights = np.empty(len(previous)), np.empty(len(previous))
        sums = np.empty(self.limbs.shape[2])
        scratch = np.empty(len(sums), np.int64), sums, np.empty(LANES)
        results = centers, shifts, weights
        _means(self.limbs, self._grid.unit, read_only(previous), unit_length, scratch, results)
        summary, self._changed = summation.summarize(self._changed, shifts, weights), 0
        return Means(centers, lambda: summary)


group_sums = CpuGroupSums
running_means = partial(summation.running_means, np, CpuGroupSums)


@compiled
def _move_rows(
    X: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    former: np.ndarray,
    labels: np.ndarray,
    top_rounder: float,
    terms: np.ndarray,
    limbs: np.ndarray,
) -> None:
    for i, row in enumerate(rows):
        prefetch_row(X, rows[min(i + _ROWS_AHEAD, len(rows) - 1)])
        weight, rounder = weight_of(weights, row), top_rounder
        for column in range(X.shape[1]):
            terms[column] = weight * X[row, column]
        terms[-1] = weight
        source, target = former[row], labels[row]
        for limb in range(limbs.shape[1] - 1, -1, -1):
            zero = np.float64(rounder).view(np.int64)
            if source >= 0:
                for column in range(len(terms)):
                    units = np.float64(terms[column] + rounder).view(np.int64) - zero
                    limbs[source, limb, column] -= units
            for column in range(len(terms)):
                rounded = np.float64(terms[column] + rounder)
                limbs[target, limb, column] += rounded.view(np.int64) - zero
                terms[column] -= rounded - rounder
            rounder *= 2.0**-LIMB_BITS


@compiled
def _means(
    limbs: np.ndarray,
    lowest_unit: float,
    previous: np.ndarray,
    unit_length: bool,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    carries, sums, lanes = scratch
    centers, shifts, weights = results
    for group in range(len(limbs)):
        read_limbs(limbs[group], lowest_unit, carries, sums)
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
def read_limbs(limbs: np.ndarray, unit: float, carries: np.ndarray, sums: np.ndarray) -> None:
    """Turn one group's limbs into float64 sums."""
    for column in range(len(sums)):
        carries[column], sums[column] = 0, 0.0
    for limb in range(len(limbs)):
        for column in range(len(sums)):
            units = limbs[limb, column] + carries[column]
            carry = carries[column] = (units + (1 << (LIMB_BITS - 1))) >> LIMB_BITS
            sums[column] += (units - (carry << LIMB_BITS)) * unit
        unit *= 2.0**LIMB_BITS
    for column in range(len(sums)):
        sums[column] += carries[column] * unit


@inlined
def _sum_of_squares(values: np.ndarray, lanes: np.ndarray) -> float:
    for lane in range(LANES):
        lanes[lane] = 0.0
    for i in range(len(values)):
        lanes[i % LANES] += values[i] * values[i]
    return lane_sum(lanes, 0)
