"""Reads SciPy's and CuPy's sparse matrices where they live, and makes such matrices of results."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.backend.cuda import discovery, interchange
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows, compressed, dense
from gpuclust.inputs.parameters import InputError

MAX_COLUMNS = 2**31 - 2


def is_sparse(X: Any) -> bool:
    """Tell whether `X` is a sparse matrix of SciPy or CuPy, or has been read from one."""
    return isinstance(X, SparseRows) or hasattr(type(X), "tocsr")


def read_sparse(X: Any, name: str) -> SparseRows:
    """Return a non-empty 2D matrix with sorted columns and summed duplicates. Zeros stay stored."""
    if isinstance(X, SparseRows):
        return X
    if X.dtype.kind not in "fiub":
        raise InputError(f"Complex data not supported: give the parts of {name} a column each.")
    if X.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{name} has {X.shape[1]:,} columns; at most {MAX_COLUMNS:,} are supported."
        )
    rows = X if X.format == "csr" else X.copy().tocsr()  # CuPy's conversion may sort its input
    xp = _module_of(rows.data)
    with _place_of(rows.data):
        _check_structure(rows, name)
        if not rows.has_canonical_format:
            rows = rows.copy() if rows is X else rows
            rows.sum_duplicates()
        bounds = xp.ascontiguousarray(rows.indptr, np.int64)
        stored = slice(int(bounds[-1]))
        values = xp.ascontiguousarray(rows.data[stored], np.float64)
        columns = xp.ascontiguousarray(rows.indices[stored], np.int32)
        longest = int(xp.diff(bounds).max())
    return SparseRows(xp, values, columns, bounds, int(X.shape[1]), longest, X.dtype, type(rows))


def alike(*matrices: Array) -> tuple[Array, ...]:
    """Return matrices that can be searched against each other: all sparse if one is."""
    model = next((X for X in matrices if isinstance(X, SparseRows)), None)
    return tuple(in_form_of(model, X) for X in matrices)


def in_form_of(model: Array, X: Array, zeros: bool = False) -> Array:
    """Return `X` as sparse rows if `model` is such, and else dense. `zeros` has those stored."""
    if isinstance(X, SparseRows) == isinstance(model, SparseRows):
        return X
    if isinstance(X, SparseRows):
        with _place_of(X.values):
            return dense(X)
    with _place_of(X):
        xp = _module_of(X)
        if not zeros:
            return compressed(xp, X)
        full = compressed(xp, xp.ones(X.shape, bool))
        return full.but(values=X.astype(np.float64).ravel(), dtype=X.dtype)


def as_matrix(X: SparseRows, place: Callable[[Array], Array]) -> Any:
    """Return rows in the caller's class, of arrays that `place` moves where the caller's are."""
    narrow = np.int32 if X.size < 2**31 else np.int64
    parts = place(X.values.astype(X.dtype)), place(X.columns), place(X.bounds.astype(narrow))
    on_host = isinstance(parts[0], np.ndarray)
    if on_host == issubclass(X.kind, scipy.sparse.sparray | scipy.sparse.spmatrix):
        return X.kind(parts, shape=X.shape)
    return scipy.sparse.csr_array(tuple(p if on_host else p.get() for p in parts), shape=X.shape)


def _check_structure(rows: Any, name: str) -> None:
    """Neither library checks its indices, and compiled loops would follow them anywhere."""
    (n, width), bounds = rows.shape, rows.indptr
    sound = len(bounds) == n + 1 and int(bounds[0]) == 0 and bool((bounds[1:] >= bounds[:-1]).all())
    sound = sound and int(bounds[-1]) <= min(len(rows.indices), len(rows.data))
    if sound and len(columns := rows.indices[: int(bounds[-1])]):
        sound = int(columns.min()) >= 0 and int(columns.max()) < width
    if not sound:
        raise InputError(
            f"{name} is a damaged sparse matrix: its indptr or indices do not fit its shape "
            f"{(n, width)}. Build it again from its rows, columns and values."
        )


def _module_of(array: Array) -> ModuleType:
    return discovery.open_backend().xp if interchange.is_on_gpu(array) else np


def _place_of(array: Array) -> AbstractContextManager[Any]:
    return array.device if interchange.is_on_gpu(array) else nullcontext()
