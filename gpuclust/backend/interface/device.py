"""Where arrays live: memory, and copies to and from the host."""

from types import ModuleType
from typing import Any, Protocol, TypeAlias

Array: TypeAlias = Any
"""A NumPy array on the host, a CuPy array on a GPU."""


class Reader(Protocol):
    """Copies blocks of a host matrix to the device. It may prefetch the block after each."""

    def read(self, number: int) -> Array:
        """Return a block, C-contiguous. Drop the one before first, or three are held."""

    def rest(self) -> None:
        """Give up the block that is being prefetched."""

    def close(self) -> None:
        """Give up all memory and threads."""


class Scratch(Protocol):
    """Where temporary arrays are made, and how large they may be."""

    xp: ModuleType
    """NumPy or CuPy."""

    def scratch_bytes(self) -> int:
        """Return the budget for temporary arrays, taken from free memory."""


class Memory(Scratch, Protocol):
    """The memory of one device."""

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        """Return a C-contiguous array on this device, copying only where needed."""

    def to_host(self, array: Array) -> Array:
        """Return `array` as a NumPy array."""

    def reader(self, X: Any, dtype: Any, bounds: Any, spare: int) -> Reader:
        """Read the rows between `bounds` as `dtype`. Blocks may stay in `spare` further bytes."""

    def free_bytes(self) -> int:
        """Return how much memory could be allocated now."""
