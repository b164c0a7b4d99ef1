"""Compiles one variant and reads the compiler's report and the machine code."""

import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from gpuclust.backend.cuda import compiler, sources

_LOGS = Path(__file__).parents[2] / "build" / "compilation"


def build(variant, capability):
    from cupy.cuda import nvrtc

    return compiler.compile_source(nvrtc, sources.translation_unit(variant), capability)


def kept_log(variant, capability):
    """Return the compiler's report, from disk if this very source has been compiled before."""
    from cupy.cuda import nvrtc

    key = sources.translation_unit(variant), compiler.OPTIONS, capability, nvrtc.getVersion()
    path = _LOGS / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if not path.exists():
        _LOGS.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(build(variant, capability).log)
        unfinished.replace(path)
    return path.read_text()


def complaints(log):
    """Return the report's lines about spilled registers, serialised wgmma, or any warning."""
    return re.findall(r".*(?:\b[1-9]\d* bytes spill|Potential Performance Loss|warning).*", log)


def disassemble(cubin):
    """Return the SASS, or None without NVIDIA's tools."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia").glob("*/bin")
    tool = shutil.which("nvdisasm", path=os.pathsep.join([*map(str, wheels), os.environ["PATH"]]))
    if tool is None:
        return None
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([tool, file.name], capture_output=True, text=True, check=True).stdout
