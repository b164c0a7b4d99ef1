"""Reads and builds matrices a block of rows at a time, since they may exceed the host's memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from gpuclust.backend import host_memory
from gpuclust.execution.store import Store

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 18, 16


def spans(X: np.ndarray) -> Iterator[slice]:
    """Yield the rows of each block."""
    step = max(_FEWEST_ROWS, _BLOCK_CELLS * len(X) // max(X.size, 1))
    return (slice(start, start + step) for start in range(0, len(X), step))


def stacked(shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the blocks one below the other.

    A result above half of the free memory is a read-only map of a temporary file without a name.
    """
    with closing(Store(np.empty(0), host_memory.free_bytes() // 2)) as store:
        return store.stack(shape, dtype, blocks)


def rows_with(test: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Return for each row of a vector or a matrix whether any of its values passes the test."""
    if values.ndim == 1:
        return test(values)
    return np.concatenate([test(values[span]).any(axis=1) for span in spans(values)])


def sample(X: np.ndarray, cells: int) -> np.ndarray:
    """Return a view of evenly spaced rows with about so many cells, or of all if they are fewer."""
    return X[:: max(1, min(X.size // cells, len(X) // 100))]
