"""Nearest centres, sums and seeds of sparse rows, against the reference."""

import numpy as np
import pytest

from gpuclust.backend import summation
from gpuclust.backend.cpu import sparse as cpu_sparse
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.sparse import centers as cpu_centers
from gpuclust.backend.cuda.sparse import CudaSparseLoops
from gpuclust.backend.interface.distances import TOLERANCE
from gpuclust.backend.sparse.backend import SparseBackend
from gpuclust.inputs.points import to_device
from gpuclust.jit import threads
from tests import oracles
from tests.backend.both import OnHost
from tests.sparse.data import hard, rows


@pytest.fixture(autouse=True)
def float32_for_few_rows(monkeypatch):
    monkeypatch.setattr(cpu_centers, "MIN_ENTRIES_PER_COLUMN", 0)


def _means(means, *arguments):
    return means.centers, means.added, arguments


@pytest.mark.parametrize("k", [1, 16, 17, 37])
@pytest.mark.parametrize("name", ["units", "offset", "ties", "overflow", "tiny"])
def test_many_centres_with_equal_ones_and_rows_on_them(both, name, k):
    X = hard(name)
    centers = X[np.arange(k) % 33] * np.where(np.arange(k) % 3, 1.0, 0.9)[:, None]
    with np.errstate(over="ignore"):
        search = both.kmeans.center_search(rows(X))
        search.assign_and_measure(centers, rtol=TOLERANCE)
        labels = search.assign(centers)
        search.for_others(rows(X[:9] * 1.5)).assign(centers)
        both.kmeans.own_distances(rows(X), centers, labels, rtol=TOLERANCE)


@pytest.mark.parametrize("scale", [1e-22, 1, 1e13])
def test_rows_just_beside_a_bisector(scale):
    rng = np.random.default_rng(0)
    X, centers = (
        rng.normal(size=(900, 40)) * (rng.random((900, 40)) < 0.5),
        rng.normal(size=(2, 40)),
    )
    axis = centers[1] - centers[0]
    along = rng.choice([-1, 1], 900) * 10.0 ** rng.uniform(-17, 0, 900)
    X[:, 0] += (along - (X - centers.mean(axis=0)) @ axis) / axis[0]
    X, centers = X * scale, centers * scale
    found = SparseBackend(CpuBackend(), cpu_sparse).kmeans.center_search(rows(X)).assign(centers)
    np.testing.assert_array_equal(found, oracles.reduced_distances(X, centers).argmin(axis=1))


def test_sums_survive_an_outlier_that_leaves(both):
    X, weights, labels = hard("plain"), np.linspace(0.1, 2, 70), np.arange(70, dtype=np.int32) % 3
    X[0, 0], previous, spread = 1e30, np.ones((4, 90)), both.reference.arrays.spread
    grid = summation.grid_for(spread(X, False), X.dtype, spread(weights[:, None], False))
    sums = both.kmeans.group_sums(rows(X), weights, 4, grid)
    for moved in (labels, np.int32([3, *labels[1:]])):
        sums.regroup(moved)
        sums.means(previous, False, view=lambda means, *_: (means.centers, means.summary()))
    counts = OnHost(np.array([0, 7.0, 2, 1]))
    both.kmeans.running_means(rows(X), weights, labels, previous, counts, grid, view=_means)


@pytest.mark.parametrize("count", [2, 3, 20])
def test_large_centres_in_parts(both, monkeypatch, count):
    monkeypatch.setattr(threads, "SLICE_TERMS", 1 << 8)
    monkeypatch.setattr(threads, "thread_count", lambda: count)
    monkeypatch.setattr(cpu_sparse.passes, "_WORTH_MOVING_CENTERS", 0)
    test_sums_survive_an_outlier_that_leaves(both)
    test_many_centres_with_equal_ones_and_rows_on_them(both, "units", 17)


