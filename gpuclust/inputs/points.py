"""Moves a matrix to a back end, and refuses values whose distances cannot be computed there."""

from typing import Any

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.sparse.rows import ARRAYS, SparseRows
from gpuclust.inputs.arrays import to_host, working_dtype
from gpuclust.inputs.parameters import RowError
from gpuclust.inputs.ranges import Powers, check_integers, ordinary_bounds

# The host checks this many values sooner than a GPU can answer.
_FEW_VALUES = 1 << 16


def to_device(backend: Backend, array: Array, dtype: Any = None) -> Array:
    """Return a NumPy or CuPy array as a C-contiguous one of the back end. It may be shared."""
    if isinstance(array, SparseRows):
        moved = {name: to_device(backend, getattr(array, name)) for name in ARRAYS}
        return array.but(xp=backend.xp, dtype=np.dtype(dtype or array.dtype), **moved)
    return backend.asarray(to_host(array) if backend.xp is np else array, dtype)


def checked_points(
    backend: Backend,
    matrix: Array,
    name: str = "X",
    dtype: Any = None,
    powers: Powers | None = None,
    beside: Array = None,
) -> Array:
    """Return the result of `read_matrix` as the back end's points: float and finite.

    Integers that would be rounded are refused, and so are values too extreme for `powers`.
    `beside` are other points to which these will be compared.
    """
    points = to_device(backend, matrix, dtype or working_dtype(matrix))
    check_points(backend, matrix, points, name, powers, beside)
    return points


def check_points(
    backend: Backend,
    matrix: Array,
    points: Array,
    name: str,
    powers: Powers | None,
    beside: Array = None,
) -> None:
    """Do the checks of `checked_points` on `points` that were made of `matrix`."""
    least, most = bounds = ordinary_bounds(matrix, points, powers)
    if isinstance(matrix, np.ndarray) and matrix.size <= _FEW_VALUES:
        with np.errstate(over="ignore"):
            sizes = np.abs(matrix.astype(points.dtype, copy=False))
        if sizes.max() <= most and not sizes[sizes < least].any():
            return
    elif backend.arrays.first_row_outside(points, bounds) is None:
        return
    row = backend.arrays.first_row_outside(points)
    if row is not None:
        raise RowError(
            f"{name} contains NaN or infinity, first in row {{row}}. "
            "Drop such rows, or fill them in, for example with sklearn.impute.SimpleImputer.",
            row,
        )
    check_integers(matrix, name)
    if powers is not None:
        powers.check(backend, points, name, beside)


def points_and_spread(backend: Backend, matrix: Array, variance: bool) -> tuple[Array, Spread]:
    """Return Euclidean `checked_points` and their `ArrayPrimitives.spread`, from one pass."""
    points, squares = to_device(backend, matrix, working_dtype(matrix)), Powers(2.0)
    spread = backend.arrays.spread(points, variance)
    least, most = ordinary_bounds(matrix, points, squares)
    if not (least <= spread.smallest and spread.largest <= most):
        check_points(backend, matrix, points, "X", squares)
    return points, spread
