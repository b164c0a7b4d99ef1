"""Compiles kernels with NVRTC and keeps the cubins on disk.

CuPy's own compiler will not do: it flushes denormals to zero, which changes exact distances, and
never targets sm_90a.
"""

import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gpuclust.backend.cache import cache_folder

# Without contraction a float64 sum rounds as it does on the CPU. Kernels write fmaf where wanted.
OPTIONS = ("-std=c++17", "--fmad=false", "--ptxas-options=-v")


class Compiled(NamedTuple):
    """Machine code, and the compiler's report of registers and spills."""

    cubin: bytes
    log: str


def architecture(capability: int) -> str:
    """Name the target for a compute capability such as 89."""
    return "sm_90a" if capability == 90 else f"sm_{capability}"


def compile_source(nvrtc: Any, source: str, capability: int) -> Compiled:
    """Compile a translation unit with `cupy.cuda.nvrtc`. Needs no GPU."""
    program = nvrtc.createProgram(source, "gpuclust.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, f"-arch={architecture(capability)}"])
        # CuPy takes the cubin for a C string and drops its last byte, a zero.
        return Compiled(nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def cubin_path(nvrtc: Any, source: str, capability: int) -> Path:
    """Return the file with the machine code of `source`, compiling it on first use."""
    key = repr((source, OPTIONS, capability, nvrtc.getVersion()))
    path = _cache_directory() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.cubin"
    if not path.exists():
        cubin = compile_source(nvrtc, source, capability).cubin
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(cubin)
        os.replace(file.name, path)  # other processes see the whole file or none
    return path


def _cache_directory() -> Path:
    try:
        directory = cache_folder()
        directory.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return Path(_temporary_directory().name)
    return directory if os.access(directory, os.W_OK) else Path(_temporary_directory().name)


@cache
def _temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Serve a process whose home is read-only, as in many containers."""
    return tempfile.TemporaryDirectory(prefix="gpuclust-")
