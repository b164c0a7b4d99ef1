"""One GPU: its limits, and the checked launcher through which every kernel runs."""

import threading
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backend import budget
from gpuclust.backend.cuda import compiler, sources
from gpuclust.backend.cuda.structs import Struct, pack


class Device:
    """A GPU, reached through the module `cupy`. It must be CuPy's current device when used."""

    def __init__(self, cupy: Any, ordinal: int) -> None:
        self.xp = cupy
        self.ordinal = ordinal
        handle = cupy.cuda.Device(ordinal)
        attributes = handle.attributes
        self.capability = int(handle.compute_capability)
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_per_block: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.shared_per_multiprocessor: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        self._functions: dict[str, Any] = {}
        self._shared_allowed: dict[str, int] = {}
        self._lock = threading.Lock()

    def free_bytes(self) -> int:
        """Return what CuPy could still allocate, within the limit of its pool if that has one."""
        pool = self.xp.get_default_memory_pool()
        free, limit = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
        return int(min(free, max(limit - pool.used_bytes(), 0)) if limit else free)

    def scratch_bytes(self) -> int:
        """Return the budget for temporary arrays: half of that, or less under the caller's."""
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

    def launch(self, kernel: Struct, blocks: int, shared: int = 0) -> None:
        """Run a packed kernel on the current stream, with `shared` bytes of dynamic memory.

        A packed kernel can be launched again and again, which saves the checks in a hot loop.
        """
        if blocks == 0:
            return
        function, block, dtype = self._functions.get(kernel.type) or self._load(kernel)
        if shared > self._shared_allowed.get(kernel.type, 0):
            with self._lock:  # or one thread could lower what another has just raised
                most = max(shared, self._shared_allowed.get(kernel.type, 0))
                function.max_dynamic_shared_size_bytes = self._shared_allowed[kernel.type] = most
        # CuPy passes a NumPy array of one element by value.
        function((blocks,), (block,), (np.frombuffer(kernel.data, dtype),), shared_mem=shared)

    def _load(self, kernel: Struct) -> Any:
        """Return a kernel's function, its block size, and the dtype of its one argument."""
        block = _block_size(kernel.type)
        source = sources.translation_unit(kernel.type, len(kernel.data))
        path = compiler.cubin_path(self.xp.cuda.nvrtc, source, self.capability)
        function = self.xp.RawModule(path=str(path)).get_function(sources.entry_name(kernel.type))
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
