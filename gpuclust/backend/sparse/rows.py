"""A matrix of compressed sparse rows, in NumPy or CuPy arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.counting import count_labels
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.device import Memory

ARRAYS = ("values", "columns", "bounds")
_FEW_ENTRIES = 4096


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row i holds float64 `values` in ascending int32 `columns`, from int64 `bounds[i]` on.

    It offers what algorithms ask of any matrix of points: its shape, and a choice of its rows.
    """

    xp: ModuleType
    values: Array
    columns: Array
    bounds: Array
    width: int
    longest: int
    """No row has more entries."""
    dtype: np.dtype
    """The caller's dtype, or another that holds every value."""
    kind: type = csr_array
    """The class in which rows go back to the caller."""
    angular: bool = False
    """Whether rows have length 1 or 0, and are compared by their cosine."""

    ndim = 2

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def size(self) -> int:
        """The number of stored entries, as in SciPy."""
        return len(self.values)

    def but(self, **changes: Any) -> "SparseRows":
        """Return these rows with other fields."""
        return replace(self, **changes)

    def copy(self) -> "SparseRows":
        """Return rows that share no memory with these."""
        return self.but(**{name: getattr(self, name).copy() for name in ARRAYS})

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds NumPy arrays only."""
        arrays, here = [getattr(self, name) for name in ARRAYS], self.xp is np
        arrays, kind = (arrays, self.kind) if here else ([a.get() for a in arrays], csr_array)
        return _on_host, (*arrays, self.width, self.longest, self.dtype, kind, self.angular)

    def min(self) -> float:
        """Return the least stored value, or 0 if that is less."""
        return min(float(self.values.min()), 0.0) if self.size else 0.0

    def max(self) -> float:
        """Return the greatest stored value, or 0 if that is more."""
        return max(float(self.values.max()), 0.0) if self.size else 0.0

    def owners(self) -> Array:
        """Return the int32 row of each entry."""
        return owners(self.xp, self.bounds, self.size)

    def __getitem__(self, rows: Any) -> "SparseRows":
        """Choose rows by a slice, a mask or their numbers."""
        xp = self.xp
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step != 1:
                return self[xp.arange(start, stop, step)]
            if stop - start == len(self):
                return self
            bounds = self.bounds[start : stop + 1]
            entries = slice(int(bounds[0]), int(bounds[-1]))
            return self._of(entries, bounds - entries.start)
        if isinstance(rows, np.ndarray) and rows.dtype != np.bool_ and self._are_few(rows):
            return self._few(rows)
        rows = xp.asarray(rows)
        rows = xp.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        if xp is np:  # SciPy copies whole rows, several times faster than an index for each entry
            part = self.as_scipy[rows]
            columns, bounds = part.indices.astype(np.int32, copy=False), part.indptr
            return self.but(values=part.data, columns=columns, bounds=bounds.astype(np.int64))
        starts = self.bounds[:-1][rows]
        bounds = bounds_of(xp, self.bounds[1:][rows] - starts)
        size = int(bounds[-1])
        return self._of(xp.arange(size) + (starts - bounds[:-1])[owners(xp, bounds, size)], bounds)

    def take(self, chosen: Array, axis: int) -> "SparseRows":
        """Choose rows, or ascending columns."""
        if axis == 0:
            return self[chosen]
        numbers = self.xp.full(self.width, -1, np.int32)
        numbers[chosen] = self.xp.arange(len(chosen), dtype=np.int32)
        renumbered = self.but(columns=numbers[self.columns], width=len(chosen))
        return renumbered.where(renumbered.columns >= 0)

    def where(self, kept: Array) -> "SparseRows":
        """Return the entries of a mask."""
        return self._of(self.xp.flatnonzero(kept), bounds_of(self.xp, kept)[self.bounds])

    def row_sums(self, terms: Array) -> Array:
        """Add up one integer or flag for each entry, by row."""
        before = bounds_of(self.xp, terms)
        return before[self.bounds[1:]] - before[self.bounds[:-1]]

    def empty_rows(self) -> Array:
        """Return the mask of rows that are all zeros, stored or not."""
        return self.row_sums(self.values != 0) == 0

    @cached_property
    def as_scipy(self) -> csr_array:
        """Host rows over the same entries. With 64-bit bounds, SciPy would copy the columns."""
        bounds = self.bounds.astype(np.int32) if self.size < 2**31 else self.bounds
        return csr_array((self.values, self.columns, bounds), self.shape)

    @cached_property
    def _host_bounds(self) -> np.ndarray:
        return self.bounds if self.xp is np else self.bounds.get()

    def _are_few(self, rows: np.ndarray) -> bool:
        return len(rows) * self.size <= _FEW_ENTRIES * len(self)

    def _few(self, rows: np.ndarray) -> "SparseRows":
        """Choose a few rows by listing their entries on the host, which beats SciPy and a GPU."""
        starts = self._host_bounds[:-1][rows]
        sizes = self._host_bounds[1:][rows] - starts
        bounds = bounds_of(np, sizes)
        entries = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
        return self._of(self.xp.asarray(entries), self.xp.asarray(bounds))

    def _of(self, entries: Any, bounds: Array) -> "SparseRows":
        return self.but(values=self.values[entries], columns=self.columns[entries], bounds=bounds)


def _on_host(*fields: Any) -> SparseRows:
    return SparseRows(np, *fields)


def bounds_of(xp: ModuleType, sizes: Array) -> Array:
    """Return the int64 offsets of segments of these sizes, from 0 to their total."""
    return xp.cumsum(xp.concatenate([xp.zeros(1, sizes.dtype), sizes]), dtype=np.int64)


def owners(xp: ModuleType, bounds: Array, size: int) -> Array:
    """Return the int32 segment of each of the `size` places that `bounds` divide."""
    return xp.cumsum(count_labels(xp, bounds, size + 1)[:size], dtype=np.int32) - 1


def compressed(xp: ModuleType, X: Array) -> SparseRows:
    """Return any matrix as sparse rows."""
    if isinstance(X, SparseRows):
        return X
    (n, width), flat = X.shape, X.ravel()
    places = xp.flatnonzero(flat != 0)
    bounds = xp.searchsorted(places, xp.arange(n + 1) * width).astype(np.int64)
    values, columns = flat[places].astype(np.float64), (places % width).astype(np.int32)
    return SparseRows(xp, values, columns, bounds, width, int(xp.diff(bounds).max()), X.dtype)


def dense(X: Array) -> Array:
    """Return a few rows of any matrix as a dense one."""
    if not isinstance(X, SparseRows):
        return X
    matrix = X.xp.zeros(X.shape, X.dtype)
    matrix[X.owners(), X.columns] = X.values.astype(X.dtype)
    return matrix


def folded(backend: Memory, X: Array, most: int) -> np.ndarray:
    """Return a few rows on the host, in float64. Sparse columns are added up into `most`."""
    if not isinstance(X, SparseRows):
        return backend.to_host(X).astype(np.float64)
    rows, columns, values = map(backend.to_host, (X.owners(), X.columns, X.values))
    matrix = np.zeros((len(X), min(X.width, most)))
    np.add.at(matrix, (rows, columns % most), values)
    return matrix
