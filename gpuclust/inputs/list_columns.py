"""Reads a column that holds a list in each row, as embeddings are often stored, as a matrix.

The column may be pandas', Polars' or Arrow's, an array of objects, or the only one in a frame.
"""

import sys
from typing import Any

import numpy as np

from gpuclust.inputs.parameters import RowError


def list_column(values: Any) -> Any:
    """Return a list column as Arrow's chunked array or as a vector of objects, or else None."""
    pandas, polars, arrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(values, pandas.DataFrame | pandas.Series):
        if values.shape[1:] not in ((), (1,)):
            return None
        column = values.iloc[:, 0] if values.ndim == 2 else values
        values = column.to_numpy() if column.dtype == object else column.array
    if pandas and arrow and isinstance(getattr(values, "dtype", None), pandas.ArrowDtype):
        values = arrow.array(values)
    if polars and isinstance(values, polars.DataFrame) and values.width == 1:
        values = values.to_series()
    if polars and isinstance(values, polars.Series):
        is_nested = isinstance(values.dtype, polars.List | polars.Array)
        return _of_arrow(values.to_arrow()) if is_nested else None
    if arrow and isinstance(values, arrow.Table | arrow.RecordBatch) and values.num_columns == 1:
        values = values.column(0)
    if arrow and isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _of_arrow(values)
    if isinstance(values, np.ndarray) and values.dtype == object and values.shape[1:] in ((), (1,)):
        cells = values.ravel()
        return cells if is_list(next((c for c in cells if not is_null(c)), None)) else None
    return None


def list_rows(column: Any, name: str) -> np.ndarray | list[Any]:
    """Return the rows of a result of `list_column`: for one chunk of Arrow's, without a copy.

    A null inside a list becomes NaN, as in any other matrix.
    """
    if isinstance(column, np.ndarray):
        check_lengths(np.array([len(cell) if is_list(cell) else -1 for cell in column]), name)
        return column.tolist()
    import pyarrow.compute

    if len(column) == 0:
        return np.empty((0, 0))
    lengths = pyarrow.compute.list_value_length(column).fill_null(-1).to_numpy()
    check_lengths(lengths, name)
    parts = [part.flatten().to_numpy(zero_copy_only=False) for part in column.chunks if len(part)]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return values.reshape(len(column), int(lengths[0]))


def is_list(cell: Any) -> bool:
    """Tell whether a cell holds a list, a tuple or an array."""
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _of_arrow(column: Any) -> Any:
    import pyarrow as pa

    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if isinstance(column.type, pa.BaseExtensionType):  # such as a tensor of fixed shape
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    views = pa.ListViewType | pa.LargeListViewType
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType | views
    return column if isinstance(column.type, lists) else None


def is_null(cell: Any) -> bool:
    """Tell whether a cell is None, NaN or pandas' NA."""
    absent = cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)
    return absent or (isinstance(cell, float) and cell != cell)


def check_lengths(lengths: np.ndarray, name: str) -> None:
    """Refuse rows of unequal `lengths`, and those of -1, which hold no list."""
    if (missing := lengths < 0).any():
        raise RowError(
            f"{name} is a column of lists, but row {{row}} is null or holds no "
            "list. Drop such rows, or fill them in.",
            missing.argmax(),
        )
    if (odd := lengths != lengths[:1]).any():
        raise RowError(
            f"{name} is ragged: row {{row}} has {lengths[odd.argmax()]} values and row 0 has "
            f"{lengths[0]}. Give every row the same length.",
            odd.argmax(),
        )
