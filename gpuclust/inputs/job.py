"""One call's stay on a device: arrays in, checked, and results out."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend import selection
from gpuclust.backend.cuda import discovery
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.norms import FINITE
from gpuclust.backend.sparse.rows import ARRAYS, SparseRows
from gpuclust.inputs.arrays import gpu_of, working_dtype
from gpuclust.inputs.footprint import require_room
from gpuclust.inputs.parameters import InputError
from gpuclust.inputs.ranges import Powers, check_integers, exact_magnitudes, ordinary_bounds
from gpuclust.inputs.sparse import as_matrix

# The host checks this many values sooner than a GPU can answer.
_FEW_VALUES = 1 << 16


class Job(NamedTuple):
    """The back end that does the work, and the GPU that the input came from, if any."""

    backend: Backend
    home: int | None

    def take(self, array: Array, dtype: Any = None) -> Array:
        """Return a NumPy or CuPy array as a C-contiguous one of the back end. It may be shared."""
        if isinstance(array, SparseRows):
            moved = {name: self.take(getattr(array, name)) for name in ARRAYS}
            return array.but(xp=self.backend.xp, dtype=np.dtype(dtype or array.dtype), **moved)
        if self.backend.xp is np:
            array = to_host(array)
        return self.backend.asarray(array, dtype)

    def points(
        self,
        matrix: Array,
        name: str = "X",
        dtype: Any = None,
        powers: Powers | None = None,
        beside: Array = None,
    ) -> Array:
        """Return the result of `read_matrix` as the back end's points: float and finite.

        Integers that would be rounded are refused, and so are values too extreme for `powers`.
        """
        points = self.take(matrix, dtype or working_dtype(matrix))
        self.check(matrix, points, name, powers, beside)
        return points

    def check(
        self, matrix: Array, points: Array, name: str, powers: Powers | None, beside: Array = None
    ) -> None:
        """Do the checks of `points` on those made of `matrix`, which may meet those `beside`."""
        least, most = bounds = ordinary_bounds(matrix, points, powers)
        if isinstance(matrix, np.ndarray) and matrix.size <= _FEW_VALUES:
            with np.errstate(over="ignore"):
                sizes = np.abs(matrix.astype(points.dtype, copy=False))
            if sizes.max() <= most and not sizes[sizes < least].any():
                return
        elif self.backend.arrays.first_row_outside(points, bounds) is None:
            return
        row = self.backend.arrays.first_row_outside(points)
        if row is not None:
            raise InputError(
                f"{name} contains NaN or infinity, first in row {row} (counting from 0). "
                "Drop such rows, or fill them in, for example with sklearn.impute.SimpleImputer."
            )
        if exact_magnitudes(matrix.dtype) != FINITE:
            check_integers(matrix if isinstance(matrix, SparseRows) else to_host(matrix), name)
        if powers is not None:
            powers.check(self.backend, points, name, beside)

    def measured(self, matrix: Array, variance: bool) -> tuple[Array, Spread]:
        """Return Euclidean `points` and their `ArrayPrimitives.spread`, from one pass over them."""
        points, squares = self.take(matrix, working_dtype(matrix)), Powers(2.0)
        spread = self.backend.arrays.spread(points, variance)
        least, most = ordinary_bounds(matrix, points, squares)
        if not (least <= spread.smallest and spread.largest <= most):
            self.check(matrix, points, "X", squares)
        return points, spread

    def give(self, array: Array) -> Array:
        """Return a result where the input lives: as NumPy on the host, as CuPy on its GPU."""
        if isinstance(array, SparseRows):
            return as_matrix(array, self.give)
        if gpu_of(array) == self.home:
            return array
        if self.home is None:
            return to_host(array)
        with self._at_home() as xp:
            return xp.asarray(array)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return room for a result where the input lives, for `put` to fill piece by piece."""
        with self._at_home() as xp:
            return xp.empty(shape, dtype)

    def put(self, piece: Array, array: Array) -> None:
        """Copy an array of the back end into a piece of the result of `empty`."""
        # Narrowed before it travels. On the host, the assignment does that without a copy.
        given = self.give(array if gpu_of(array) is None else array.astype(piece.dtype, copy=False))
        with self._at_home():
            piece[...] = given

    @contextmanager
    def _at_home(self) -> Iterator[ModuleType]:
        if self.home is None:
            yield np
            return
        home = discovery.open_backend(self.home)
        with selection.activated(home):
            yield home.xp


@contextmanager
def running(device: str, work: float, *arrays: Array, streams: bool = False) -> Iterator[Job]:
    """Choose the device for `work` (see `selection`) on the caller's `arrays`, and run there.

    Unless the caller `streams`, a host matrix beyond the memory budget is refused.
    """
    home = next((gpu for gpu in map(gpu_of, arrays) if gpu is not None), None)
    backend = selection.select_backend(device, work, home)
    with selection.activated(backend):
        if not streams and (work or backend.xp is not np):  # else rows are only read in place
            for array in arrays:
                if isinstance(array, np.ndarray) and array.ndim == 2:
                    require_room(backend, array)
        sparse = any(isinstance(array, SparseRows) for array in arrays)
        yield Job(backend.with_sparse_rows() if sparse else backend, home)


def to_host(array: Array) -> Array:
    """Return a NumPy or CuPy array as a NumPy one, and sparse rows as SciPy's."""
    if isinstance(array, SparseRows):
        return as_matrix(array, to_host)
    return array if gpu_of(array) is None else array.get()
