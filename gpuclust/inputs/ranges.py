"""The values whose distances float64 can hold, and the refusal of all others.

The pass that looks for NaN also compares magnitudes with `Powers.ordinary`, so ordinary data costs
nothing more. Only a matrix with a value outside those bounds is examined further.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.norms import FINITE, Magnitudes
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.sparse import alike, is_sparse

EXACT_INTEGERS = 2**53
"""float64 holds every integer up to this one."""

_SMALLEST, _LARGEST = sys.float_info.min, sys.float_info.max


class Powers(NamedTuple):
    """The range of sums of |difference|**p. `limit` is set if they are only compared with it."""

    p: float
    limit: float | None = None

    def ordinary(self, points: Array) -> Magnitudes:
        """Return the magnitudes at which no sum that matters overflows or underflows."""
        # A sum that overflows exceeds a finite limit, and one that underflows meets a normal one.
        overflows = self.limit is None or self.limit == math.inf
        underflows = self.limit is None or self.limit < _SMALLEST
        # Two distinct floats differ by at least the last digit of the smaller.
        least = self._resolution() * 2.0 ** (np.finfo(points.dtype).nmant + 1)
        most = (_LARGEST / points.shape[1]) ** (1 / self.p if 1 < self.p < math.inf else 1) / 2
        return Magnitudes(least if underflows else 0.0, most if overflows else math.inf)

    def check(self, backend: Backend, points: Array, name: str, beside: Array = None) -> None:
        """Refuse finite points that are too large, or too near each other or those `beside`."""
        least, most = self.ordinary(points)
        row = backend.arrays.first_row_outside(points, Magnitudes(0.0, most))
        if row is not None:
            raise RowError(
                f"{name} holds a value of magnitude above {most:.3g} in row {{row}}, so "
                f"differences to the power {self.p:g} could overflow float64. Drop rows with "
                f"extreme values, or divide {name}, and any radius, by a constant.",
                row,
            )
        if backend.arrays.first_row_outside(points, Magnitudes(least, math.inf)) is None:
            return
        if self.limit is not None or self._loses_distances(backend, points, beside):
            small = "the radius and values" if self.limit is not None else "some distances"
            raise InputError(
                f"To the power {self.p:g}, a length below {self._resolution():.3g} underflows "
                f"float64, and {small} in {name} are that small. Multiply {name}, and any radius, "
                "by a constant. In place of a large p, choose the metric 'chebyshev'."
            )

    def _resolution(self) -> float:
        """Return the least difference whose power keeps all of its digits."""
        return _SMALLEST ** (1 / self.p) if 1 < self.p < math.inf else 0.0

    def _loses_distances(self, backend: Backend, points: Array, beside: Array) -> bool:
        """Tell whether some distances underflow, unless they are negligible beside the extent."""
        resolution, matrices = self._resolution(), (points,) if beside is None else (points, beside)
        if max(map(_extent, matrices)) >= resolution * EXACT_INTEGERS:
            return False  # such as probabilities, of which some are nearly 0
        wide = [X if is_sparse(X) else backend.asarray(X, np.float64) for X in alike(*matrices)]
        index = backend.search.build_index(wide[0], math.inf)
        rows = backend.xp.arange(len(points), dtype=np.int32)

        def has_near_row(queries: Array) -> bool:
            equal, near = (
                backend.density.lowest_within(index, queries, r, rows) for r in (0.0, resolution)
            )
            return bool((equal != near).any())

        return any(map(has_near_row, wide))


def ordinary_bounds(matrix: Array, points: Array, powers: Powers | None) -> Magnitudes:
    """Return the bounds inside which the `points` made of `matrix` need no closer look."""
    least, most = FINITE if powers is None else powers.ordinary(points)
    return Magnitudes(least, min(most, _exact_magnitudes(matrix.dtype).most)).within(points.dtype)


def _exact_magnitudes(dtype: Any) -> Magnitudes:
    """Return the bounds inside which a value of this type has become a float without rounding."""
    is_long = dtype.kind in "iu" and dtype.itemsize == 8
    return Magnitudes(0.0, EXACT_INTEGERS - 1.0) if is_long else FINITE


def check_integers(given: Array, name: str) -> None:
    """Refuse an array of integers or objects, or sparse rows, that float64 would round."""
    if isinstance(given, SparseRows):  # which hold their values as floats already
        if _exact_magnitudes(given.dtype).most < max(given.max(), -given.min()):
            raise _rounded(name, "an integer")
        return
    if given.dtype.kind != "O" and _exact_magnitudes(given.dtype) == FINITE:
        return
    given = given if isinstance(given, np.ndarray) else given.get()
    for value in given[np.abs(given.astype(np.float64)) >= EXACT_INTEGERS]:
        if isinstance(value, int | np.integer) and int(value) != float(value):
            raise _rounded(name, f"the integer {value}")


def _rounded(name: str, what: str) -> InputError:
    return InputError(
        f"{name} holds {what}, which is beyond 2**53 and would be rounded in float64. Subtract "
        "each column's minimum, or convert to floats first if the rounding does not matter."
    )


def _extent(points: Array) -> float:
    """Return the widest range of a column, which for sparse rows includes zero."""
    if isinstance(points, SparseRows):
        return points.max() - points.min()
    return float((points.max(axis=0) - points.min(axis=0)).max())
