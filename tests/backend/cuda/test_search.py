"""What is particular to CUDA: each card's pipeline, deep trees, slices, and the choices made."""

import numpy as np
import pytest

from gpuclust import progress
from gpuclust.algorithms.density.dbscan import dbscan
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cuda import discovery
from gpuclust.backend.cuda.pacing import paced
from gpuclust.backend.cuda.search import selftest
from tests import oracles


def groups(n, width, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(9, width))
    spread = rng.uniform(0.2, 0.6, (n, 1))
    return (centers[rng.integers(0, 9, n)] + spread * rng.normal(size=(n, width))).astype(dtype)


def labels_of(backend, index, limit, min_samples=5, weights=None):
    weights = None if weights is None else backend.asarray(weights)
    return backend.to_host(
        dbscan(backend, backend.density.neighborhoods(index, limit), min_samples, weights).labels
    )


def assert_same_as_cpu(backend, X, traversal, quantiles, k=5):
    cpu = CpuBackend()
    reference, index = (
        cpu.search.build_index(X, 2),
        backend.search.build_index(backend.asarray(X), 2, traversal),
    )
    assert index.name == traversal
    want, got = cpu.search.nearest(reference, None, k), backend.search.nearest(index, None, k)
    np.testing.assert_array_equal(backend.to_host(got.rows), want.rows)
    np.testing.assert_array_equal(backend.to_host(got.reduced), want.reduced)
    for limit in np.quantile(want.reduced[:, -1], quantiles, method="lower"):
        expected = labels_of(cpu, reference, limit, k)
        np.testing.assert_array_equal(labels_of(backend, index, limit, k), expected)


# One panel, resident rows, and rows streamed through the ring; an odd and an even number of tiles.
@pytest.mark.parametrize(("n", "width"), [(641, 20), (385, 130), (257, 390)])
def test_every_card_multiplies_its_panels(cuda_backend, n, width):
    X = groups(n, width)
    reduced = oracles.reduced_distances(X)
    limit = np.quantile(np.sort(reduced)[:, 4], 0.6, method="lower")
    index = cuda_backend.search.build_index(cuda_backend.asarray(X), 2)
    assert index.name == "product"
    want, _ = oracles.dbscan(reduced, limit, 5)
    np.testing.assert_array_equal(labels_of(cuda_backend, index, limit), want)


@pytest.mark.parametrize("k", [1, 64, 65, 300])
def test_every_card_finds_the_nearest_centre_among_near_ties(cuda_backend, k):
    X = groups(300, 70)
    rng = np.random.default_rng(k)
    # Many centres lie within fp16's error of each other, and some coincide.
    centers = X[rng.integers(0, 4, k)] + rng.choice([0, 1e-7, 1e-3, 1], (k, 1)) * groups(k, 70, 1)
    search = cuda_backend.kmeans.center_search(cuda_backend.asarray(X))
    for moved in (centers, centers[::-1] * 1.01):
        got = cuda_backend.to_host(search.assign(cuda_backend.asarray(moved)))
        np.testing.assert_array_equal(got, oracles.reduced_distances(X, moved).argmin(axis=1))


@pytest.mark.parametrize("nudge", [0, 1e-15, 1e-6])
def test_a_few_rows_midway_between_centres(cuda_backend, nudge):
    rng = np.random.default_rng(0)
    centers = rng.integers(-8, 8, (20, 70)).astype(np.float64)
    X = centers[rng.integers(0, 20, 400)] + 0.1 * rng.normal(size=(400, 70))
    first, second = rng.integers(0, 20, (2, 40))
    X[::10] = (centers[first] + centers[second]) / 2 + nudge * rng.normal(size=(40, 70))
    got = cuda_backend.kmeans.center_search(cuda_backend.asarray(X)).assign(
        cuda_backend.asarray(centers)
    )
    want = oracles.reduced_distances(X, centers).argmin(axis=1)
    np.testing.assert_array_equal(cuda_backend.to_host(got), want)


@pytest.mark.parametrize(("width", "size"), [(70, 1e-4), (70, 1e-2), (70, 1), (700, 1e-2)])
def test_centres_huddled_far_from_their_points(cuda_backend, width, size):
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(260, width)), size * rng.normal(size=(140, width))
    X[2::3] *= 1e-3  # which also puts the frame's centre among the centres
    # Every third row moves onto the plane between its two nearest centres, or just beside it.
    first, second = centers[oracles.reduced_distances(X[::3], centers).argsort()[:, :2].T]
    normals = (first - second) / np.linalg.norm(first - second, axis=1, keepdims=True)
    heights = ((X[::3] - (first + second) / 2) * normals).sum(axis=1, keepdims=True)
    X[::3] -= normals * (heights + rng.choice([0, 1e-9, -1e-5], heights.shape))
    got = cuda_backend.kmeans.center_search(cuda_backend.asarray(X)).assign(
        cuda_backend.asarray(centers)
    )
    want = oracles.reduced_distances(X, centers).argmin(axis=1)
    np.testing.assert_array_equal(cuda_backend.to_host(got), want)


def test_clamped_points_and_centres_stay_exact(cuda_backend):
    X = groups(260, 70)
    X[7], X[200], X[201] = 1e30, 4000, 4001
    centers = X[[0, 7, 1, 200, 201, 2]].astype(np.float64)
    on_device = cuda_backend.asarray(X)
    got = cuda_backend.kmeans.center_search(on_device).assign(cuda_backend.asarray(centers))
    want = oracles.reduced_distances(X, centers).argmin(axis=1)
    np.testing.assert_array_equal(cuda_backend.to_host(got), want)
    index = cuda_backend.search.build_index(on_device, 2, "product")
    for limit in (69.0, 70.0, 1e20, np.inf):
        want, _ = oracles.dbscan(oracles.reduced_distances(X), limit, 2)
        np.testing.assert_array_equal(labels_of(cuda_backend, index, limit, 2), want)


