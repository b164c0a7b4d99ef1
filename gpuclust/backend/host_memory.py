"""The memory of the host: how much is free, and its use by the CPU back end and the reference."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil

from gpuclust.backend import budget

CONTROL_GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")
# For the controller of version 2, which has no name, and of version 1: the file with the limit, and
# the entries of memory.stat for what the kernel cannot drop, as it can drop cached files.
_CONTROLLERS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
_UNLIMITED = 1 << 62
_TILE_BYTES_PER_PAIR = 16
_SHORTEST_SIDE = 96


def free_bytes() -> int:
    """Return the memory that the machine, the control groups and the process's limits leave."""
    left = psutil.virtual_memory().available, *_left_by_control_groups(), *_left_by_rlimits()
    return max(min(left), 0)


def scratch_bytes() -> int:
    """Return the budget for temporary arrays: a quarter of what is free, or less on request."""
    return budget.scratch(free_bytes() // 4)


def tile_side(wanted: int) -> int:
    """Return the side of a square of pairs, such that one for each core fits the budget."""
    each = budget.scratch(_UNLIMITED) // (_TILE_BYTES_PER_PAIR * (os.cpu_count() or 1))
    return min(wanted, max(math.isqrt(each), _SHORTEST_SIDE))


def _left_by_rlimits() -> Iterator[int]:
    """Yield the room under `ulimit -v` and `ulimit -d`, which some batch schedulers set."""
    if psutil.LINUX:
        process = psutil.Process()
        for resource, usage in (psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data"):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - getattr(process.memory_info(), usage)


def _left_by_control_groups() -> Iterator[int]:
    """Yield the room in each group that has a limit. psutil sees only the whole machine."""
    for limit_file, entries in _control_groups():
        with contextlib.suppress(OSError, ValueError):  # no such file, or the limit "max"
            if (limit := int(limit_file.read_bytes())) < _UNLIMITED:
                lines = limit_file.with_name("memory.stat").read_text().splitlines()
                usage = dict(line.split() for line in lines)
                yield limit - sum(int(usage.get(entry, 0)) for entry in entries)


@functools.cache
def _control_groups() -> list[tuple[Path, tuple[str, ...]]]:
    """List the limit's file and the entries of usage, for this process's group and those above."""
    found: list[tuple[Path, tuple[str, ...]]] = []
    with contextlib.suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _CONTROLLERS:
                file, entries = _CONTROLLERS[controller]
                own = Path(name.lstrip("/"))
                # A container may see only the root, which then is its own group.
                paths = [CONTROL_GROUPS / controller / each / file for each in (own, *own.parents)]
                found += [(path, entries) for path in paths if path.exists()]
    return found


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


class HostMemory:
    """An `interface.device.Memory` of NumPy arrays."""

    xp: ModuleType = np

    def asarray(self, array: Any, dtype: Any = None) -> np.ndarray:
        return np.asarray(array, dtype, order="C")

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array)

    def reader(self, X: np.ndarray, dtype: Any, bounds: np.ndarray, spare: int) -> HostReader:
        return HostReader(X, dtype, bounds)

    def free_bytes(self) -> int:
        return free_bytes()

    def scratch_bytes(self) -> int:
        return scratch_bytes()
