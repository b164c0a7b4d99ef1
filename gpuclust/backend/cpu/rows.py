"""Primitives that look at one row at a time."""

import math

import numpy as np

from gpuclust.backend.cpu.jit import compiled, read_only
from gpuclust.backend.cpu.threads import run_slices
from gpuclust.backend.norms import Magnitudes

SLICE_VALUES = 1 << 19


def rows_per_slice(X: np.ndarray) -> int:
    """Return how many rows make a slice of one pass over `X`."""
    return max(1, SLICE_VALUES // max(1, X.shape[1]))


def sample_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` rows, the same on every call, and in no step with periodic data."""
    if len(X) <= count:
        return X
    return X[np.random.default_rng(0).choice(len(X), count, replace=False)]


def first_nonfinite_row(X: np.ndarray, bounds: Magnitudes) -> int | None:
    """See `Backend.first_nonfinite_row`."""
    found, (least, most) = [], np.array(bounds.within(X.dtype), X.dtype)

    def check(start: int, stop: int) -> None:
        place = _first_outside(read_only(X[start:stop].ravel()), least, most)
        if place >= 0:
            found.append(start + place // X.shape[1])

    run_slices(None, len(X), 2 * rows_per_slice(X), check)
    return min(found, default=None)


@compiled
def _first_outside(values: np.ndarray, least: float, most: float) -> int:
    # A minimum, unlike an early return, lets the loop fill vectors.
    first = len(values)
    for place in range(len(values)):
        magnitude = abs(values[place])
        inside = (magnitude <= most) & ((magnitude >= least) | (magnitude == 0))
        first = min(first, len(values) if inside else place)
    return first if first < len(values) else -1


def unit_rows(X: np.ndarray) -> np.ndarray:
    """Return the rows at length 1, in float64. A zero row becomes NaN."""
    out = np.empty(X.shape)

    def fill(start: int, stop: int) -> None:
        out[start:stop] = X[start:stop]
        _normalize(out[start:stop])

    run_slices(None, len(X), rows_per_slice(X), fill)
    return out


@compiled
def _normalize(X: np.ndarray) -> None:
    for i in range(len(X)):
        # Dividing by the largest magnitude first keeps the squares from overflowing or vanishing.
        largest = 0.0
        for column in range(X.shape[1]):
            largest = max(largest, abs(X[i, column]))
        total = 0.0
        for column in range(X.shape[1]):
            X[i, column] /= largest
            total += X[i, column] * X[i, column]
        length = math.sqrt(total)
        for column in range(X.shape[1]):
            X[i, column] /= length
