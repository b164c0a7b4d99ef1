"""A model's own copy of its rows, and the search among them for the neighbours of new rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuclust.algorithms.blocks import InMemory
from gpuclust.algorithms.search.graph import related
from gpuclust.backend import budget, host_memory
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset
from gpuclust.execution.job import Job, running
from gpuclust.execution.selection import requested_device
from gpuclust.execution.store import Store
from gpuclust.inputs.arrays import gpu_of, working_dtype
from gpuclust.inputs.metrics import Metric

_PIECE_BYTES = 32 << 20


@dataclass(eq=False)
class FittedRows(Dataset):
    """Rows that nobody writes to. They are loaded once for each device and precision.

    There is no lock: two threads that load at once do equal work, and one result is kept.
    """

    is_fitted: bool = field(default=True, kw_only=True)
    _loaded: dict[tuple[str, Any], InMemory] = field(default_factory=dict, init=False)

    def load(self, backend: Backend, dtype: Any = None, beside: Array = None) -> InMemory:
        key = self._key(backend, dtype)
        if key not in self._loaded:
            points = self.metric.checked(backend, self.matrix, self.name, dtype)
            self._loaded.setdefault(key, InMemory(backend, points))
        return self._loaded[key]

    def is_loaded(self, backend: Backend, dtype: Any) -> bool:
        return self._key(backend, dtype) in self._loaded

    def device_for(self, device: str, queries: Array) -> str:
        """Return `device`, but in place of "auto" the GPU that holds the index, if one does."""
        if requested_device(device) != "auto" or gpu_of(queries) is not None:
            return device
        return next((name for name, _ in [*self._loaded] if name.startswith("cuda")), device)

    def _key(self, backend: Backend, dtype: Any) -> tuple[str, Any]:
        return backend.name, np.dtype(dtype if self.metric.keeps_rows else np.float64)


def own_copy(job: Job, matrix: Array) -> Array:
    """Copy a result of `read_matrix` where it lives, or to a temporary file if the host is full."""
    if isinstance(matrix, SparseRows):
        with job.at_home():
            return matrix.copy()
    # Integers stay as they are, since those that float64 would round have yet to be refused.
    dtype = matrix.dtype if matrix.dtype.kind in "biu" else working_dtype(matrix)
    if not isinstance(matrix, np.ndarray):
        with job.at_home():
            return matrix.astype(dtype, order="C")
    room = budget.SURELY_FREE
    if matrix.nbytes > room:
        room = host_memory.free_bytes() // 2
    if job.backend.xp is np:
        room = min(room, budget.limit() or room)
    store = Store(matrix, room)
    try:
        pieces = np.array_split(matrix, 1 + matrix.nbytes // _PIECE_BYTES)
        return store.stack(matrix.shape, dtype, pieces)
    finally:
        store.close()


@contextmanager
def comparing(
    device: str, metric: Metric, new: Array, fitted: Array
) -> Iterator[tuple[Job, Array, Array, Any]]:
    """Start a search of `new` rows among `fitted` ones. Yield both in one form, and a dtype."""
    new, fitted = metric.comparable(new, fitted)
    with running(device, effort.metric_search(metric, len(new), fitted), new, fitted) as job:
        yield job, new, fitted, working_dtype(new, fitted)


@contextmanager
def nearest_fitted(
    device: str, metric: Metric, new: Array, fitted: Array, k: int
) -> Iterator[tuple[Job, Neighbors]]:
    """Yield a job, and the `k` nearest `fitted` rows of each `new` one that are `related` to it."""
    with comparing(device, metric, new, fitted) as (job, new, fitted, dtype):
        backend = job.backend
        points = metric.checked(backend, fitted, "the fitted X", dtype)
        queries = metric.checked(backend, new, dtype=dtype, beside=points)
        found = backend.search.nearest(metric.index(backend, points), queries, k)
        yield job, related(backend, points, found)
