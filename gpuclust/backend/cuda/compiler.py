"""Compiles kernels with NVRTC and keeps the cubins on disk.

CuPy's own compiler will not do: it flushes denormals to zero, which changes exact distances, and
never targets sm_90a.
"""

import contextlib
import hashlib
import zlib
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


def target(nvrtc: Any, capability: int) -> int | None:
    """Return the compute capability to compile for, or None if this NVRTC cannot serve the card.

    A card runs the machine code of earlier cards with the same major number. But CuPy uses that for
    its own kernels only on a card later than all that NVRTC knows: 12.1 under CUDA 12.8, not 10.3.
    """
    known = nvrtc.getSupportedArchs()
    nearest = min(capability, max(known))
    return nearest if nearest in known and nearest // 10 == capability // 10 else None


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


def machine_code(nvrtc: Any, source: str, capability: int) -> bytes:
    """Return the cubin of `source`, from the disk if an intact one is there."""
    key = repr((source, OPTIONS, capability, nvrtc.getVersion()))
    name = f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.cubin.z"
    # zlib's checksum rejects a file that is damaged, or that another process is still writing.
    with contextlib.suppress(OSError, RuntimeError, zlib.error):
        return zlib.decompress((cache_folder() / name).read_bytes())
    cubin = compile_source(nvrtc, source, capability).cubin
    with contextlib.suppress(OSError, RuntimeError):  # a full disk, or a read-only home
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / name).write_bytes(zlib.compress(cubin))
    return cubin
