"""Describes the hardware and software, without starting CUDA and without naming the host."""

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.rows import Record

_PACKAGES = re.compile(
    r"gpuclust|numpy|scipy|numba|scikit-learn|torch|triton|flashlib|dbscan.*|(cupy|faiss|cuml)\b.*"
    r"|superkmeans|umap-learn|evoc|igraph|fast.hdbscan|fastcluster|duckdb|pandas"
)
_BLAS_KERNELS = {
    "SkylakeX": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "Haswell": {"avx2", "fma"},
}


def gpu_handle() -> Any:
    """Return NVML's handle of the first visible GPU, or None."""
    try:
        import pynvml
    except ImportError:
        return None
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    try:
        pynvml.nvmlInit()
        if first.isdigit():
            return pynvml.nvmlDeviceGetHandleByIndex(int(first))
        return pynvml.nvmlDeviceGetHandleByUUID(first)
    except pynvml.NVMLError:
        return None


def describe(device: str, commit: str | None) -> Record:
    """Return the head of a results file. "gpu" is None unless the rows run on one."""
    versions = {str(d.name).lower(): d.version for d in metadata.distributions()}
    return {
        "gpu": None,
        "cpu": _cpu_model(),
        "cores": len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count(),
        "blas": blas_settings(),
        "system": f"{platform.system()} {platform.machine()}",
        "commit": commit or _git_commit(),
        "versions": {"python": platform.python_version()}
        | {name: versions[name] for name in sorted(versions) if _PACKAGES.fullmatch(name)},
    } | (_gpu() if device == "cuda" else {})


def blas_settings() -> dict[str, str]:
    """Return the variables that give every copy of OpenBLAS this processor's widest kernels.

    The copy inside faiss-cpu is older than recent processors, and by itself falls back on SSE.
    """
    flags = set(_cpu_info("flags").split())
    usable = [name for name, needed in _BLAS_KERNELS.items() if needed <= flags]
    return {"OPENBLAS_CORETYPE": usable[0]} if usable else {}


def slug(description: Record) -> str:
    """Name the machine after its GPU or CPU, such as "nvidia-h100-80gb-hbm3"."""
    model = re.sub(r"\((r|tm)\)", "", (description["gpu"] or description["cpu"]).lower())
    return "-".join(re.findall(r"[a-z0-9]+", model))


def _gpu() -> Record:
    import pynvml

    handle = gpu_handle()
    return {
        "gpu": pynvml.nvmlDeviceGetName(handle),
        "gpu_bytes": pynvml.nvmlDeviceGetMemoryInfo(handle).total,
        "driver": pynvml.nvmlSystemGetDriverVersion(),
    }


def _cpu_model() -> str:
    return _cpu_info("model name") or platform.processor() or platform.machine()


def _cpu_info(field: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.+)", info.read_text(), re.M) if info.exists() else None
    return found[1] if found else ""


def _git_commit() -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.strip() or None
