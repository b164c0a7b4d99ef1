"""Stands in for `cupy.cuda` and the memory pool. `card.Queue` says how streams behave."""

import time
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from tests.emulator.card import Card, Queue
from tests.emulator.kernels import MAX_DYNAMIC_SHARED, CUDADriverError, Module, set_attribute
from tests.emulator.memory import OutOfMemoryError, allocate, allocate_pinned, is_pinned
from tests.emulator.nvrtc import Nvrtc

# More than one, so that work is split; few, so that small tests reach a second wave of blocks.
_MULTIPROCESSORS = 2
_CUDA_VERSION = 13000
_INVALID_DEVICE = 101
_CAPTURE_UNSUPPORTED = 900
_CAPTURE_INVALIDATED = 901
# Allocators are only ever compared.
_pool_malloc, _rmm_malloc = object(), object()


class CUDARuntimeError(RuntimeError):
    """An error of the CUDA runtime, with its number."""

    def __init__(self, status: int) -> None:
        super().__init__(f"CUDA error {status}")
        self.status = status


class DeviceHandle:
    """Stands in for `cupy.cuda.Device`."""

    def __init__(self, card: Card, device: int | None = None) -> None:
        self.id = card.current.ordinal if device is None else device
        if not 0 <= self.id < len(card.siblings):
            raise CUDARuntimeError(_INVALID_DEVICE)
        self._card = card.siblings[self.id]
        self._former: list[int] = []

    @property
    def compute_capability(self) -> str:
        return str(self._card.model.capability)

    @property
    def attributes(self) -> dict[str, int]:
        model = self._card.model
        return {
            "MultiProcessorCount": _MULTIPROCESSORS,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxSharedMemoryPerBlockOptin": model.shared_per_block,
            "MaxSharedMemoryPerMultiprocessor": model.shared_per_multiprocessor,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": model.threads_per_multiprocessor,
            "L2CacheSize": 4 << 20,
            "WarpSize": 32,
        }

    @property
    def mem_info(self) -> tuple[int, int]:
        self._card.counters.memory_queries += 1
        taken = max(self._card.used_bytes, self._card.rmm_pool or 0)
        return max(self._card.memory - taken, 0), self._card.memory

    def use(self) -> None:
        self._card.current.ordinal = self.id

    def synchronize(self) -> None:
        """Wait for the device. From any thread, that fails during a capture and breaks it."""
        for queue in self._card.capturing:
            queue.broken = True
        if self._card.capturing:
            raise CUDARuntimeError(_CAPTURE_UNSUPPORTED)
        self._card.synchronize()

    def __enter__(self) -> Self:
        self._former.append(self._card.current.ordinal)
        self.use()
        return self

    def __exit__(self, *exception: object) -> None:
        self._card.current.ordinal = self._former.pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceHandle) and other._card is self._card


class Event:
    """Stands in for `cupy.cuda.Event`."""

    done = True

    def __init__(self, card: Card, block: bool = False, disable_timing: bool = False) -> None:
        self._card, self._seconds, self._mark = card, 0.0, (card.queue, -1)

    def record(self, stream: "Stream | None" = None) -> None:
        queue = self._card.queue
        self._seconds, self._mark = time.perf_counter(), (queue, queue.waits)

    def synchronize(self) -> None:
        """There is nothing to wait for if the host has waited since the event was recorded."""
        queue, waits = self._mark
        if queue.waits == waits:
            self._card.synchronize(queue)


class Stream:
    """Stands in for `cupy.cuda.Stream`."""

    def __init__(
        self, card: Card, queue: Queue | None = None, *, non_blocking: bool = False
    ) -> None:
        self.card, self.queue = card, queue or Queue()
        self.ptr = self.queue.ptr

    def record(self, event: Event | None = None) -> Event:
        event = event or Event(self.card)
        event.record()
        return event

    def synchronize(self) -> None:
        self.card.synchronize(self.queue)

    def begin_capture(self) -> None:
        self.queue.captured, self.queue.broken = [], False
        self.card.capturing.append(self.queue)
        self.card.current.captures = True

    def end_capture(self) -> Any:
        launches, self.queue.captured = self.queue.captured or [], None
        self.card.capturing.remove(self.queue)
        self.card.current.captures = False
        if self.queue.broken:
            raise CUDARuntimeError(_CAPTURE_INVALIDATED)

        def replay() -> None:
            self.card.counters.host_launches += 1 - len(launches)
            for launch in launches:
                launch()

        return SimpleNamespace(launch=replay)

    def use(self) -> Self:
        self.card.require_current()
        self.card.current.queues[self.card.ordinal] = self.queue
        return self

    def __enter__(self) -> Self:
        self.use()
        self.card.current.entered[self.card.ordinal].append(self.queue)
        return self

    def __exit__(self, *exception: object) -> None:
        """Return to the enclosing `with`, and forget any `use`, as CuPy 14.2 does."""
        card, entered = self.card, self.card.current.entered[self.card.ordinal]
        entered.pop()
        card.current.queues[card.ordinal] = [card.default_queue, *entered][-1]


def memory_pool(card: Card) -> Any:
    """Return a pool that keeps nothing: freed memory goes straight back to the card."""
    return SimpleNamespace(
        malloc=_pool_malloc,
        free_bytes=lambda: 0,
        used_bytes=lambda: card.used_bytes,
        total_bytes=lambda: card.used_bytes,
        get_limit=lambda: 0,
        free_all_blocks=lambda: None,
    )


def cuda_namespace(card: Card) -> Any:
    """Return `cupy.cuda` for this card."""
    runtime = SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=lambda: len(card.siblings),
        getDevice=lambda: card.current.ordinal,
        pointerGetAttributes=lambda ptr: SimpleNamespace(type=int(is_pinned(ptr))),
        memoryTypeHost=1,
        getDeviceProperties=partial(_properties, card),
        deviceSynchronize=lambda: DeviceHandle(card).synchronize(),
        memGetInfo=lambda: DeviceHandle(card).mem_info,
        driverGetVersion=lambda: _CUDA_VERSION,
        runtimeGetVersion=lambda: _CUDA_VERSION,
    )
    return SimpleNamespace(
        Device=partial(DeviceHandle, card),
        Event=partial(Event, card),
        Module=partial(Module, card),
        Stream=partial(Stream, card),
        alloc=lambda size: allocate(card, (size,), np.dtype(np.uint8)),
        get_allocator=lambda: _pool_malloc if card.rmm_pool is None else _rmm_malloc,
        alloc_pinned_memory=allocate_pinned,
        get_current_stream=lambda: Stream(card, card.queue),
        get_elapsed_time=lambda start, end: 1000 * (end._seconds - start._seconds),
        driver=SimpleNamespace(
            CUDADriverError=CUDADriverError,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=MAX_DYNAMIC_SHARED,
            funcSetAttribute=set_attribute,
            get_build_version=lambda: _CUDA_VERSION,
        ),
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        nvrtc=Nvrtc(card.preempt_stores, card.metered),
        runtime=runtime,
    )


def _properties(card: Card, device: int) -> dict[str, Any]:
    capability = DeviceHandle(card, device).compute_capability
    return {
        "name": f"Emulated sm_{capability}".encode(),
        "major": int(capability[:-1]),
        "minor": int(capability[-1]),
        "totalGlobalMem": card.memory,
        "multiProcessorCount": _MULTIPROCESSORS,
    }
