"""Reads and builds matrices a block of rows at a time, since they may exceed the host's memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from gpuclust.backend import host_memory
from gpuclust.execution.store import Store
from gpuclust.jit.threads import run_slices

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 18, 16
_BLOCKS_PER_SLICE = 8


def spans(X: np.ndarray) -> Iterator[slice]:
    """Yield the rows of each block."""
    step = _block_rows(X.shape)
    return (slice(start, start + step) for start in range(0, len(X), step))


def stacked(shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the blocks one below the other.

    A result above half of the free memory is a read-only map of a temporary file without a name.
    """
    with closing(Store(np.empty(0), host_memory.free_bytes() // 2)) as store:
        return store.stack(shape, dtype, blocks)


def built(
    shape: tuple[int, ...], dtype: Any, fill: Callable[[slice, np.ndarray], object]
) -> np.ndarray:
    """Like `stacked`, for blocks that `fill(span, block)` can write in any order, on all cores."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= host_memory.free_bytes() // 2:
        whole = np.empty(shape, dtype)
        in_parallel(whole, lambda span: fill(span, whole[span]))
        return whole
    blank = np.broadcast_to(np.zeros((), dtype), shape)

    def filled(span: slice) -> np.ndarray:
        fill(span, block := blank[span].copy())
        return block

    return stacked(shape, dtype, map(filled, spans(blank)))


def can_edit(X: np.ndarray, dtype: Any) -> bool:
    """Tell whether `edited` needs no copy, if it may overwrite."""
    return X.dtype == dtype and X.flags.writeable


def edited(
    X: np.ndarray, dtype: Any, edit: Callable[[np.ndarray], object], overwrite: bool
) -> np.ndarray:
    """Return `X` as `dtype`, after `edit` has changed each block. `overwrite` may spare a copy."""
    if overwrite and can_edit(X, dtype):
        in_parallel(X, lambda span: edit(X[span]))
        return X

    def fill(span: slice, block: np.ndarray) -> None:
        block[:] = X[span]
        edit(block)

    return built(X.shape, dtype, fill)


def in_parallel(X: np.ndarray, work: Callable[[slice], object]) -> None:
    """Call `work` with the rows of each block, in any order and on any thread."""
    step = _block_rows(X.shape)

    # Threads whose blocks are neighbours would wait for each other's first touch of a huge page.
    def several(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            work(slice(first, first + step))

    run_slices(None, len(X), _BLOCKS_PER_SLICE * step, several)


def looked_up(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `values[codes]` for two vectors, on all cores."""
    return built(
        codes.shape, values.dtype, lambda span, out: values.take(codes[span], out=out, mode="clip")
    )


def rows_with(test: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Return for each row of a vector or a matrix whether any of its values passes the test."""
    if values.ndim == 1:
        return test(values)
    return np.concatenate([test(values[span]).any(axis=1) for span in spans(values)])


def sample(X: np.ndarray, cells: int) -> np.ndarray:
    """Return a view of evenly spaced rows with about so many cells, or of all if they are fewer."""
    return X[:: max(1, min(X.size // cells, len(X) // 100))]


def _block_rows(shape: tuple[int, ...]) -> int:
    return max(_FEWEST_ROWS, _BLOCK_CELLS * shape[0] // max(math.prod(shape), 1))
