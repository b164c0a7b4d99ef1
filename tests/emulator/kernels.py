"""Stands in for `cupy.cuda.Module` and `Function`: loads a library and launches from it."""

import ctypes
import operator
import struct
from functools import partial
from typing import Any

import numpy as np

from tests.emulator import meter, toolchain
from tests.emulator.card import Card

MAX_DYNAMIC_SHARED = 8
"""The number of that attribute of a function."""

_SHARED_WITHOUT_OPT_IN = 48 << 10
_LARGEST_ARGUMENT = 4096


class KernelError(Exception):
    """A kernel did something wrong. No RuntimeError, so that no fallback can swallow it."""


class CUDADriverError(RuntimeError):
    """A real driver would refuse this launch."""


class _Launch(ctypes.Structure):
    """Mirrors `Launch` in runtime/runtime.h."""

    _fields_ = (
        ("thread", ctypes.c_void_p),
        ("argument", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("argument_bytes", "blocks", "threads")),
        *((name, ctypes.c_int64) for name in ("code_offset", "code_bytes")),
        *((name, ctypes.c_int64) for name in ("static_offset", "static_bytes", "dynamic_bytes")),
        *((name, ctypes.c_int64) for name in ("capability", "order", "seed", "patience_ms")),
        ("metered", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("tiles", "rechecks", "longest_chain")),
        ("fault_offset", ctypes.c_int64),
        ("message", ctypes.c_char * 512),
    )


class Module:
    """A library from the emulator's `nvrtc`. It takes bytes only: a path can fail on Windows."""

    def __init__(self, card: Card) -> None:
        self.card = card

    def load(self, cubin: bytes) -> None:
        self.card.refuse_in_capture("loading a kernel")
        try:
            self.sections = _sections(cubin)
        except (struct.error, ValueError, IndexError):
            raise CUDADriverError("CUDA_ERROR_INVALID_IMAGE") from None
        toolchain.runtime()  # the library's undefined symbols
        self.path = str(toolchain.as_file(cubin))
        self.library = ctypes.CDLL(self.path)

    def get_function(self, name: str) -> "Function":
        if not hasattr(self.library, f"{name}_thread"):
            raise CUDADriverError(f"CUDA_ERROR_NOT_FOUND: no kernel is named {name}")
        return Function(self, name)


class Function:
    """A kernel of one struct argument, for grids and blocks of one dimension."""

    def __init__(self, module: Module, name: str) -> None:
        self.name, self._module, self._card = name, module, module.card
        self.ptr = self  # what `set_attribute` takes
        self._thread = ctypes.cast(module.library[f"{name}_thread"], ctypes.c_void_p)
        self._argument_bytes = ctypes.c_int.in_dll(module.library, f"{name}_bytes").value
        self._static_offset, self.shared_size_bytes = module.sections.get(".bss", (0, 0))
        self._dynamic_limit = _SHARED_WITHOUT_OPT_IN - self.shared_size_bytes
        if self._dynamic_limit < 0 or self._argument_bytes > _LARGEST_ARGUMENT:
            raise CUDADriverError(f"{name}: too much static shared memory or too large an argument")

    def allow_dynamic_shared(self, size: int) -> None:
        if size + self.shared_size_bytes > self._card.model.shared_per_block:
            raise CUDADriverError(f"{self.name}: the card has no {size} bytes of shared memory")
        self._dynamic_limit = size

    def __call__(
        self,
        grid: tuple[int],
        block: tuple[int],
        args: tuple[np.ndarray],
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        (blocks,), (threads,), (argument,) = grid, block, args
        if not (0 < operator.index(blocks) < 2**31 and 0 < operator.index(threads) <= 1024):
            raise CUDADriverError(f"{self.name}: cannot launch {blocks} blocks of {threads}")
        if not 0 <= operator.index(shared_mem) <= self._dynamic_limit:
            raise CUDADriverError(
                f"{self.name}: {shared_mem} bytes of shared memory need an opt-in"
            )
        if argument.size != 1 or argument.nbytes != self._argument_bytes:
            raise KernelError(f"{self.name} takes one value of {self._argument_bytes} bytes")

        card = self._card
        card.require_current()
        queue = card.queue if stream is None else stream.queue
        card.counters.host_launches += 1
        if queue.captured is not None:
            if queue.broken:
                raise CUDADriverError("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
            queue.captured.append(partial(self, grid, block, (argument.copy(),), shared_mem))
            return
        card.refuse_in_capture("a launch on another stream")
        queue.launched += 1
        card.counters.streams[queue.ptr] += 1
        card.counters.launches[self.name] += 1
        launch = _Launch(self._thread, argument.tobytes(), argument.nbytes, blocks, threads)
        launch.code_offset, launch.code_bytes = self._module.sections[".text"]
        launch.static_offset, launch.static_bytes = self._static_offset, self.shared_size_bytes
        launch.dynamic_bytes = shared_mem
        launch.capability = card.model.capability
        launch.patience_ms = int(1000 * card.patience)
        if card.metered:
            launch.metered = ctypes.addressof(meter.counters_of(self._module.library))
        if isinstance(card.schedule, str):
            launch.order = ("forward", "reverse").index(card.schedule)
        else:
            # Counting by name keeps a failure reproducible when its test is run alone.
            launch.order, launch.seed = 2, (card.schedule << 20) + card.counters.launches[self.name]
        toolchain.runtime().emulator_launch(ctypes.byref(launch))
        if card.metered:
            work = meter.take(self._module.library, toolchain.runtime().emulator_take_traffic())
            card.counters.work.append((self.name, work))
        if launch.message:
            raise KernelError(self._describe_fault(launch))
        card.counters.tiles += launch.tiles
        card.counters.rechecks += launch.rechecks
        card.counters.longest_chain = max(card.counters.longest_chain, launch.longest_chain)

    def _describe_fault(self, launch: _Launch) -> str:
        offset = launch.fault_offset
        lines = toolchain.source_lines(self._module.path, offset) if offset else ""
        setting = f"sm_{launch.capability}, schedule {self._card.schedule}"
        return f"{self.name} ({setting}), {launch.message.decode()}" + (lines and f", at {lines}")


def set_attribute(function: Function, attribute: int, value: int) -> None:
    """Stands in for `cupy.cuda.driver.funcSetAttribute`."""
    if attribute != MAX_DYNAMIC_SHARED:
        raise CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: no attribute {attribute} is emulated")
    function.allow_dynamic_shared(value)


def _sections(elf: bytes) -> dict[str, tuple[int, int]]:
    """Return the address and size of each section of a 64-bit ELF file."""
    table, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", elf, 0x28)
    headers = [struct.unpack_from("<I12xQQQ", elf, table + i * entry_size) for i in range(count)]
    names = headers[names_index][2]
    return {
        elf[names + name : elf.index(0, names + name)].decode(): (address, size)
        for name, address, _, size in headers
    }
