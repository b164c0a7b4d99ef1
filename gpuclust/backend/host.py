"""The memory of the host, which the CPU back end and the reference share."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend import host_memory


class HostReader(NamedTuple):
    """An `interface.device.Reader` of views, or of copies where the layout needs them.

    The operating system reads ahead in a memory map.
    """

    X: np.ndarray
    dtype: Any
    bounds: np.ndarray

    def read(self, number: int) -> np.ndarray:
        rows = self.X[self.bounds[number] : self.bounds[number + 1]]
        return np.asarray(rows, self.dtype, order="C")

    def rest(self) -> None:
        """Nothing is under way between reads."""

    def close(self) -> None:
        """Nothing is held between reads."""


class Host:
    """An `interface.device.Memory` of NumPy arrays."""

    xp: ModuleType = np

    def asarray(self, array: Any, dtype: Any = None) -> np.ndarray:
        return np.asarray(array, dtype, order="C")

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array)

    def reader(self, X: np.ndarray, dtype: Any, bounds: np.ndarray, spare: int) -> HostReader:
        return HostReader(X, dtype, bounds)

    def free_bytes(self) -> int:
        return host_memory.free_bytes()

    def scratch_bytes(self) -> int:
        return host_memory.scratch_bytes()
