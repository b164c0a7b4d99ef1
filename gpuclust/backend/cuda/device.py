"""One GPU: its limits, and the checked launcher through which every kernel runs."""

import contextlib
import threading
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backend import budget
from gpuclust.backend.cuda import compiler, sources
from gpuclust.backend.cuda.structs import Struct, pack

_SMALLEST_TRIAL = 1 << 20


class Device:
    """A GPU, reached through the module `cupy`. It must be CuPy's current device when used.

    `capability` is the compute capability for which its kernels are compiled.
    """

    def __init__(self, cupy: Any, ordinal: int, capability: int) -> None:
        self.xp = cupy
        self.ordinal = ordinal
        self.capability = capability
        # Only the A100, H100 and B200 families. The others run it at 1/32 or 1/64 of float32.
        self.fast_float64 = capability in (80, 90, 100)
        attributes = cupy.cuda.Device(ordinal).attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_per_block: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.shared_per_multiprocessor: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        self._functions: dict[str, Any] = {}
        self._shared_allowed: dict[str, int] = {}
        self._lock = threading.Lock()

    def free_bytes(self) -> int:
        """Return what CuPy could still allocate, within the limit of its pool if that has one."""
        pool = self.xp.get_default_memory_pool()
        free, total = self.xp.cuda.runtime.memGetInfo()
        if self.xp.cuda.get_allocator() != pool.malloc:
            return self._largest_block(free, total - free)
        free, limit = free + pool.free_bytes(), pool.get_limit()
        return int(min(free, max(limit - pool.used_bytes(), 0)) if limit else free)

    def _largest_block(self, free: int, taken: int) -> int:
        """Find by trial what another allocator, such as the pool of cuML's RMM, can still give.

        CUDA counts all of a pool as taken, and RMM does not tell how much of it is unused. Only
        sizes that CUDA cannot serve are tried, so that the pool does not grow.
        """
        size = taken
        while (size := size * 3 // 4) > max(free, _SMALLEST_TRIAL):
            with contextlib.suppress(MemoryError):
                self.xp.cuda.alloc(size)
                return size
        return free

    def scratch_bytes(self) -> int:
        """Return the budget for temporary arrays: half of what is free, or less on request."""
        return budget.scratch(self.free_bytes() // 2)

    def all_ones(self, shape: Any, dtype: Any) -> Any:
        """Return an array of -1, or of an unsigned type's greatest, or of True, with no kernel."""
        array = self.xp.empty(shape, dtype)
        array.data.memset_async(1 if array.dtype == np.bool_ else 0xFF, array.nbytes)
        return array

    def synchronize(self) -> None:
        """Wait for the work queued on the current stream."""
        self.xp.cuda.get_current_stream().synchronize()

    def each(self, kernel_name: str, threads: int, /, **members: Any) -> None:
        """Run the kernel struct of this name on at least `threads` threads."""
        self.cover(pack(kernel_name, **members), threads)

    def cover(self, kernel: Struct, threads: int) -> None:
        """Run a packed kernel on at least `threads` threads."""
        self.launch(kernel, -(-threads // _block_size(kernel.type)))

    def launch(self, kernel: Struct, blocks: int, shared: int = 0, stream: Any = None) -> None:
        """Run a packed kernel on `stream` or the current one, with `shared` dynamic bytes.

        A packed kernel can be launched again and again, which saves the checks in a hot loop.
        """
        if blocks == 0:
            return
        function, block, dtype = self._functions.get(kernel.type) or self._load(kernel)
        if shared > self._shared_allowed.get(kernel.type, 0):
            with self._lock:  # or one thread could lower what another has just raised
                most = max(shared, self._shared_allowed.get(kernel.type, 0))
                driver = self.xp.cuda.driver
                attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.funcSetAttribute(function.ptr, attribute, most)
                self._shared_allowed[kernel.type] = most
        # CuPy passes a NumPy array of one element by value.
        function((blocks,), (block,), (np.frombuffer(kernel.data, dtype),), shared, stream)

    def _load(self, kernel: Struct) -> Any:
        """Return a kernel's function, its block size, and the dtype of its one argument."""
        block = _block_size(kernel.type)
        source = sources.translation_unit(kernel.type, len(kernel.data))
        # RawModule wraps this class but takes only a path, which on Windows may have to be ASCII.
        module = self.xp.cuda.Module()
        module.load(compiler.machine_code(self.xp.cuda.nvrtc, source, self.capability))
        function = module.get_function(sources.entry_name(kernel.type))
        return self._functions.setdefault(
            kernel.type, (function, block, np.dtype(f"V{len(kernel.data)}"))
        )


@cache
def _block_size(variant: str) -> int:
    kernel_name = variant.partition("<")[0]
    threads = sources.declarations()[kernel_name].threads
    if threads is None:
        raise TypeError(f"{kernel_name} is no kernel: it declares no kThreads")
    return threads
