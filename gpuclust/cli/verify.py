"""Check every algorithm on a device against the plain NumPy reference."""

import platform
from concurrent.futures import BrokenExecutor
from importlib.metadata import version

from gpuclust import __version__
from gpuclust.cli import lib
from gpuclust.cli.options import Group, option

_MOST_JOBS = 4
"""Each process holds a CUDA context of its own."""


class Options(Group):
    """The arguments of `gpuclust verify`."""

    algorithms: list[str] = option("default: all", "algorithms", nargs="*", metavar="ALGORITHM")
    device: str = option("cuda (the default), cuda:N or cpu", default="cuda")
    jobs: int | None = option(f"processes (default: one for each core, up to {_MOST_JOBS})")


def run(options: Options) -> None:
    """Print the machine, then a line for each algorithm. Raise if a case fails."""
    from joblib import cpu_count

    algorithms = options.algorithms or list(lib.CASES)
    if unknown := [name for name in algorithms if name not in lib.CASES]:
        raise ValueError(
            f"There is no algorithm {unknown[0]!r}. Choose from {', '.join(lib.CASES)}."
        )
    jobs = min(cpu_count(), _MOST_JOBS) if options.jobs is None else options.jobs
    if jobs < 1:
        raise ValueError(f"--jobs must be at least 1, got {jobs}.")
    device = _print_machine(options.device)
    failed, verdicts = 0, lib.check_algorithms(algorithms, device, min(jobs, len(algorithms)))
    try:
        for algorithm, (faults, seconds) in zip(algorithms, verdicts, strict=True):
            wrong = {variant: fault for variant, fault in faults.items() if fault}
            outcome = "FAILED" if wrong else "ok"
            _print(algorithm, f"{outcome:<6}{seconds:4.0f} s  {' '.join(faults)}")
            for variant, fault in wrong.items():
                _print("", f"{variant}: {fault}")
            failed += len(wrong)
    except BrokenExecutor as error:
        raise RuntimeError(
            "A case crashed its process. To find it, run one algorithm at a time: "
            f"gpuclust verify ALGORITHM --device {device}"
        ) from error
    count = sum(len(lib.CASES[algorithm]) for algorithm in algorithms)
    if failed:
        raise RuntimeError(f"{failed} of {count} cases failed on {device}. Please report this.")
    print(f"All {count} cases agree with the reference on {device}.")


def _print_machine(requested: str) -> str:
    """Print the versions and the hardware, and return the device's full name."""
    # "auto" would give these small inputs to the CPU, and the reference agrees with itself.
    if requested.partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"--device must be cuda, cuda:N or cpu, got {requested!r}.")
    _print("gpuclust", f"{__version__}, Python {platform.python_version()}, {platform.platform()}")
    libraries = ("numpy", "scipy", "scikit-learn", "numba")
    _print("libraries", ", ".join(f"{name} {version(name)}" for name in libraries))
    if lib.selection.requested_device(requested) == "cpu":
        _print("device", "cpu")
        return "cpu"
    try:
        ordinal = requested.partition(":")[2]
        backend = lib.discovery.open_backend(int(ordinal) if ordinal else None)
    except lib.discovery.GpuUnavailableError as error:
        raise RuntimeError(f"{error} To check the CPU instead, pass --device cpu.") from error
    cuda, driver = backend.xp.cuda, lib.nvml.driver()
    # NVML may number the cards otherwise than CUDA does.
    card = cuda.runtime.getDeviceProperties(backend.device.ordinal)
    capability = f"compute capability {card['major']}.{card['minor']}"
    _print("device", f"{backend.name}, {card['name'].decode()}, {capability}")
    nvrtc = ".".join(map(str, cuda.nvrtc.getVersion()))
    versions = f"CuPy {backend.xp.__version__}, NVRTC {nvrtc}"
    _print("CUDA", f"driver {driver.version if driver else 'unknown'}, {versions}")
    with lib.selection.activated(backend):
        passed = lib.tensor_cores_usable(backend.device)
    _print("self-test", "passed" if passed else "failed, so tensor cores are not used or checked")
    return backend.name


def _print(name: str, text: str) -> None:
    print(f"{name:<11}{text}", flush=True)