def test_neighbours_of_a_lone_outlier(cuda_backend):
    X = groups(1100, 20)
    X[77] = 1e6
    assert_same_as_cpu(cuda_backend, X, "product", [0.9])


@pytest.mark.parametrize(("far", "width"), [(1e30, 2), (1e6, 3), (1e9, 8)])
def test_neighbours_of_outliers_in_a_tree(cuda_backend, far, width):
    X = groups(2100, width)
    X[77], X[2099, 0], X[500:540] = far, -far, X[3]
    assert_same_as_cpu(cuda_backend, X, "tree", [])


def test_a_tree_of_four_levels(emulator):
    assert_same_as_cpu(emulator("sm_89", 3).backend, groups(33_000, 2), "tree", [0.5])


@pytest.mark.parametrize(("traversal", "width"), [("product", 20), ("difference", 2)])
def test_a_symmetric_search_in_many_launches(emulator, traversal, width):
    card = emulator("sm_89", 4)
    X, cpu = groups(4500, width), CpuBackend()
    reference = cpu.search.build_index(X, 2)
    limit = np.median(cpu.search.nearest(reference, None, 5).reduced[:, -1])
    index = card.backend.search.build_index(card.backend.asarray(X), 2, traversal)
    got = labels_of(card.backend, index, limit)
    assert card.counters.launches[f"run_{traversal.title()}Search"] == 3
    np.testing.assert_array_equal(got, labels_of(cpu, reference, limit))


def test_lists_past_the_budget_take_separate_passes(emulator):
    card = emulator(memory=400_000)
    X = groups(500, 2)
    reduced = oracles.reduced_distances(X)
    limit = np.median(np.sort(reduced)[:, 149])
    got = labels_of(
        card.backend, card.backend.search.build_index(card.backend.asarray(X), 2), limit, 150
    )
    assert "run_LinkListed" not in card.counters.launches
    np.testing.assert_array_equal(got, oracles.dbscan(reduced, limit, 150)[0])


def test_slices_cover_the_work_once_and_report(emulator):
    seen = []
    with progress.reporting(lambda *report: seen.append(report)):
        ranges = list(paced(emulator().backend.device, "stage", 10_000, 10, 4, start=16))
    assert len(ranges) > 2
    assert [i for start, stop in ranges for i in range(start, stop)] == list(range(16, 10_000))
    assert seen == [("stage", stop, 10_000) for _, stop in ranges]


def timestamps(X):
    X[:, 0] += np.random.default_rng(0).choice([1.0e9, 1.4e9, 1.8e9], len(X))


def one_outlier(X):
    X[0] = 1e30


def half_duplicates(X):
    X[::2] = X[0]


def offset(X):
    X += 1e9


def tiny(X):
    X *= 1e-200


@pytest.mark.parametrize(
    ("spoil", "traversal"),
    [
        (timestamps, "difference"),
        (tiny, "difference"),
        (one_outlier, "product"),
        (half_duplicates, "product"),
        (offset, "product"),
    ],
)
def test_data_that_defeats_fp16_is_noticed(emulator, spoil, traversal):
    backend, X = emulator().backend, groups(500, 40, dtype=np.float64)
    spoil(X)
    assert backend.search.build_index(backend.asarray(X), 2).name == traversal


@pytest.mark.parametrize("spoil", [timestamps, one_outlier, offset])
def test_leaves_stay_small_on_awkward_data(emulator, spoil):
    backend, X = emulator().backend, np.random.default_rng(0).random((6000, 2))
    spoil(X)
    index = backend.search.build_index(backend.asarray(X), 2)
    low, high = backend.to_host(index.traversal.points.layout.boxes)[: 6000 // 32].transpose(
        1, 0, 2
    )
    # 32 of 2,000 points in a unit square fill a box with sides of 0.13.
    assert np.median((high - low).max(axis=1)) < 0.2


def test_tensor_cores_keep_within_the_allowance(cuda_backend):
    assert 0 < selftest.accumulation_error(cuda_backend.device) < 0.5


def test_a_card_that_fails_the_self_test_uses_differences(emulator, monkeypatch):
    backend = emulator(fresh=True).backend
    correct = selftest._as_panels
    monkeypatch.setattr(selftest, "_as_panels", lambda points: correct(points * np.float16(1.001)))
    with pytest.warns(RuntimeWarning, match="self-test"):
        assert backend.search.build_index(backend.asarray(groups(200, 40)), 2).name == "difference"


def lattice(X):
    X[:] = np.round(X * 3)


@pytest.mark.gpu
@pytest.mark.parametrize("spoil", [np.copy, lattice, half_duplicates, one_outlier])
@pytest.mark.parametrize(
    ("traversal", "n", "width"),
    [
        ("tree", 1_100_000, 2),
        ("tree", 60_000, 7),
        ("difference", 30_000, 20),
        ("product", 40_000, 100),
        ("product", 20_000, 384),
    ],
)
def test_blocks_that_really_race(traversal, n, width, spoil):
    X = groups(n, width)
    spoil(X)
    assert_same_as_cpu(discovery.open_backend(0), X, traversal, [0.3, 0.9, 0.999], k=10)
