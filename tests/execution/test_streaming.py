"""Under a budget of a tenth of the data, results are those in memory and memory obeys it."""

import gc
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gpuclust
from gpuclust import (
    DBSCAN,
    GaussianMixture,
    KMeans,
    memory_budget,
    metrics,
    nearest_neighbors,
    progress,
)
from gpuclust.backend import budget
from gpuclust.backend.cuda import discovery
from gpuclust.backend.cuda.search.selftest import tensor_cores_usable
from gpuclust.cli.main import main
from gpuclust.execution.store import Store
from gpuclust.execution.streaming import StreamedBlocks
from tests.peak_memory import traced


def blobs(n, d, dtype=np.float64, centers=6):
    rng = np.random.default_rng(0)
    X = 4 * rng.normal(size=(centers, d))[rng.integers(centers, size=n)] + rng.normal(size=(n, d))
    return X.astype(dtype)


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.fixture(autouse=True)
def counts(monkeypatch):
    """The number of blocks in each stream that has been opened."""
    found, close = [], StreamedBlocks.close
    monkeypatch.setattr(
        StreamedBlocks, "close", lambda self: (found.append(len(self)), close(self))
    )
    return found


def obeying(size, device, call, beside=0):
    """Call under a budget, and measure. On the CPU, `beside` bytes of results come on top."""
    with memory_budget(size):
        result, peak = (_host_peak if device == "cpu" else _device_peak)(call)
    assert 0 < peak <= size + beside * (device == "cpu")
    return result


def _host_peak(call):
    call()  # compiles
    return traced(call)


def _device_peak(call):
    backend = discovery.open_backend(0)
    assert tensor_cores_usable(backend.device)  # runs the self-test
    gc.collect()
    if card := getattr(backend.xp.cuda.Device(), "_card", None):
        card.counters.reset()
        before = card.used_bytes
        return call(), card.counters.peak_bytes - before
    changes = []

    class Hook(backend.xp.cuda.MemoryHook):
        def malloc_postprocess(self, mem_size, **_):
            changes.append(mem_size)

        def free_postprocess(self, mem_size, **_):
            changes.append(-mem_size)

    with Hook():
        return call(), np.cumsum(changes).max()


def size_for(device, on_cpu, on_cuda):
    """The emulator is slow, and on the CPU Python's own objects count."""
    return on_cpu if device == "cpu" else on_cuda


def test_kmeans_from_a_memory_map(device, tmp_path, counts):
    X = blobs(size_for(device, 20_000, 3001), 64)
    model = KMeans(7, random_state=0, max_iter=4, device=device)
    expected = KMeans(**model.get_params() | {"device": "cpu"}).fit(X)
    X = mapped(X, tmp_path)
    obeying(X.nbytes // 10, device, lambda: model.fit(X), beside=4 * len(X))
    assert counts[0] > 10
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert (model.n_iter_, model.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_))


