"""Device memory: poisoned, guarded, and counted against the card's size."""

import math
import weakref
from typing import Any

import numpy as np

from tests.emulator import toolchain
from tests.emulator.card import Card

_pinned: dict[int, int] = {}


class OutOfMemoryError(MemoryError):
    """Stands in for `cupy.cuda.memory.OutOfMemoryError`."""

    def __init__(self, size: int, total: int, limit: int = 0) -> None:
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes)."
        )


class _DeviceBytes:
    """The base of every NumPy array that lies in device memory."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self._owner = owner


class _Allocation:
    def __init__(self, card: Card, size: int) -> None:
        self._card, self._size, self._runtime = card, size, toolchain.runtime()
        fits = card.used_bytes + size <= card.memory
        self.address = self._runtime.emulator_allocate(size) if fits else None
        if self.address is None and card.rmm_pool is not None:
            raise MemoryError(f"std::bad_alloc: out_of_memory: failed to allocate {size} bytes")
        if self.address is None:
            raise OutOfMemoryError(size, card.used_bytes)
        # A pool could have handed out memory that these launches still use.
        self.queue, self.after = card.queue, card.queue.launched
        card.used_bytes += size
        card.counters.peak_bytes = max(card.counters.peak_bytes, card.used_bytes)

    def __del__(self) -> None:
        if self.address is not None:
            self._card.used_bytes -= self._size
            self._runtime.emulator_release(self.address)


def allocate(card: Card, shape: tuple[int, ...], dtype: np.dtype, order: str = "C") -> np.ndarray:
    """Return an array of poison in the card's memory."""
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    if min(shape, default=0) < 0:
        raise ValueError("Negative dimensions are not allowed")
    if order == "F":
        return allocate(card, shape[::-1], dtype).T
    card.refuse_in_capture("an allocation")
    allocation = _Allocation(card, math.prod(shape) * dtype.itemsize)
    interface = {"shape": shape, "typestr": dtype.str, "data": (allocation.address, False)}
    return borrow(interface, allocation)


def borrow(interface: dict[str, Any], owner: object) -> np.ndarray:
    """View the device memory that an array interface describes, keeping its owner alive."""
    return np.asarray(_DeviceBytes({**interface, "version": 3}, owner))


def is_on_device(values: object) -> bool:
    """Tell whether this is a view of device memory."""
    return isinstance(_base(values), _DeviceBytes)


def may_be_in_use(values: np.ndarray) -> bool:
    """Tell whether launches from before this device memory was allocated are unfinished."""
    owner = _base(values)._owner
    return isinstance(owner, _Allocation) and owner.queue.finished < owner.after


def may_be_written(values: np.ndarray) -> bool:
    """Tell whether the stream on which this device memory was allocated has unfinished launches."""
    owner = _base(values)._owner
    return isinstance(owner, _Allocation) and owner.queue.finished < owner.queue.launched


def allocate_pinned(size: int) -> np.ndarray:
    """Return host bytes that count as pinned. They are poison, as a pool's are not cleared."""
    buffer = np.full(size, 0xFF, np.uint8)
    _pinned[buffer.ctypes.data] = size
    weakref.finalize(buffer, _pinned.pop, buffer.ctypes.data)
    return buffer


def is_pinned(address: int) -> bool:
    """Tell whether an address lies in the result of `allocate_pinned`."""
    return any(0 <= address - start < size for start, size in _pinned.copy().items())


def _base(values: object) -> Any:
    while isinstance(values, np.ndarray):
        values = values.base
    return values
