"""Other programs, other cards, the caller's stream and other threads never change a result."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import streaming
from gpuclust import DBSCAN, HDBSCAN, KMeans, memory_budget, progress
from gpuclust.backend.cuda import discovery, reader
from gpuclust.backend.cuda.structs import HostBuffer
from tests.conftest import GPU, emulated, selected
from tests.execution.test_streaming import blobs

X = blobs(1500, 64)
STREAMING = 700_000


def centers(device, size=None, seed=0):
    with memory_budget(size):
        return KMeans(3, random_state=seed, max_iter=3, device=device).fit(X).cluster_centers_


@pytest.fixture(params=[emulated("sm_89", 1, "emulated"), GPU])
def cuda(request):
    with selected(request.param):
        yield discovery.open_backend(0)


@pytest.mark.parametrize("layout", ["plain", "pinned", "strided integers"])
@pytest.mark.parametrize("spare", [0, 5000, 10**6])
def test_blocks_arrive_in_any_order(cuda, layout, spare, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 300)
    rows = np.arange(3500.0, dtype=np.float32).reshape(-1, 7)
    if layout == "pinned":
        rows, plain = HostBuffer(cuda.xp, rows.size, rows.dtype).values.reshape(-1, 7), rows
        rows[:] = plain
    elif layout != "plain":
        rows = rows.astype(">i2")[::-1]
    bounds = np.array([0, 83, 166, 250, 333, 416, 500])
    with closing(cuda.reader(rows, np.float32, bounds, spare)) as blocks:
        order = [*range(6), *range(6), 4, 4, 1, 5, 3]
        held = [blocks.read(number) for number in order]
        assert blocks._direct == (layout == "pinned")
    for number, block in zip(order, held, strict=True):
        assert_array_equal(block.get(), rows[bounds[number] : bounds[number + 1]])
    assert (held[1] is held[7], held[5] is held[11]) == (spare > 0, spare > 5000)


def test_a_fit_on_the_callers_stream(cuda):
    with cuda.xp.cuda.Stream(non_blocking=True):
        assert_array_equal(centers("cuda", STREAMING), centers("cpu"))


def test_two_threads_fit_at_once(cuda):
    def fit(size, seed):
        with cuda.xp.cuda.Stream(non_blocking=True):
            return centers("cuda", size, seed)

    jobs = [(STREAMING, 0), (STREAMING, 1), (None, 2), (None, 3)]
    with ThreadPoolExecutor(4) as pool:
        for (_, seed), found in zip(jobs, pool.map(lambda job: fit(*job), jobs), strict=True):
            assert_array_equal(found, centers("cpu", None, seed))


@pytest.mark.gpu
def test_full_size_blocks_overlap_safely():
    big = np.tile(blobs(50_000, 64, np.float32), (40, 1))
    big += np.linspace(0, 1, len(big), dtype=np.float32)[:, None]
    model = KMeans(16, random_state=0, max_iter=5, device="cuda")
    labels, expected = model.fit_predict(big), model.cluster_centers_
    with memory_budget(big.nbytes // 2):
        assert_array_equal(model.fit_predict(big), labels)
    assert_array_equal(model.cluster_centers_, expected)


@pytest.mark.parametrize("size", [None, STREAMING])
def test_only_the_named_card_and_the_current_stream_are_used(emulator, size):
    machine = emulator(cards=2)
    cuda, (first, second) = machine.cupy.cuda, (card.counters for card in machine.cards)
    with cuda.Device(1), machine.cupy.cuda.Stream(non_blocking=True) as stream, cuda.Device(0):
        found = centers("cuda:1", size)
        assert DBSCAN(device="cuda:1").fit(X[:100]).device_ == "cuda:1"
        assert cuda.runtime.getDevice() == 0
    assert_array_equal(found, centers("cpu"))
    assert first.peak_bytes == 0 and not first.launches
    assert set(second.streams) == {stream.ptr}
    assert (second.side_bytes > X.nbytes) == bool(size)


def test_a_card_that_others_have_filled_gets_blocks_or_a_clear_error(emulator):
    card = emulator(memory=X.nbytes // 2).card
    assert_array_equal(centers("cuda"), centers("cpu"))
    with pytest.raises(MemoryError, match="cuda:0 ran out of memory"):
        HDBSCAN(device="cuda").fit(X)
    card.memory = card.used_bytes + 20_000
    with pytest.raises(MemoryError, match="smallest blocks need"):
        centers("cuda")


def test_rows_beyond_free_memory_are_refused_before_any_copy(emulator):
    card = emulator(memory=10**7)
    with pytest.raises(MemoryError, match=r"cannot stream. It needs about .* GB on cuda:0"):
        HDBSCAN(device="cuda").fit(np.broadcast_to(X[0], (10**6, 64)))
    assert card.counters.bytes_to_device == 0


@pytest.mark.parametrize("size", [None, STREAMING])
def test_an_allocation_that_fails_midway_leads_to_smaller_blocks(emulator, size):
    card = emulator().card
    before, seedings = card.used_bytes, []

    def take_memory(stage, done, total):
        if stage == "seeding" and done == total:
            seedings.append(stage)
            card.memory = before + 250_000

    with progress.reporting(take_memory):
        found = centers("cuda", size, np.random.RandomState(5))
    assert len(seedings) == 2
    assert_array_equal(found, centers("cpu", None, 5))


def test_ctrl_c_leaves_nothing_on_the_card(emulator):
    card = emulator().card
    before = card.used_bytes

    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught, progress.reporting(interrupt):
        centers("cuda", STREAMING)
    assert caught.traceback and card.used_bytes - before < 10_000


def test_the_benchmark_runs(emulator, capsys):
    machine = emulator()
    streaming.main(["--rows", "1500", "--columns", "64", "--clusters", "3", "--iterations", "3"])
    assert capsys.readouterr().out.count("; 0 labels differ") == 2
    assert machine.counters.side_bytes > 12 * 1500 * 64 * 4


def test_the_emulator_shows_a_missing_wait(emulator):
    machine = emulator()
    xp, rows = machine.cupy, HostBuffer(machine.cupy, 4, np.float64).values
    rows.fill(0)
    side, target = xp.cuda.Stream(non_blocking=True), xp.ones((1, 4))
    xp.cuda.get_current_stream().synchronize()
    target[0].set(rows, side)
    assert target.get().all()
    side.synchronize()
    assert not target.get().any()
    machine.backend.arrays.unit_rows(target)
    with pytest.raises(ValueError, match="overtake"):
        xp.empty(4).set(rows, side)
