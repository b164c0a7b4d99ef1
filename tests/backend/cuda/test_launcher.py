"""Arguments reach a kernel as declared, and a bad launch is refused before it runs."""

import struct
from pathlib import Path

import numpy as np
import pytest

from gpuclust.backend.cuda import compiler, sources
from gpuclust.backend.cuda.structs import pack
from tests.emulator import emulate
from tests.kernel_sources import extra_kernels

PROBES = Path(__file__).with_name("launcher_probes.cu")

BAD_MEMBERS = {
    "dtypes that differ": ("needs float, got double", lambda xp: {"target": xp.zeros(4)}),
    "strided array": ("C-contiguous", lambda xp: {"source": xp.zeros(8, np.float32)[::2]}),
    "host array": ("device array", lambda xp: {"source": np.zeros(4, np.float32)}),
    "unknown name": ("no member size", lambda xp: {"size": 4}),
    "int out of range": ("format requires", lambda xp: {"count": 2**31}),
    "float for an int": ("not an integer", lambda xp: {"count": 4.0}),
    "device scalar": ("not an integer", lambda xp: {"count": xp.arange(4).sum()}),
}


@pytest.fixture(autouse=True, scope="module")
def probes():
    with extra_kernels(PROBES):
        yield


@pytest.fixture
def card(emulator):
    return emulator()


def test_a_changed_copy_is_checked_too(cuda_backend):
    xp = cuda_backend.xp
    first, second = xp.zeros((2, 3), np.float32), xp.zeros((5, 3), np.float32)
    rows = pack("Rows", values=first, n=2, width=3)
    assert rows.but(values=second, n=5).data == pack("Rows", values=second, n=5, width=3).data
    assert rows.data == pack("Rows", values=first, n=2, width=3).data
    with pytest.raises(TypeError, match="cannot change"):
        rows.but(values=xp.zeros((2, 3)))


def test_members_arrive_through_padding_and_nesting(cuda_backend):
    out = cuda_backend.xp.empty(8)
    values = cuda_backend.asarray([3.0])
    kernel = pack(
        "EchoMembers",
        byte=200,
        first=pack("NoMembers"),
        second=pack("ScaledValues", negate=True, values=values, scale=0.5),
        small=np.int64(-5),
        large=2**40 + 1,
        optional=None,
        out=out,
        kNumber=9,
        kFlag=True,
    )
    assert kernel.type == "EchoMembers<NoMembers, ScaledValues<double>, 9, true>"
    del values  # the packed kernel keeps it alive
    cuda_backend.device.launch(kernel, 1)
    assert out.tolist() == [200, 7, -1.5, -5, 2**40 + 1, 0, 9, 1]


@pytest.mark.parametrize("count", [0, 1, 64, 65])
def test_each_covers_every_item(cuda_backend, count):
    source, target = cuda_backend.asarray(np.arange(count)), cuda_backend.xp.empty(count, np.int64)
    cuda_backend.device.each("CopyValues", count, source=source, count=count, target=target)
    assert target.tolist() == list(range(count))


def test_all_of_a_cards_shared_memory_can_be_used(cuda_backend):
    device, out = cuda_backend.device, cuda_backend.xp.zeros(1, np.int32)
    size = device.shared_per_block
    device.launch(pack("UseSharedEnd", bytes=size, out=out), 1, size)
    assert out.item() == 42


def test_too_much_shared_memory_is_refused(card):
    device = card.backend.device
    kernel = pack("UseSharedEnd", bytes=1, out=card.cupy.zeros(1, np.int32))
    with pytest.raises(RuntimeError, match="shared memory"):
        device.launch(kernel, 1, device.shared_per_block + 1)


@pytest.mark.parametrize(("message", "change"), BAD_MEMBERS.values(), ids=BAD_MEMBERS)
def test_a_bad_member_is_refused(card, message, change):
    array = card.cupy.zeros(4, np.float32)
    members = {"source": array, "count": 4, "target": array} | change(card.cupy)
    with pytest.raises((TypeError, struct.error), match=message):
        card.backend.device.each("CopyValues", 4, **members)
    assert not card.counters.launches


