"""Show the GPUs, test them, and say why none is usable if so."""

import os
import platform

from gpuclust import __version__
from gpuclust.cli import lib
from gpuclust.cli.options import Group
from gpuclust.cli.summary import print_field


class Options(Group):
    """There are none."""


def run(options: Options) -> None:
    """Print what the driver reports, then what CUDA can really do."""
    print_field("gpuclust", f"{__version__} on Python {platform.python_version()}")
    print_field("CPU", f"{os.cpu_count()} cores")
    if forced := os.environ.get("GPUCLUST_DEVICE"):
        print_field("device", f"{forced}, set by GPUCLUST_DEVICE")
    if driver := lib.nvml.driver():
        print_field("driver", f"{driver.version}, for CUDA up to {driver.cuda[0]}.{driver.cuda[1]}")
        for gpu in driver.gpus:
            memory = ""
            if gpu.total_bytes and gpu.free_bytes is not None:
                memory = f", {gpu.free_bytes / 2**30:.1f} of {gpu.total_bytes / 2**30:.1f} GiB free"
            print_field("GPU", f"{gpu.name}, compute capability {gpu.capability / 10}{memory}")
    try:
        cupy = lib.discovery.open_backend().xp
    except lib.discovery.GpuUnavailableError as error:
        print_field("CUDA", f"not usable, so work runs on the CPU. {error}")
        return
    print_field("CuPy", cupy.__version__)
    for ordinal in range(cupy.cuda.runtime.getDeviceCount()):
        print_field(f"cuda:{ordinal}", _self_test(ordinal))


def _self_test(ordinal: int) -> str:
    try:
        backend = lib.discovery.open_backend(ordinal)
        with lib.selection.activated(backend):
            passed = lib.tensor_cores_usable(backend.device)
    except (RuntimeError, MemoryError) as error:
        return f"not usable. {error}"
    if passed:
        return "usable; the tensor cores passed the self-test"
    return "usable; the tensor cores failed the self-test, so slower exact kernels take their place"
