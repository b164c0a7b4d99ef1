"""Single passes over all rows: their spread, their distances to their own centres, and totals."""

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cpu.distance import four_from, four_squared_distances
from gpuclust.backend.cpu.jit import compiled, inlined, read_only
from gpuclust.backend.cpu.threads import run_slices, slice_size
from gpuclust.backend.interface import Spread
from gpuclust.backend.summation import LANES

NO_WEIGHTS = read_only(np.empty(0))


def optional(weights: np.ndarray | None) -> np.ndarray:
    """Return weights for `weight_of`. An empty array stands for None, and saves a compilation."""
    return NO_WEIGHTS if weights is None else read_only(weights)


@inlined
def weight_of(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0


@inlined
def lane_sum(values: np.ndarray, start: int) -> float:
    """Return the lane sum of the 32 values from `start`, which it overwrites."""
    half = LANES // 2
    while half:
        for lane in range(start, start + half):
            values[lane] += values[lane + half]
        half //= 2
    return values[start]


def spread(X: np.ndarray, variance: bool) -> Spread:
    """See `Backend.spread`."""
    n, d = X.shape
    # Narrow rows are read several at a time, so that the inner loop fills vectors.
    together = min(max(64 // d, 1), n)
    origin, flat = np.tile(X[0], together).astype(np.float64), read_only(X).reshape(-1)
    step = max(slice_size(n, 2 * d), 256)
    parts = np.zeros((-(-n // step), 4, together * d))
    parts[:, 0] = np.inf

    def measure(start: int, stop: int) -> None:
        _measure(flat[start * d : stop * d], origin, *parts[start // step])

    run_slices(None, n, step, measure)
    smallest, largest, sums, squares = parts.swapaxes(0, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = summation.Moments(sums.reshape(-1, d).sum(axis=0), float(squares.sum()))
    mean_variance = moments.variance(n) if variance else 0.0
    greatest = np.inf if np.isnan(moments.squares) else float(largest.max())
    return Spread(float(smallest.min()), greatest, mean_variance)


@compiled
def _measure(
    values: np.ndarray,
    origin: np.ndarray,
    smallest: np.ndarray,
    largest: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for first in range(0, len(values), len(origin)):
        row = values[first : first + len(origin)]
        for i in range(len(row)):
            magnitude = abs(np.float64(row[i]))
            smallest[i] = min(smallest[i], magnitude if magnitude > 0 else np.inf)
            largest[i] = max(largest[i], magnitude)
        for i in range(len(row)):
            offset = row[i] - origin[i]
            sums[i] += offset
            squares[i] += offset * offset


def own_distances(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """See `Backend.own_distances`."""
    reduced = np.empty(len(X))
    X, centers, labels = read_only(X), read_only(centers), read_only(labels)

    def fill(start: int, stop: int) -> None:
        _own_distances(X[start:stop], centers, labels[start:stop], reduced[start:stop])

    run_slices(None, len(X), slice_size(len(X), 2 * X.shape[1] + 8), fill)
    return reduced


@compiled
def _own_distances(
    X: np.ndarray, centers: np.ndarray, labels: np.ndarray, reduced: np.ndarray
) -> None:
    for row in range(0, len(X), 4):
        a, b, c, d = four_from(row, len(X))
        own = labels[a], labels[b], labels[c], labels[d]
        found = four_squared_distances(X, (a, b, c, d), centers, own)
        reduced[a], reduced[b], reduced[c], reduced[d] = found


def total(values: np.ndarray, weights: np.ndarray | None) -> float:
    """See `Backend.total`."""
    slots = np.zeros(summation.slot_count(len(values)))
    _fill_slots(read_only(values), optional(weights), slots)
    return float(slots[::LANES].copy().sum())


@compiled
def _fill_slots(values: np.ndarray, weights: np.ndarray, slots: np.ndarray) -> None:
    for first in range(0, len(values), len(slots)):
        for slot in range(min(len(slots), len(values) - first)):
            slots[slot] += values[first + slot] * weight_of(weights, first + slot)
    for start in range(0, len(slots), LANES):
        lane_sum(slots, start)