def test_mixture(device, counts):
    X = blobs(size_for(device, 20_000, 3001), 64)
    model = GaussianMixture(3, covariance_type="diag", random_state=0, device=device)
    expected = GaussianMixture(**model.get_params() | {"device": "cpu"}).fit(X)
    labels = obeying(X.nbytes // 10, device, lambda: model.fit_predict(X), beside=8 * len(X))
    assert min(counts) > 10
    assert_array_equal(labels, expected.predict(X))
    assert_allclose(model.means_, expected.means_, atol=1e-9)


def test_dbscan(device, counts):
    # Along a line, so that most pairs of blocks are out of each other's reach.
    X = blobs(size_for(device, 2000, 1600), size_for(device, 2048, 512)) / 100
    X[:, 0] = np.cumsum(np.random.default_rng(0).exponential(0.3, len(X)))
    expected = DBSCAN(1.5, min_samples=5, device="cpu").fit(X)
    model = DBSCAN(1.5, min_samples=5, device=device)
    obeying(X.nbytes // 10, device, lambda: model.fit(X), beside=32 * len(X))
    assert counts[-1] > 10 and expected.labels_.max() > 5 and expected.labels_.min() == -1
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(model.components_, expected.components_)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_dbscan_regroups_narrow_weighted_rows_and_predicts(metric, counts):
    X = (blobs(3000, 2) / 20).astype(np.float32)
    weights = np.random.default_rng(0).integers(-1, 4, len(X))
    expected = DBSCAN(0.01, metric=metric).fit(X, sample_weight=weights)
    with memory_budget(200_000):
        model = DBSCAN(0.01, metric=metric).fit(X, sample_weight=weights)
        predicted = model.predict(X + np.float32(0.003))
    assert min(counts) > 1 and len(counts) == 3
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(predicted, expected.predict(X + np.float32(0.003)))


def test_neighbours_with_ties_and_more_than_a_block(device, counts):
    X = np.random.default_rng(0).integers(3, size=(200, 3))
    expected = nearest_neighbors(X, 40, device="cpu")
    found = obeying(180_000, device, lambda: nearest_neighbors(X, 40, device=device), 200 * 40 * 16)
    assert len(X) / counts[0] < 40
    assert_array_equal(found, expected)


def test_neighbours_of_few_queries_at_a_tenth(device):
    X, queries = blobs(size_for(device, 30_000, 5000), 64, np.float32), blobs(30, 64)
    expected = nearest_neighbors(X, 3, queries=queries, device="cpu")
    search = partial(nearest_neighbors, X, 3, queries=queries, device=device)
    found = obeying(X.nbytes // 10, device, search)
    assert_array_equal(found, expected)


def test_silhouette_of_very_wide_rows_obeys_the_budget():
    X = blobs(400, 1024)
    score = partial(metrics.silhouette_score, X, X[:, 0] > 0, device="cpu")
    assert obeying(X.nbytes, "cpu", score) == pytest.approx(score(), abs=1e-6)


def test_silhouettes(device, counts):
    X = blobs(300, 16)
    labels = np.where(X[:, 0] > 5, -1, np.arange(len(X)) % 3 + 3 * (X[:, 1] > 0))
    expected = metrics.silhouette_samples(X, labels, noise="exclude", device="cpu")
    with memory_budget(150_000):
        found = metrics.silhouette_samples(X, labels, noise="exclude", device=device)
        score = metrics.silhouette_score(X, labels, noise="exclude", device=device)
    assert min(counts) > 3 and np.isnan(expected).any()
    assert_allclose(found, expected, atol=1e-6)
    assert score == pytest.approx(np.nanmean(expected), abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"n_init": 3},
        {"init": "random", "n_init": 2},
        {"metric": "cosine"},
        {"tol": 0},
        {"init": lambda X, k, random_state: X[random_state.choice(len(X), k)]},
        {"init": np.full((9, 3), 50.0)},
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_start_of_kmeans(options, weighted, counts):
    X = np.asfortranarray(blobs(1500, 3).round() + 0.5, np.float16)
    weights = (
        np.maximum(blobs(len(X), 1)[:, 0], 0) * (np.arange(len(X)) > 400) if weighted else None
    )

    def results():
        model = KMeans(9, random_state=1, **options).fit(X, sample_weight=weights)
        score = model.score(X, sample_weight=weights)
        return model.labels_, model.cluster_centers_, model.predict(X), model.n_iter_, score

    expected = results()
    with memory_budget(40_000):
        found = results()
    assert len(counts) == 3 and min(counts) > 3
    for ours, theirs in zip(found[:-1], expected, strict=False):
        assert_array_equal(ours, theirs)
    assert found[-1] == pytest.approx(expected[-1])


@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_seeds_of_fewer_distinct_rows_than_clusters():
    X = np.tile([[1.0, 2.0], [3.0, 4.0], [5.0, 0.0]], (400, 1))
    expected = KMeans(5, random_state=0).fit(X)
    with memory_budget(30_000):
        assert_array_equal(KMeans(5, random_state=0).fit_predict(X), expected.labels_)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_of_mixtures(start, counts):
    X, weights = blobs(1200, 3), np.arange(1200) % 3

    def results():
        model = GaussianMixture(3, init_params=start, random_state=0, n_init=2, tol=0.05)
        model.fit(X, sample_weight=weights)
        return model.covariances_, model.predict_proba(X), model.bic(X, weights)

    expected = results()
    with memory_budget(60_000):
        for ours, theirs in zip(results(), expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-8)
    assert len(counts) == 3


@pytest.mark.parametrize("size", [None, 60_000])
@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
def test_mixtures_refuse_to_seed_where_squares_overflow(start, size):
    X = blobs(1200, 3).astype(float) * 1e200
    with memory_budget(size), pytest.raises(ValueError, match="X holds a value of magnitude"):
        GaussianMixture(3, init_params=start, random_state=0).fit(X)


def test_transform_streams(counts):
    X = blobs(2000, 3)
    model = KMeans(4, random_state=0).fit(X)
    expected = model.transform(X)
    with memory_budget(20_000):
        assert_array_equal(model.transform(X), expected)
    assert counts


@pytest.mark.parametrize("model", [KMeans(2), GaussianMixture(2), DBSCAN()])
def test_a_bad_row_is_named_by_its_place_in_the_whole(model):
    X = blobs(2000, 3)
    X[1777, 1] = np.nan
    with memory_budget(50_000), pytest.raises(ValueError, match="first in row 1777 ") as bad:
        model.fit(X)
    assert bad.value.row == pickle.loads(pickle.dumps(bad.value)).row == 1777


def test_a_zero_row_under_cosine_is_named_by_its_place_in_the_whole():
    X = blobs(2000, 3)
    X[1500] = 0
    with memory_budget(80_000), pytest.raises(ValueError, match="all zeros in row 1500 ") as bad:
        KMeans(2, metric="cosine").fit(X)
    assert bad.value.row == 1500


def test_a_model_without_core_points_streams_its_queries(counts):
    X = blobs(2000, 3)
    model = DBSCAN(1e-9).fit(X)
    with memory_budget(80_000):
        assert_array_equal(model.predict(X), np.full(2000, -1))
    assert counts[0] > 1


def test_progress_is_that_of_the_whole_job():
    stages = []
    with memory_budget(30_000), progress.reporting(lambda stage, *_: stages.append(stage)):
        KMeans(3, random_state=0).fit(blobs(2000, 3))
    assert list(dict.fromkeys(stages)) == ["seeding", "k-means", "labelling"]


@pytest.mark.parametrize(
    "model", ["HDBSCAN", "OPTICS", "AgglomerativeClustering", "DIANA", "MiniBatchKMeans", "GDBSCAN"]
)
def test_other_methods_refuse_with_a_size_that_would_do(model):
    with memory_budget("10kB"), pytest.raises(MemoryError, match="cannot stream") as refusal:
        getattr(gpuclust, model)().fit(blobs(200, 4))
    assert "needs about 56 kB on cpu" in str(refusal.value) and "is 10 kB" in str(refusal.value)
    with memory_budget("56 kB"):
        gpuclust.MiniBatchKMeans(2, max_iter=1).fit(blobs(200, 4))


def test_a_budget_too_small_for_any_block_names_one_that_does():
    X = blobs(100, 8)
    with memory_budget(1000), pytest.raises(MemoryError, match="smallest blocks need") as refusal:
        KMeans(2).fit(X)
    with memory_budget(str(refusal.value).split("need ")[1].split(",")[0]):
        KMeans(2).fit(X)


def test_what_fits_does_not_stream_or_ask_for_free_memory(monkeypatch, counts):
    monkeypatch.setattr("gpuclust.backend.cpu.backend.CpuBackend.free_bytes", None)
    KMeans(2).fit(blobs(100, 2))
    with memory_budget("1MB"):
        DBSCAN().fit(blobs(100, 2))
    assert not counts


def test_sparse_rows_are_left_alone():
    with memory_budget("20kB"):
        assert len(KMeans(2).fit_predict(csr_array(blobs(1000, 4)))) == 1000


@pytest.mark.parametrize(
    ("size", "expected"),
    [(5, 5), (2e9, 2 * 10**9), ("1.5GB", 15 * 10**8), ("8 GiB", 2**33), ("64m", 64 * 10**6)],
)
def test_sizes(size, expected, monkeypatch):
    monkeypatch.setenv(budget.VARIABLE, "1TB")
    with memory_budget(size), memory_budget(None):
        assert budget.limit() == expected
    assert budget.limit() == 10**12


@pytest.mark.parametrize("size", [0, -1, 0.5, True, "", "lots", "4 GBs", float("inf"), "1e999"])
def test_bad_sizes(size):
    with pytest.raises(ValueError, match=r"memory budget must be.*8GiB"), memory_budget(size):
        pass


def test_the_command_line_and_the_environment(tmp_path, monkeypatch, capsys, counts):
    X = mapped(blobs(2000, 3), tmp_path)
    command = ["cluster", str(X.filename), "-a", "kmeans", "-o", str(tmp_path / "labels.npy")]
    assert main([*command, "--random-state", "0", "--memory-budget", "40kB"]) == 0
    assert_array_equal(np.load(tmp_path / "labels.npy"), KMeans(random_state=0).fit_predict(X))
    monkeypatch.setenv(budget.VARIABLE, "40kB")
    KMeans().fit(X)
    assert len(counts) == 2
    monkeypatch.setenv(budget.VARIABLE, "much")
    assert main(command) == 1
    assert "GPUCLUST_MEMORY_BUDGET must be" in capsys.readouterr().err


def test_old_results_go_to_files_and_dropped_ones_make_room():
    X = blobs(1000, 8)
    store = Store(X, room=20_000)
    view, first = store.keep(X[:500]), store.keep([(X[:200].copy(), None)])
    for _ in range(5):
        store.keep(X[:50].copy())
    assert first.value[0][0].flags.owndata
    second = store.keep(X[200:400].copy())
    store.close()
    assert second.value.flags.owndata and not first.value[0][0].flags.owndata
    assert np.shares_memory(view.value, X)
    assert_array_equal(first.value[0][0], X[:200])
