"""Picks the device for a job, and makes it current while the job runs.

Work is in seconds on one CPU core, as `effort` estimates it.
"""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import numpy as np

from gpuclust import forks
from gpuclust.backend.cuda import discovery, nvml
from gpuclust.backend.interface import Backend
from gpuclust.jit.threads import thread_count

# Estimates, in seconds: of importing CuPy, starting CUDA and loading kernels, and of the launches,
# copies and waits of a small fit.
_STARTING_CUDA = 1.5
_USING_CUDA = 0.003
_CORE_EXPONENT = 0.75
"""A job gains less than in proportion from more cores."""
_DEVICE = re.compile(r"auto|cpu|reference|cuda(:[0-9]+)?")


def requested_device(device: str) -> str:
    """Return `device`, checked, or what `GPUCLUST_DEVICE` puts in the place of "auto"."""
    source = "device"
    if device == "auto":
        source, device = "GPUCLUST_DEVICE", os.environ.get("GPUCLUST_DEVICE") or "auto"
    if not (isinstance(device, str) and _DEVICE.fullmatch(device)):
        raise ValueError(
            f"{source} must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'reference', got {device!r}."
        )
    return device


@forks.postponed()
def select_backend(device: str, work: float, home: int | None = None) -> Backend:
    """Return the back end that `device` asks for. `home` is the GPU that holds the input."""
    kind, _, ordinal = requested_device(device).partition(":")
    if kind == "cpu":
        return _cpu()
    if kind == "reference":
        return _reference()
    if kind == "cuda" or home is not None:
        return discovery.open_backend(int(ordinal) if ordinal else home)
    overhead = _USING_CUDA if discovery.is_started() else _STARTING_CUDA
    if work < overhead or work < overhead * thread_count() ** _CORE_EXPONENT:
        return _cpu()
    try:
        return discovery.open_backend()
    except discovery.GpuUnavailableError as error:
        _warn_if_gpu_present(str(error))
        return _cpu()


def host_of(backend: Backend) -> Backend:
    """Return the back end for the steps of a job that stay on the host."""
    return backend if backend.xp is np else _cpu()


@contextmanager
def activated(backend: Backend) -> Iterator[None]:
    """Run a job: with its GPU current, a lack of memory there explained, and forks postponed."""
    with forks.postponed(), nullcontext() if backend.xp is np else _on_gpu(backend):
        yield


@contextmanager
def _on_gpu(backend: Backend) -> Iterator[None]:
    cuda = backend.xp.cuda
    try:
        with cuda.Device(int(backend.name.removeprefix("cuda:"))):
            yield
    except MemoryError as error:
        # RMM, which cuML and cuDF make CuPy's allocator, has no class of error of its own.
        from_rmm = str(error).startswith("std::bad_alloc: ")
        if not (from_rmm or isinstance(error, cuda.memory.OutOfMemoryError)):
            raise
        raise MemoryError(
            f"{backend.name} ran out of memory. Free what other arrays and programs hold there, "
            f"pass float32 rather than float64, or choose the device 'cpu'. CuPy said: {error}"
        ) from error


@cache
def _cpu() -> Backend:
    # Imported here so that work on a GPU never waits for Numba.
    from gpuclust.backend.cpu.backend import CpuBackend

    return CpuBackend()


@cache
def _reference() -> Backend:
    from gpuclust.backend.reference.backend import ReferenceBackend

    return ReferenceBackend()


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