def test_a_missing_member_is_refused():
    with pytest.raises(TypeError, match="UseSharedEnd needs out"):
        pack("UseSharedEnd", bytes=1)


def test_a_declared_pointer_type_is_enforced(card):
    with pytest.raises(TypeError, match="out needs int, got long long"):
        pack("UseSharedEnd", bytes=1, out=card.cupy.zeros(1, np.int64))


def test_a_number_is_no_struct():
    with pytest.raises(TypeError, match="first needs a struct"):
        pack("EchoMembers", byte=0, first=1, second=1, small=0, large=0, optional=None, out=None)


def test_a_struct_without_threads_is_no_kernel(card):
    with pytest.raises(TypeError, match="no kernel"):
        card.backend.device.each("NoMembers", 1)


def test_a_member_that_the_launcher_missed_stops_compilation(card):
    with pytest.raises(RuntimeError, match="the launcher missed a member"):
        card.backend.device.each("CrowdedMembers", 1, out=card.cupy.zeros(1, np.int32))


def test_a_translation_unit_holds_each_header_once():
    source = sources.translation_unit("EchoMembers<NoMembers, ScaledValues<float>, 1, true>")
    assert "#include" not in source
    assert source.count("constexpr int kWarp =") == source.count("struct NoMembers") == 1


def test_a_compile_error_names_the_file_and_line(card):
    line = PROBES.read_text().splitlines().index("  __device__ int value() const { return 7; }") + 1
    source = sources.translation_unit("UseSharedEnd").replace("return 7;", "return unknown;")
    with pytest.raises(RuntimeError, match=f"launcher_probes.cu:{line}:.*unknown"):
        compiler.compile_source(card.cupy.cuda.nvrtc, source, 89)


def test_a_cubin_is_compiled_once_for_each_source_and_card(card, monkeypatch, tmp_path):
    compiled = []

    def record(nvrtc, source, capability):
        compiled.append((source, capability))
        return compiler.Compiled(f"{source}{capability}".encode(), "")

    requests = [("a", 75), ("b", 75), ("a", 90)]
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "compile_source", record)
        patch.setenv("GPUCLUST_CACHE_DIR", str(tmp_path))
        codes = [compiler.machine_code(card.cupy.cuda.nvrtc, *request) for request in 2 * requests]
    assert compiled == requests
    assert codes == 2 * [b"a75", b"b75", b"a90"]


def copy_on_a_new_card(cache, model="sm_89"):
    """Run a kernel that this card has not loaded yet, and return what it made of 0, 1, 2."""
    with emulate(model, fresh=True) as card, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUCLUST_CACHE_DIR", str(cache))
        source, target = card.cupy.arange(3.0), card.cupy.zeros(3)
        card.backend.device.each("CopyValues", 3, source=source, count=3, target=target)
        return target.get().tolist()


@pytest.mark.emulated
@pytest.mark.parametrize("kept_bytes", [0, 40, -1])
def test_a_truncated_cubin_is_replaced(tmp_path, kept_bytes):
    copy_on_a_new_card(tmp_path)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:kept_bytes])
    assert copy_on_a_new_card(tmp_path) == [0, 1, 2]
    assert file.read_bytes() == whole


@pytest.mark.emulated
def test_a_cubin_need_not_be_readable_or_writable(tmp_path):
    copy_on_a_new_card(tmp_path)
    (file,) = tmp_path.iterdir()
    file.unlink()
    file.mkdir()  # unlike permissions, this stops root too
    assert copy_on_a_new_card(tmp_path) == [0, 1, 2]


@pytest.mark.emulated
@pytest.mark.parametrize("folder", ["file/cache", "Zoë/缓存"])
def test_any_cache_folder_serves(tmp_path, folder):
    (tmp_path / "file").touch()
    assert copy_on_a_new_card(tmp_path / folder) == [0, 1, 2]


@pytest.mark.emulated
def test_a_card_later_than_nvrtc_runs_the_code_of_its_generation(tmp_path):
    assert copy_on_a_new_card(tmp_path, "sm_121") == [0, 1, 2]
