"""Fixtures that run one test on the CPU, on emulated CUDA and, where there is one, on a GPU."""

import gc
import os
import re
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from gpuclust.backend.cuda import discovery
from gpuclust.cli.main import main
from tests import compile_once
from tests.backend.both import with_reference
from tests.emulator import emulate

CPU = pytest.param("cpu", id="cpu")
GPU = pytest.param("gpu", id="gpu", marks=pytest.mark.gpu)


def emulated(model, schedule, name):
    return pytest.param((model, schedule), id=name, marks=pytest.mark.emulated)


EVERY_DEVICE = [CPU, emulated("sm_89", 1, "emulated"), GPU]
EVERY_CARD = [
    emulated("sm_75", "forward", "emulated_sm_75"),
    emulated("sm_89", "reverse", "emulated_sm_89"),
    emulated("sm_90", 2, "emulated_sm_90"),
    GPU,
]


def pytest_configure(config):
    compile_once.install()
    gc.set_threshold(20_000)  # importing and compiling spend a tenth of their time in collections
    config.addinivalue_line("markers", "emulated: runs kernels on the CUDA emulator; needs g++")
    config.addinivalue_line("markers", "gpu: needs a real GPU, and is skipped without one")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "emulator" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.emulated)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no GPU")


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


@contextmanager
def selected(target):
    """Yield the `device` argument that reaches a fixture's parameter."""
    if isinstance(target, str):
        yield "cpu" if target == "cpu" else "cuda"
    else:
        with emulate(*target):
            yield "cuda"


@pytest.fixture(params=EVERY_DEVICE)
def device(request):
    """The `device` argument of an estimator: "cpu" or "cuda"."""
    with selected(request.param) as name:
        yield name


@pytest.fixture
def backend(device):
    """The back end of each `device`."""
    if device == "cuda":
        return discovery.open_backend(0)
    from gpuclust.backend.cpu.backend import CpuBackend

    return CpuBackend()


@pytest.fixture
def both(backend):
    """Each back end beside the reference: see `tests.backend.both`. It takes sparse rows too."""
    return with_reference(backend.with_sparse_rows())


@pytest.fixture(params=EVERY_CARD)
def cuda_backend(request):
    """The CUDA back end on each generation of card, under differing schedules."""
    with selected(request.param):
        yield discovery.open_backend(0)


@pytest.fixture
def emulator():
    """A function that installs a card until the test ends. It takes the arguments of `emulate`."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(emulate(*args, **kwargs))


class Outcome(NamedTuple):
    """A command's exit status, and what it printed."""

    status: int
    out: str
    err: str

    @property
    def fields(self):
        """The lines "name: value" of a summary."""
        return dict(re.findall(r"^(.+?): +(.*)", self.out, re.MULTILINE))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line, and arguments that may hold spaces, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(line, *arguments):
        capsys.readouterr()
        return Outcome(main([*line.split(), *map(str, arguments)]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets."""
    folder = os.environ.get("GPUCLUST_DATA")
    if not folder:
        pytest.skip("GPUCLUST_DATA does not name the folder of real data sets")
    return Path(folder)
