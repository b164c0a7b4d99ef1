"""One call's stay on a device: arrays in, and results out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust.backend.cuda import discovery
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.execution import selection
from gpuclust.execution.footprint import require_room
from gpuclust.inputs.arrays import gpu_of, to_host
from gpuclust.inputs.points import to_device
from gpuclust.inputs.sparse import as_matrix


@dataclass
class Job:
    """The back end that does the work, and the GPU that the input came from, if any."""

    backend: Backend
    home: int | None

    @property
    def device_name(self) -> str:
        """The value of `device_`."""
        return self.backend.name

    def take(self, array: Array, dtype: Any = None) -> Array:
        """Return a NumPy or CuPy array as a C-contiguous one of the back end. It may be shared."""
        return to_device(self.backend, array, dtype)

    def give(self, array: Array) -> Array:
        """Return a result where the input lives: as NumPy on the host, as CuPy on its GPU."""
        if isinstance(array, SparseRows):
            return as_matrix(array, self.give)
        if gpu_of(array) == self.home:
            return array
        if self.home is None:
            return to_host(array)
        with self.at_home() as xp:
            return xp.asarray(array)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return room for a result where the input lives, for `put` to fill piece by piece."""
        with self.at_home() as xp:
            return xp.empty(shape, dtype)

    def put(self, piece: Array, array: Array) -> None:
        """Copy an array of the back end into a piece of the result of `empty`."""
        # Narrowed before it travels. On the host, the assignment does that without a copy.
        given = self.give(array if gpu_of(array) is None else array.astype(piece.dtype, copy=False))
        with self.at_home():
            piece[...] = given

    @contextmanager
    def at_home(self) -> Iterator[ModuleType]:
        """Make the place where the input lives current, and yield NumPy or CuPy."""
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