@pytest.mark.parametrize("count", [1, 4])
def test_sums_of_long_rows_in_one_large_group(both, monkeypatch, count):
    """Rows, and the columns of a group, are more than the CPU takes at once."""
    monkeypatch.setattr(threads, "SLICE_TERMS", 1 << 12)
    monkeypatch.setattr(threads, "thread_count", lambda: count)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 2501)) * (rng.random((12, 2501)) < np.linspace(0, 1.1, 12)[:, None])
    labels, previous = np.int32([0, 3] + [1] * 10), rng.normal(size=(4, 2501))
    grid = summation.grid_for(both.reference.arrays.spread(X, False), X.dtype, None)
    both.kmeans.running_means(
        rows(X), None, labels, previous, OnHost(np.arange(4.0)), grid, view=_means
    )
    sums = both.kmeans.group_sums(rows(X), None, 4, grid)
    sums.regroup(labels)
    sums.means(previous, False, view=lambda means, *_: means.centers)


@pytest.mark.parametrize("count", [1, 3, 20])
def test_rows_are_transposed_in_parts(monkeypatch, count):
    monkeypatch.setattr(threads, "SLICE_TERMS", 1 << 8)
    monkeypatch.setattr(threads, "thread_count", lambda: count)
    X = np.random.default_rng(0).integers(0, 3, (70, 9)) * (np.arange(9) != 4) * 0.5
    X[[0, 30, 69]] = 0
    found, expected = cpu_sparse.transposed(rows(X)), rows(X.T)
    for name in ("values", "columns", "bounds"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def test_draws_that_estimates_cannot_settle(both):
    """Equal potentials, and numbers that fall on the ends of their sums."""
    X = rows(np.eye(33) * 0.3)
    uniforms = np.array([[0.3, 0.3], [0.6, 0.6], [0.5, 0.1], [0.3, 0.3], [0.25, 0.75]])
    both.kmeans.greedy_seeds(X, None, 7, OnHost(uniforms))


@pytest.mark.parametrize("name", ["plain", "ties", "units", "offset"])
@pytest.mark.parametrize("weights", [None, np.arange(70) % 3 / 2], ids=["plain", "weighted"])
def test_greedy_seeds(both, name, weights):
    uniforms = np.random.default_rng(0).random((9, 3))
    both.kmeans.greedy_seeds(rows(hard(name)), weights, 7, OnHost(uniforms))


def test_the_least_excess_has_the_same_bits_where_float64_is_slow(emulator):
    X, found = hard("plain"), []
    by_column = np.random.default_rng(0).normal(size=(X.shape[1], 37))
    for model in ("sm_89", "sm_90"):
        backend = emulator(model).backend
        given = map(backend.asarray, (by_column, np.square(by_column).sum(axis=0)))
        least = CudaSparseLoops(backend.device).least_excess(
            to_device(backend, rows(X)), *given, True
        )
        found.append([each.get() for each in least])
    (*ours, bound), (*plain, second) = found
    np.testing.assert_array_equal(ours, plain)
    assert (bound < second).all()


def _stepped_on_the_cpu(X, labels, previous, counts):
    backend = SparseBackend(CpuBackend(), cpu_sparse)
    grid = summation.grid_for(backend.arrays.spread(X, False), X.dtype, None)
    return backend.kmeans.running_means(rows(X), None, labels, previous, counts, grid)


@pytest.mark.parametrize("k", [1, 5, 70])
def test_a_step_finds_the_same_squared_lengths_on_any_number_of_threads(monkeypatch, k):
    monkeypatch.setattr(threads, "SLICE_TERMS", 1 << 10)
    monkeypatch.setattr(cpu_sparse.passes, "_WORTH_MOVING_CENTERS", 0)
    rng = np.random.default_rng(0)
    X = rng.random((200, 301)) * (rng.random((200, 301)) < 0.2)
    batch = X, rng.integers(k, size=200, dtype=np.int32), rng.random((k, 301)), np.arange(k) * 9.0
    found = []
    for count in (1, 2, 20):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        centers, _, squares = _stepped_on_the_cpu(*batch)
        np.testing.assert_allclose(squares, np.square(centers).sum(axis=1), rtol=1e-14)
        found.append(squares.tolist())
    assert found[0] == found[1] == found[2]


def test_a_step_that_cancels_a_centre_gives_no_squared_lengths():
    X = np.array([[-1e9, 0.1]])
    means = _stepped_on_the_cpu(X, np.zeros(1, np.int32), np.array([[1e9, 0.1]]), np.ones(1))
    assert means.centers.tolist() == [[0, 0.1]]
    assert means.squares is None
