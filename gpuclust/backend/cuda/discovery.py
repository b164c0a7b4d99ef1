"""Opens the back end of a GPU, or says in plain words why that cannot be done."""

import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.backend.cuda import compiler, nvml

if TYPE_CHECKING:
    from gpuclust.backend.cuda.backend import CudaBackend

MIN_CAPABILITY = 75
_MIN_DRIVER = {12: 525, 13: 580}


class GpuUnavailableError(RuntimeError):
    """No GPU can do the work. The message gives the reason and the remedy."""


def import_cupy() -> Any:
    """Import CuPy. Nothing else in the package does."""
    import cupy

    return cupy


def import_cupy_sparse() -> Any:
    """Import CuPy's sparse matrices. Making one loads cuSPARSE, which our extras do not bring."""
    try:
        import_module("cupyx.cusparse")
    except ImportError as error:
        major = import_cupy().cuda.driver.get_build_version() // 1000
        raise ImportError(
            "A graph on a GPU is a sparse matrix of CuPy, which needs cuSPARSE. Pass rows on the "
            "host for a matrix of SciPy, or run: "
            f'pip install "cuda-toolkit[cusparse,nvjitlink]=={major}.*"'
        ) from error
    return import_module("cupyx.scipy.sparse")


def open_backend(ordinal: int | None = None) -> "CudaBackend":
    """Return the one back end of this GPU, by default CuPy's current one."""
    try:
        cupy = import_cupy()
    except ImportError as error:
        raise GpuUnavailableError(_why_no_cupy(error)) from error
    try:
        current = cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        raise GpuUnavailableError(_why_no_cuda(cupy, error)) from error
    return _backend(cupy, current if ordinal is None else ordinal)


def is_started() -> bool:
    """Tell whether this process has already paid for starting CUDA."""
    return _backend.cache_info().currsize > 0


@cache
def _backend(cupy: Any, ordinal: int) -> "CudaBackend":
    # Imported here, so that work on the CPU does not wait for them.
    from gpuclust.backend.cuda.backend import CudaBackend
    from gpuclust.backend.cuda.device import Device

    count = cupy.cuda.runtime.getDeviceCount()
    if ordinal >= count:
        raise GpuUnavailableError(
            f"There is no cuda:{ordinal}: CUDA sees {count} GPU(s), numbered from 0."
        )
    capability = int(cupy.cuda.Device(ordinal).compute_capability)
    if capability < MIN_CAPABILITY:
        raise GpuUnavailableError(_too_old(f"cuda:{ordinal}", capability))
    try:
        major, minor = cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        raise GpuUnavailableError(
            f"NVRTC, which compiles the kernels, is missing. {_install(nvml.driver())}"
        ) from error
    target = compiler.target(cupy.cuda.nvrtc, capability)
    if target is None:
        raise GpuUnavailableError(
            f"NVRTC {major}.{minor} is older than cuda:{ordinal}, and cannot compile for its "
            f"compute capability of {capability / 10}. "
            f'Run: pip install --upgrade "cuda-toolkit[nvrtc,cudart]=={major}.*"'
        )
    return CudaBackend(Device(cupy, ordinal, target))


def _why_no_cupy(error: ImportError) -> str:
    driver = nvml.driver()
    if error.name == "cupy":
        return _why_no_hardware(driver) or f"CuPy is not installed. {_install(driver)}"
    return _why_no_hardware(driver) or (
        f"CuPy is installed but does not load. {_install(driver, replace=True)} It said: {error}"
    )


def _why_no_cuda(cupy: Any, error: RuntimeError) -> str:
    driver = nvml.driver()
    if (reason := _why_no_hardware(driver)) or driver is None:
        return reason
    built_for = cupy.cuda.driver.get_build_version() // 1000
    if built_for > driver.cuda[0]:
        return (
            f"This CuPy is built for CUDA {built_for}, but driver {driver.version} runs only CUDA "
            f"{driver.cuda[0]}. Update the driver, or change CuPy. {_install(driver, replace=True)}"
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and "NoDevice" in str(error):
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU. Unset it, or name a GPU in it."
    return (
        f"CUDA does not start ({error}). Check that nvidia-smi works, and that this process was "
        "not forked from one that had used CUDA."
    )


def _why_no_hardware(driver: nvml.Driver | None) -> str:
    """Return the reason that no Python package can cure, or an empty string."""
    if driver is None:
        return (
            "No NVIDIA driver answers. If this machine has an NVIDIA GPU, install driver "
            f"{_MIN_DRIVER[13]} or later; in Docker, pass --gpus all."
        )
    if not driver.gpus:
        return f"NVIDIA driver {driver.version} finds no GPU. In Docker, pass --gpus all."
    best = max(driver.gpus, key=lambda gpu: gpu.capability)
    if best.capability < MIN_CAPABILITY:
        return _too_old(best.name, best.capability)
    if driver.cuda[0] < min(_MIN_DRIVER):
        return (
            f"NVIDIA driver {driver.version} is too old. Install {_MIN_DRIVER[12]} or later for "
            f"CUDA 12, or {_MIN_DRIVER[13]} or later for CUDA 13."
        )
    return ""


def _too_old(name: str, capability: int) -> str:
    return (
        f"{name} has compute capability {capability / 10}. The kernels need {MIN_CAPABILITY / 10} "
        "or higher: a T4, an RTX 20 or anything newer."
    )


def _install(driver: nvml.Driver | None, replace: bool = False) -> str:
    extra = "cuda12" if driver and driver.cuda[0] < 13 else "cuda13"
    remove = "pip uninstall cupy cupy-cuda12x cupy-cuda13x && " if replace else ""
    return f'In gpuclust\'s source folder, run: {remove}pip install ".[{extra}]"'
