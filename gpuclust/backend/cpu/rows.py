"""Primitives that look at one row at a time."""

import math

import numpy as np

from gpuclust.backend.cpu.jit import compiled
from gpuclust.backend.cpu.threads import run_slices

SLICE_VALUES = 1 << 19


def rows_per_slice(X: np.ndarray) -> int:
    """Return how many rows make a slice of one pass over `X`."""
    return max(1, SLICE_VALUES // max(1, X.shape[1]))


def sample_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` rows, the same on every call, and in no step with periodic data."""
    if len(X) <= count:
        return X
    return X[np.random.default_rng(0).choice(len(X), count, replace=False)]


def first_nonfinite_row(X: np.ndarray) -> int | None:
    """Return the first row that holds NaN or infinity."""
    found = []

    def check(start: int, stop: int) -> None:
        finite = np.isfinite(X[start:stop])
        if not finite.all():
            found.append(start + int(finite.all(axis=1).argmin()))

    run_slices(None, len(X), 2 * rows_per_slice(X), check)
    return min(found, default=None)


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
