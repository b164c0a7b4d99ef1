"""The choice of device and the reasons for refusing one, on made-up machines."""

import warnings
from unittest.mock import MagicMock

import numpy as np
import pytest
from scipy import sparse

from gpuclust.backend.cuda import discovery, nvml
from gpuclust.cli.main import main
from gpuclust.execution import effort, selection
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metrics import Metric

SMALL, MEDIUM, LARGE = 1e-4, 1.0, 1e4
T4 = nvml.Gpu("Tesla T4", 75, 16 << 30, 15 << 30)
CURRENT = nvml.Driver("580.1", (13, 0), (T4,))
OLDER = nvml.Driver("535.1", (12, 2), (T4,))


class OutOfMemoryError(MemoryError):
    pass


def forget_devices():
    discovery._backend.cache_clear()
    selection._warn_if_gpu_present.cache_clear()


@pytest.fixture
def cupy(monkeypatch):
    """Two working GPUs. A test breaks what it wants to."""
    cupy = MagicMock(__version__="14.0")
    cupy.load.return_value = cupy
    cupy.cuda.runtime.getDevice.return_value = 0
    cupy.cuda.runtime.getDeviceCount.return_value = 2
    cupy.cuda.driver.get_build_version.return_value = 13000
    cupy.cuda.nvrtc.getVersion.return_value = (13, 0)
    cupy.cuda.nvrtc.getSupportedArchs.return_value = (75, 80, 90)
    cupy.cuda.Device.return_value.compute_capability = "75"
    cupy.cuda.memory.OutOfMemoryError = OutOfMemoryError
    monkeypatch.setattr(discovery, "import_cupy", cupy.load)
    monkeypatch.setattr(nvml, "driver", lambda: CURRENT)
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
    forget_devices()
    yield cupy
    forget_devices()


def chosen(device, work, home=None):
    return selection.select_backend(device, work, home).name


def test_auto_starts_cuda_only_for_large_work_and_then_uses_it_sooner(cupy):
    assert chosen("auto", MEDIUM) == "cpu"
    cupy.load.assert_not_called()
    assert chosen("auto", LARGE) == chosen("auto", MEDIUM) == "cuda:0"
    assert chosen("auto", SMALL) == "cpu"


def test_more_cores_keep_more_work_on_the_cpu(cupy, monkeypatch):
    for threads, name in ((64, "cpu"), (2, "cuda:0")):
        monkeypatch.setattr(selection, "thread_count", lambda count=threads: count)
        assert chosen("auto", 10.0) == name


def test_auto_starts_no_cuda_for_jobs_that_two_cores_finish_in_a_second(cupy, monkeypatch):
    monkeypatch.setattr(selection, "thread_count", lambda: 2)
    texts = read_matrix(sparse.eye_array(30_000, 50_000, format="csr"), sparse=True)
    for X in (np.broadcast_to(0.0, (1_000_000, 2)), np.broadcast_to(0.0, (20_000, 384)), texts):
        assert chosen("auto", effort.metric_search(Metric(), len(X), X)) == "cpu"
    assert (
        chosen("auto", effort.metric_search(Metric(), 10**5, np.broadcast_to(0.0, (10**5, 384))))
        == "cuda:0"
    )


def test_input_stays_on_its_gpu_unless_another_is_named(cupy):
    assert chosen("auto", SMALL, home=1) == chosen("cuda", SMALL, home=1) == "cuda:1"
    assert chosen("cuda:0", SMALL, home=1) == "cuda:0"


def test_the_environment_overrides_only_auto(cupy, monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "cuda:1")
    assert (chosen("auto", SMALL), chosen("cpu", LARGE)) == ("cuda:1", "cpu")
    monkeypatch.setenv("GPUCLUST_DEVICE", "gpu")
    with pytest.raises(ValueError, match=r"GPUCLUST_DEVICE must be .* got 'gpu'"):
        chosen("auto", SMALL)


