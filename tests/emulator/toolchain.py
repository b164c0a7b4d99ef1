"""Builds the runtime and the kernels with g++, and keeps the results on disk."""

import ctypes
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from tests.emulator import meter, tallies

_HERE = Path(__file__).parent
_ENTRY = re.compile(r'extern "C" __global__ void\s+(?:__launch_bounds__\(.*\)\s+)?(\w+)\(')
_COMMON_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"),
)
_RUNTIME_FLAGS = ("-O2", "-ftree-vectorize", "-fno-semantic-interposition", "-Wno-psabi")
# -O2 compiles a third slower and runs only a tenth faster: the time goes to the runtime.
_KERNEL_FLAGS = (
    *(
        "-O1",
        "-g1",
        "-w",
        "-fno-diagnostics-show-caret",
        "-nostdlib",
        "-fno-plt",
        "-fno-stack-protector",
    ),
    *("-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables"),
    # Otherwise the loader would merge the shared variables of different kernels.
    *("-fvisibility=hidden", "-fno-gnu-unique"),
    "-fsanitize=bounds,alignment,signed-integer-overflow,shift-exponent,float-cast-overflow,return",
    "-fsanitize-undefined-trap-on-error",
)
# Only ThreadSanitizer's calls are wanted. runtime/store_hooks.cpp or traffic.cpp answers them.
_HOOK_FLAGS = ("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0")


class CompileError(RuntimeError):
    """g++ refused a source. The message is its output."""


def cache_directory() -> Path:
    """Return the folder of everything compiled. Processes may share it, and it may be deleted."""
    default = _HERE.parents[1] / "build" / "emulator"
    directory = Path(os.environ.get("GPUCLUST_EMULATOR_CACHE") or default)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@cache
def fingerprint(metered: bool = False) -> str:
    """Return a hash of all that decides a compiled kernel, apart from its source."""
    if metered:
        return _digest(fingerprint(), Path(meter.__file__).read_text())
    headers = [path.read_text() for path in sorted(_HERE.glob("include/*"))]
    flags = (_COMMON_FLAGS, _KERNEL_FLAGS, _HOOK_FLAGS, _machine_flags())
    return _digest(headers, flags, tallies.STATEMENTS, _gxx(["--version"]))


@cache
def runtime() -> ctypes.PyDLL:
    """Load the runtime. Calls keep the interpreter lock, so only one kernel runs at a time."""
    source = "".join(f'#include "{path}"\n' for path in sorted(_HERE.glob("runtime/*.cpp")))
    key = _digest([path.read_text() for path in sorted(_HERE.glob("runtime/*"))], fingerprint())
    path = _build(key, source, _RUNTIME_FLAGS, ["-lm", "-ldl", "-lrt"])
    library = ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL)
    library.emulator_allocate.argtypes = [ctypes.c_size_t]
    library.emulator_allocate.restype = ctypes.c_void_p
    library.emulator_release.argtypes = [ctypes.c_void_p]
    library.emulator_take_traffic.restype = ctypes.c_int64
    return library


def compile_kernels(source: str, capability: int, hook_stores: bool, metered: bool) -> bytes:
    """Return a shared library with the `extern "C" __global__` functions of a CUDA source."""
    exports = "".join(f"\nEMULATOR_EXPORT({entry})" for entry in _ENTRY.findall(source))
    source = tallies.added_to(source).replace("static __shared__", "__shared__") + exports
    # Keyed after preprocessing, so that cards share a variant unless it asks for the architecture.
    header = _HERE / "include" / "cuda_language.h"
    options = ["-std=c++17", f"-D__CUDA_ARCH__={capability}0", "-include", str(header)]
    expanded = _gxx([*options, "-E", "-xc++", "-"], source)
    if metered:
        return _build_metered(expanded).read_bytes()
    flags = _KERNEL_FLAGS + (_HOOK_FLAGS if hook_stores else ())
    return _build(_digest(expanded, fingerprint()), expanded, flags, ["-lgcc"]).read_bytes()


def as_file(library: bytes) -> Path:
    """Return a file with these bytes, since the dynamic loader takes only files."""
    name = f"{hashlib.sha256(library).hexdigest()[:32]}.so"
    return _kept(name, lambda path: path.write_bytes(library))


def source_lines(library: str, offset: int) -> str:
    """Name the source line of an instruction, and the lines from which it was inlined."""
    if not shutil.which("addr2line"):
        return ""
    command = ["addr2line", "--inlines", "--basenames", "-e", library, hex(offset)]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return " from ".join(re.findall(r"^\w+\.cuh?:\d+", output, re.MULTILINE))


def _build(key: str, source: str, flags: Sequence[str], libraries: Sequence[str]) -> Path:
    flags = [*_COMMON_FLAGS, *_machine_flags(), *flags]
    return _kept(
        f"{_digest(key, flags)}.so",
        lambda path: _gxx([*flags, "-o", str(path), "-xc++", "-", *libraries], source),
    )


def _build_metered(source: str) -> Path:
    flags = [*_COMMON_FLAGS, *_machine_flags(), *_KERNEL_FLAGS, *_HOOK_FLAGS, "-mno-red-zone"]

    def write(path: Path) -> None:
        assembly = meter.added_to(_gxx([*flags, "-S", "-o", "-", "-xc++", "-"], source))
        _gxx(["-shared", "-nostdlib", "-o", str(path), "-xassembler", "-", "-lgcc"], assembly)

    return _kept(f"{_digest(source, fingerprint(metered=True))}.so", write)


def _kept(name: str, write: Callable[[Path], object]) -> Path:
    path = cache_directory() / name
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, name))
            os.replace(Path(scratch, name), path)  # other processes see the whole file or none
    return path


@cache
def _machine_flags() -> tuple[str, ...]:
    if platform.machine() != "x86_64":
        return ("-mno-outline-atomics",)
    features = Path("/proc/cpuinfo").read_text().split()
    # Control-flow protection would take a switch of stacks for an attack.
    return ("-fcf-protection=none", *(f"-m{name}" for name in ("avx2", "fma") if name in features))


def _gxx(arguments: Sequence[str], source: str = "") -> str:
    if not shutil.which("g++"):
        raise RuntimeError("The CUDA emulator needs g++. Install it, or pass -m 'not emulated'.")
    done = subprocess.run(
        ["g++", *arguments], input=source, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise CompileError(done.stderr)
    return done.stdout


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
