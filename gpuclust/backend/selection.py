"""Picks the device for a job, and makes it current while the job runs.

Work is counted in coordinate operations: pairs of points compared, times columns.
"""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from gpuclust.backend.cuda import discovery, nvml
from gpuclust.backend.interface import Backend

# Estimates: a CPU does about 1e11 operations in the second or two that CUDA takes to start, and
# about 1e7 in the time of a fit's launches and copies.
_WORK_TO_START_CUDA = 1e11
_WORK_TO_USE_CUDA = 1e7
_DEVICE = re.compile(r"auto|cpu|cuda(:[0-9]+)?")


def search_work(n_queries: int, n_points: int, n_features: int) -> float:
    """Estimate the work of a neighbour search, which a tree cuts short in low dimension."""
    return n_queries * min(n_points * n_features, 2.5e4 * 2 ** min(n_features, 64))


def requested_device(device: str) -> str:
    """Return `device`, checked, or what `GPUCLUST_DEVICE` puts in the place of "auto"."""
    source = "device"
    if device == "auto":
        source, device = "GPUCLUST_DEVICE", os.environ.get("GPUCLUST_DEVICE") or "auto"
    if not (isinstance(device, str) and _DEVICE.fullmatch(device)):
        raise ValueError(f"{source} must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}.")
    return device


def select_backend(device: str, work: float, home: int | None = None) -> Backend:
    """Return the back end that `device` asks for. `home` is the GPU that holds the input."""
    kind, _, ordinal = requested_device(device).partition(":")
    if kind == "cpu":
        return _cpu()
    if kind == "cuda" or home is not None:
        return discovery.open_backend(int(ordinal) if ordinal else home)
    if work < (_WORK_TO_USE_CUDA if discovery.is_started() else _WORK_TO_START_CUDA):
        return _cpu()
    try:
        return discovery.open_backend()
    except discovery.GpuUnavailableError as error:
        _warn_if_gpu_present(str(error))
        return _cpu()


@contextmanager
def activated(backend: Backend) -> Iterator[None]:
    """Make the back end's GPU the current one, and explain it if its memory runs out."""
    if backend.name == "cpu":
        yield
        return
    cuda = backend.xp.cuda
    try:
        with cuda.Device(int(backend.name.removeprefix("cuda:"))):
            yield
    except cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"{backend.name} ran out of memory. Free what other arrays and programs hold there, "
            f"pass float32 rather than float64, or choose the device 'cpu'. CuPy said: {error}"
        ) from error


@cache
def _cpu() -> Backend:
    # Imported here so that work on a GPU never waits for Numba.
    from gpuclust.backend.cpu.backend import CpuBackend

    return CpuBackend()


@cache  # so each reason is given once
def _warn_if_gpu_present(reason: str) -> None:
    driver = nvml.driver()
    # A container started without its GPUs cannot see them, so the image says to expect one.
    if (driver and driver.gpus) or os.environ.get("GPUCLUST_EXPECT_GPU") == "1":
        warnings.warn(
            f"gpuclust runs on the CPU because the GPU is not usable. {reason}",
            RuntimeWarning,
            stacklevel=2,
        )