@pytest.mark.parametrize(
    ("driver", "expected", "count"), [(CURRENT, "", 1), (None, "", 0), (None, "1", 1)]
)
def test_auto_warns_once_and_only_if_there_is_a_gpu(cupy, monkeypatch, driver, expected, count):
    monkeypatch.setenv("GPUCLUST_EXPECT_GPU", expected)
    monkeypatch.setattr(nvml, "driver", lambda: driver)
    cupy.load.side_effect = ModuleNotFoundError(name="cupy")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert chosen("auto", LARGE) == chosen("auto", LARGE) == "cpu"
    assert len(caught) == count


NO_CUPY = {"load.side_effect": ModuleNotFoundError(name="cupy")}
NO_START = {"cuda.runtime.getDevice.side_effect": RuntimeError("cudaErrorNoDevice")}
CAPABILITY = "cuda.Device.return_value.compute_capability"


@pytest.mark.parametrize(
    ("driver", "fault", "message"),
    [
        (None, NO_CUPY, "No NVIDIA driver"),
        (None, NO_START, "No NVIDIA driver"),
        (CURRENT._replace(gpus=()), NO_START, "finds no GPU"),
        (CURRENT, NO_CUPY, r"not installed.*\[cuda13\]"),
        (OLDER, NO_CUPY, r"not installed.*\[cuda12\]"),
        (OLDER, NO_START, r"built for CUDA 13.*uninstall.*\[cuda12\]"),
        (OLDER._replace(cuda=(11, 4)), NO_CUPY, "too old. Install 525"),
        (OLDER._replace(gpus=(nvml.Gpu("V100", 70, None, None),)), NO_CUPY, "V100 has .* 7.0"),
        (CURRENT, {"load.side_effect": ImportError("libx.so")}, "does not load.*libx.so"),
        (CURRENT, NO_START, "CUDA_VISIBLE_DEVICES='' hides"),
        (CURRENT, {"cuda.runtime.getDevice.side_effect": RuntimeError("odd")}, "odd.*nvidia-smi"),
        (CURRENT, {CAPABILITY: "61"}, "capability 6.1.*need 7.5"),
        (CURRENT, {"cuda.nvrtc.getVersion.side_effect": RuntimeError()}, r"NVRTC.*\[cuda13\]"),
        (CURRENT, {CAPABILITY: "120"}, r"NVRTC 13.0 is older.* 12.0.*upgrade.*==13"),
        (CURRENT, {"cuda.runtime.getDeviceCount.return_value": 1}, "no cuda:1: CUDA sees 1"),
    ],
)
def test_a_requested_gpu_is_refused_with_the_remedy(cupy, monkeypatch, driver, fault, message):
    monkeypatch.setattr(nvml, "driver", lambda: driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cupy.configure_mock(**fault)
    with pytest.raises(RuntimeError, match=message):
        chosen("cuda:1", SMALL)


def test_work_runs_on_the_chosen_gpu_and_lack_of_memory_is_explained(cupy):
    backend = selection.select_backend("cuda:1", SMALL)
    cupy.cuda.Device.reset_mock()
    expected = pytest.raises(MemoryError, match=r"cuda:1 ran out of memory.*'cpu'.*9 bytes")
    with expected, selection.activated(backend):
        cupy.cuda.Device.assert_called_once_with(1)
        cupy.cuda.Device.return_value.__enter__.assert_called_once()
        raise OutOfMemoryError("9 bytes")


def test_a_lack_of_host_memory_is_not_blamed_on_the_gpu(cupy):
    backend = selection.select_backend("cuda", SMALL)
    with pytest.raises(MemoryError, match=r"^Unable"), selection.activated(backend):
        raise MemoryError("Unable to allocate 1 TiB")


def test_auto_leaves_a_card_for_which_nvrtc_cannot_compile(emulator, monkeypatch):
    monkeypatch.setattr(nvml, "driver", lambda: CURRENT)
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
    emulator("sm_103")
    with pytest.warns(RuntimeWarning, match=r"cannot compile .* 10\.3"):
        assert chosen("auto", LARGE) == "cpu"


def test_info_shows_the_card_and_why_it_is_not_usable(cupy, capsys):
    cupy.configure_mock(**NO_CUPY)
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert "580.1" in printed and "Tesla T4, compute capability 7.5, 15.0 of 16.0 GiB" in printed
    assert "CuPy is not installed" in printed
