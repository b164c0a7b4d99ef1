"""Reads input of which some rows cannot be clustered, or some distances are unknown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import working_dtype
from gpuclust.inputs.metrics import Metric, Precomputed, require_square
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.points import check_points, to_device
from gpuclust.inputs.ranges import ordinary_bounds

NOISE, INFINITE, MISSING = -1, -2, -3
"""scikit-learn's labels for noise, and for rows that hold infinity or NaN."""


def is_noise(labels: Array) -> Array:
    """Return which numeric labels are one of those three, and so name no cluster."""
    return (labels == NOISE) | (labels == INFINITE) | (labels == MISSING)


class Kept(NamedTuple):
    """The rows that are clustered, and the label that each row gets if it is left out."""

    rows: np.ndarray
    fallback: np.ndarray

    @property
    def everyone(self) -> bool:
        """Whether no row is left out."""
        return len(self.rows) == len(self.fallback)

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Extend the kept rows' labels to all rows."""
        return self._extend(labels, self.fallback)

    def scores(self, scores: np.ndarray, left_out: float) -> np.ndarray:
        """Extend the kept rows' scores to all rows. A row with NaN scores NaN."""
        if self.everyone:
            return scores
        return self._extend(scores, np.where(self.fallback == MISSING, np.nan, left_out))

    def _extend(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.everyone:
            return values
        extended = others.astype(values.dtype)
        extended[self.rows] = values
        return extended


def keep_rows(
    backend: Backend, matrix: Array, X: Array, metric: Metric, weights: np.ndarray | None = None
) -> Kept:
    """Keep the finite rows that have weight. Among given distances, infinity means far apart.

    `X` is `floats` of `matrix`. Kept rows that float64 cannot measure are refused.
    """
    xp, is_matrix = backend.xp, isinstance(metric, Precomputed)
    fallback = np.full(len(X), NOISE, np.int8)
    bounds = ordinary_bounds(matrix, X, metric.powers())
    if unusual := backend.arrays.first_row_outside(X, bounds) is not None:
        missing = backend.to_host(_rows_with(xp.isnan, X))
        if is_matrix and missing.any():
            problem = "Precomputed distances contain NaN, first in row {row}."
            raise RowError(f"{problem} Write infinity for an unknown distance.", missing.argmax())
        if not is_matrix:
            fallback[backend.to_host(_rows_with(xp.isinf, X))] = INFINITE
            fallback[missing] = MISSING
    usable = fallback == NOISE if weights is None else (fallback == NOISE) & (weights > 0)
    is_whole = matrix.dtype.kind in "iu"
    if unusual and usable.any() and (is_whole or not is_matrix):
        # A kept row stands in for the others, so that a message still names the right row.
        rows = X.take(
            to_device(backend, np.where(usable, np.arange(len(X)), usable.argmax())), axis=0
        )
        check_points(backend, matrix if is_whole else rows, rows, "X", metric.powers())
    return Kept(np.flatnonzero(usable), fallback)


def _rows_with(test: Callable[[Array], Array], X: Array) -> Array:
    return X.row_sums(test(X.values)) > 0 if isinstance(X, SparseRows) else test(X).any(axis=1)


def floats(backend: Backend, matrix: Array, *others: Array) -> Array:
    """Return `matrix` on the back end, in a float type that also holds the `others`."""
    return to_device(backend, matrix, working_dtype(matrix, *others))


def symmetric(backend: Backend, D: Array) -> Array:
    """Return the lesser of the two entries for each pair of a matrix, if they are close."""
    xp = backend.xp
    if isinstance(require_square(D), SparseRows):
        return D  # which `bridged_graph` completes
    if bool((D == D.T).all()):
        return D
    apart = ~xp.isclose(D, D.T, rtol=1e-4, atol=1e-7)
    if bool(apart.any()):
        row, column = divmod(int(apart.argmax()), len(D))
        raise InputError(
            f"Precomputed distances must be symmetric, but X[{row}, {column}] is "
            f"{float(D[row, column]):g} and X[{column}, {row}] is {float(D[column, row]):g}. "
            "Pass (X + X.T) / 2."
        )
    return to_device(backend, xp.minimum(D, D.T))
