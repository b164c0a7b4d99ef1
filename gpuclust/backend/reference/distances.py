"""The distance itself, and its sums over segments."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.distances import Band, TakeTile
from gpuclust.backend.norms import Custom, Form, Grouped, Norm, from_reduced, is_whole, power
from gpuclust.backend.reference.arrays import as_float64, require_small
from gpuclust.backend.sparse.loops import NEAR


def reduced(X: Array, Y: Array, p: float) -> np.ndarray:
    return measure(X, Y, p, zero_row=2.0)


def within(X: Array, Y: Array, p: float, limit: float) -> np.ndarray:
    return measure(X, Y, p) <= limit


def measure(X: Array, Y: Array, norm: Norm | Custom, zero_row: float = 4.0) -> np.ndarray:
    """Return the reduced distances under any norm, as a search sees them.

    Sparse unit rows are compared as `sparse.loops` says, which puts a zero row at `zero_row`.
    """
    require_small(len(X), len(Y), passes=X.shape[1])
    if isinstance(norm, Custom):
        return norm.measure(X, Y)
    a, b = as_float64(X), as_float64(Y)
    if isinstance(norm, Grouped):
        ends = pairwise(np.cumsum([0, *(group.width for group in norm.groups)]))
        groups = zip(ends, norm.groups, strict=True)
        near = [_p_norm(a[:, i:j], b[:, i:j], group.p) <= group.limit for (i, j), group in groups]
        return np.where(np.all(near, axis=0), 0.0, np.inf)
    found, angular = _p_norm(a, b, norm), [getattr(rows, "angular", False) for rows in (X, Y)]
    zero = np.logical_or.outer(angular[0] & ~a.any(axis=1), angular[1] & ~b.any(axis=1))
    if not all(angular):  # beside a dense centre, a zero row has length 1 in a column of its own
        return found + zero
    chords = 2 - 2 * sum(np.multiply.outer(x, y) for x, y in zip(a.T, b.T, strict=True))
    return np.where(zero, zero_row, np.where(chords < NEAR, found, np.minimum(chords, 4.0)))


@np.errstate(over="ignore")
def _p_norm(X: np.ndarray, Y: np.ndarray, p: float) -> np.ndarray:
    """The definition on which every decision rests."""
    found = np.zeros((len(X), len(Y)))
    for x, y in zip(X.T, Y.T, strict=True):
        gaps = np.abs(x[:, None] - y)
        # `float_power` is the C library's. On some processors `**` rounds otherwise.
        term = power(gaps, p) if is_whole(p) or p == np.inf else np.float_power(gaps, p)
        found = np.maximum(found, term) if p == np.inf else found + term
    return found


def _matrix(X: Array, Y: Array | None, norm: float | Custom, form: Form) -> np.ndarray:
    found = measure(X, X if Y is None else Y, norm, zero_row=2.0)
    if Y is None:
        np.fill_diagonal(found, 0)
    return found if isinstance(norm, Custom) else from_reduced(np, found, norm, form)


def in_tiles(X: Array, Y: Array | None, p: float, form: Form, take: TakeTile) -> None:
    take(slice(None), slice(None), _matrix(X, Y, p, form))


class Segments:
    """The `SegmentDistances` of a full matrix, in one band."""

    def __init__(self, D: np.ndarray) -> None:
        self._D, self.stride = D, len(D)

    def bands(self, bounds: np.ndarray, extremes: bool) -> Iterator[Band]:
        first = int(bounds[-1]) % len(self._D)
        segments = [self._D[first:, start:stop] for start, stop in pairwise(bounds)]
        sums, least, most = (
            np.array([reduction(segment, axis=1) for segment in segments])
            for reduction in (np.sum, np.min, np.max)
        )
        yield Band(first, len(self._D), sums, *((least, most) if extremes else (None, None)))


def by_segment(X: Array, order: np.ndarray, norm: float | Custom, form: Form) -> Segments:
    return Segments(_matrix(X[order], None, norm, form))


def matrix_by_segment(D: np.ndarray, order: np.ndarray) -> Segments:
    return Segments(as_float64(D)[np.ix_(order, order)])


def sum_segments(values: np.ndarray, members: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.array([values[members[start:stop]].sum(axis=0) for start, stop in pairwise(bounds)])
