"""Reads array-like objects as NumPy or CuPy arrays of numbers, leaving them where they live."""

import sys
from collections.abc import Sized
from typing import Any

import numpy as np

from gpuclust.backend.cuda import interchange
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.list_columns import check_lengths, is_list, list_column, list_rows
from gpuclust.inputs.parameters import InputError
from gpuclust.inputs.ranges import EXACT_INTEGERS, check_integers
from gpuclust.inputs.sparse import as_matrix, is_sparse, read_sparse

MAX_ROWS = 2**31 - 1


def read_matrix(X: Any, name: str = "X", *, sparse: bool = False) -> Array:
    """Return `X` as a non-empty matrix of real numbers, in its own dtype and layout.

    With `sparse`, a sparse matrix is taken too, and comes back as `SparseRows`.
    """
    compressed = sparse and is_sparse(X)
    matrix = X if compressed else read_array(X, name)
    shape = tuple(matrix.shape)
    if len(shape) != 2:
        raise InputError(
            f"{name} must be a 2D array with a row for each sample, got the shape {shape}. Reshape "
            f"your data: {name}.reshape(-1, 1) for one feature, {name}.reshape(1, -1) for one "
            f"sample, {name}.reshape(len({name}), -1) for more than two dimensions."
        )
    if 0 in shape:
        raise InputError(
            f"{name} is empty: it has 0 {'sample' if shape[0] == 0 else 'feature'}(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    if shape[0] > MAX_ROWS:
        raise InputError(f"{name} has {shape[0]:,} rows; at most {MAX_ROWS:,} are supported.")
    return read_sparse(matrix, name) if compressed else matrix


def read_array(values: Any, name: str) -> Array:
    """Return `values` as an array of real numbers: CuPy's if they are on a GPU, else NumPy's."""
    is_plain = type(values) is np.ndarray and values.dtype.kind != "O"
    array = values if is_plain else _unwrap(values, name)
    kind = array.dtype.kind
    if kind in "fiub" or np.can_cast(array.dtype, np.float32):
        return array
    if kind in "OUST":
        return _parse_cells(array, name)
    if kind == "c":
        raise InputError(f"Complex data not supported: give the parts of {name} a column each.")
    raise InputError(f"{name} has the dtype {array.dtype}. Convert it to plain numbers.")


def unlisted(X: Any, name: str = "X") -> Any:
    """Return a list column as a matrix, and anything else as it is."""
    return X if list_column(X) is None else read_array(X, name)


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns. A frame of one list column is a matrix without any."""
    if not hasattr(X, "columns") or is_sparse(X):
        return None
    if list_column(X.head(1).to_pandas() if is_cudf(X) else X) is not None:
        return None
    return list(X.column_names if hasattr(type(X), "column_names") else X.columns)


def gpu_of(array: Array) -> int | None:
    """Return the GPU that holds a NumPy or CuPy array, or None for the host."""
    if isinstance(array, SparseRows):
        array = array.values
    return None if isinstance(array, np.ndarray) else int(array.device.id)


def to_host(array: Array) -> Array:
    """Return a NumPy or CuPy array as a NumPy one, and sparse rows as SciPy's."""
    if isinstance(array, SparseRows):
        return as_matrix(array, to_host)
    return array if gpu_of(array) is None else interchange.to_host(array)


def working_dtype(*arrays: Array) -> type[np.floating]:
    """Return float32 if it holds every value of these arrays' dtypes, else float64."""
    return np.float32 if all(np.can_cast(a.dtype, np.float32) for a in arrays) else np.float64


def result_dtype(*arrays: Array) -> type[np.floating]:
    """Return the dtype of centres and distances by scikit-learn's rule: float32 stays float32."""
    return np.float32 if all(a.dtype == np.float32 for a in arrays) else np.float64


def is_cudf(values: Any) -> bool:
    """Tell whether `values` is a frame, a series or an index of cuDF. This does not import it."""
    cudf = sys.modules.get("cudf")
    return cudf is not None and isinstance(values, cudf.DataFrame | cudf.Series | cudf.Index)


def _unwrap(values: Any, name: str) -> Array:
    if is_cudf(values):
        return _from_cudf(values, name)
    if (column := list_column(values)) is not None:
        values = list_rows(column, name)
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(values, torch.Tensor)
    if is_sparse(values):
        raise InputError(
            f"{name} is sparse ({type(values).__name__}), but dense data is required here. Pass "
            f"{name}.toarray(), or make wide data narrow and dense with TruncatedSVD."
        )
    if is_tensor and "sparse" in str(values.layout):
        raise InputError(f"{name} is a sparse tensor. Pass a CSR matrix of SciPy or CuPy instead.")
    if is_tensor:
        values = values.detach()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16 or float8
        if not values.is_cuda:
            return values.numpy(force=True)
    if interchange.is_on_gpu(values):
        return interchange.view(values)
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.float64), np.nan)  # refused later, by row
    if hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
        return np.from_dlpack(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        check_lengths(np.array([len(row) if isinstance(row, Sized) else 1 for row in values]), name)
        raise InputError(f"{name} is no array: {error}") from error
    _check_promoted(values, array, name)
    return array


def _from_cudf(values: Any, name: str) -> Array:
    """Return a CuPy array with NaN for nulls. Text and the like are parsed on the host."""
    dtypes = values.dtypes if values.ndim == 2 else [values.dtype]
    if any(getattr(dtype, "kind", "O") not in "fiub" for dtype in dtypes):
        return _unwrap(values.to_pandas(), name)
    if values.isna().to_cupy().any() if values.ndim == 2 else values.hasnans:
        array = values.astype("float64").to_cupy(na_value=np.nan)
    else:
        array = values.to_cupy()
    _check_promoted(values, array, name)
    return array


def _check_promoted(values: Any, array: Array, name: str) -> None:
    """Refuse integers that were rounded because a list or a frame holds floats as well."""
    is_sequence = isinstance(values, list | tuple)
    is_mixed_frame = hasattr(values, "columns") and len(set(getattr(values, "dtypes", ()))) > 1
    if not (is_sequence or is_mixed_frame) or array.dtype != np.float64:
        return
    large = abs(array) >= EXACT_INTEGERS
    if not large.any():
        return
    if is_sequence:
        check_integers(np.array(values, object), name)
        return
    for column, has_large in zip(values.columns, large.any(axis=0).tolist(), strict=True):
        if has_large:
            series = values[column].to_pandas() if is_cudf(values) else values[column]
            check_integers(np.asarray(series), f"Column {column!r} of {name}")


def _parse_cells(array: np.ndarray, name: str) -> np.ndarray:
    """Convert objects or text. Only a failure pays for the slow search for the cell to blame."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and array.dtype.kind == "O":
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        numbers = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for place, cell in np.ndenumerate(array):
            try:
                float(cell)
            except (TypeError, ValueError, OverflowError) as error:
                axes = zip(("row", "column"), place, strict=False)
                where = ", ".join(f"{axis} {number}" for axis, number in axes)
                where = f"{where} (counting from 0)" if where else "its only cell"
                remedy = "Fill the cell in, or drop its row or column."
                if is_list(cell):
                    remedy = "A column of lists of numbers is a matrix: pass it alone."
                raise InputError(f"{name} has no number in {where}: {error}. {remedy}") from None
        raise
    check_integers(array[np.abs(numbers) >= EXACT_INTEGERS], name)
    return numbers
