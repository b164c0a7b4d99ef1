"""Checks Dask arrays on the client. Their values are checked by the workers."""

import math
from typing import Any

import dask.array as da
import numpy as np

from gpuclust.inputs.arrays import read_array, read_matrix, to_host
from gpuclust.inputs.parameters import InputError


def read_rows(X: Any) -> da.Array:
    """Return a non-empty Dask matrix of numbers whose chunks have known sizes and whole rows."""
    if not isinstance(X, da.Array):
        raise InputError(
            f"X must be a Dask array, got {type(X).__name__}. Use dask.array.from_array(X), or a "
            "DataFrame's to_dask_array(lengths=True), or gpuclust without .dask on one machine."
        )
    X = _with_sizes(X)
    read_matrix(np.broadcast_to(np.zeros((), X.dtype), X.shape))
    return X.rechunk({1: -1})


def read_column(values: Any, name: str, X: da.Array) -> da.Array:
    """Return any vector with a value for each row of `X` as a Dask array."""
    column = _with_sizes(values if isinstance(values, da.Array) else da.asarray(values))
    if column.shape != X.shape[:1]:
        raise InputError(
            f"{name} must have the shape ({len(X)},), one value for each row of X, got "
            f"{column.shape}."
        )
    return column


def read_sample_weight(sample_weight: Any, X: da.Array) -> da.Array | None:
    """Return None, or a weight for each row. A single number weighs every row."""
    if sample_weight is None:
        return None
    if not isinstance(sample_weight, da.Array):
        sample_weight = to_host(read_array(sample_weight, "sample_weight"))
    if sample_weight.ndim == 0:
        return da.full(len(X), float(sample_weight), chunks=X.chunks[:1])
    return read_column(sample_weight, "sample_weight", X)


def like(X: da.Array, result: da.Array) -> da.Array:
    """Return NumPy chunks as the kind of array that `X` holds."""
    meta = da.utils.meta_from_array(X, result.ndim, result.dtype)
    return result if isinstance(meta, np.ndarray) else result.map_blocks(_as, meta, meta=meta)


def _as(chunk: np.ndarray, meta: Any) -> Any:
    return np.asarray(chunk, like=meta)


def _with_sizes(array: da.Array) -> da.Array:
    return array.persist().compute_chunk_sizes() if math.isnan(array.size) else array
