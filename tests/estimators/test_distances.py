import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import nearest_neighbors, pairwise_distances
from tests import oracles

X, Y = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (90, 2)), [60])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "precomputed"])
def test_pairwise_distances_equal_scikit_learns(device, metric):
    rows = cdist(X, Y) if metric == "precomputed" else X
    expected = sklearn.metrics.pairwise_distances(rows, Y, metric)
    assert_allclose(pairwise_distances(rows, Y, metric, device=device), expected, rtol=1e-7)


def test_float32_with_an_offset_keeps_small_distances():
    far = (X + 1e5).astype(np.float32)
    distances = pairwise_distances(far)
    assert distances.dtype == np.float32
    assert_allclose(distances, cdist(far, far), rtol=1e-7)


def test_a_result_larger_than_the_gpu_comes_in_batches(emulator):
    cupy = emulator(memory=200_000).cupy
    rows = np.tile(X, (5, 1))
    expected = cdist(rows, rows)
    assert expected.nbytes > 3 * 200_000
    assert_allclose(pairwise_distances(rows, device="cuda"), expected, rtol=1e-15)
    with pytest.raises(MemoryError, match="as out"):
        pairwise_distances(cupy.asarray(rows))
    out = pairwise_distances(cupy.asarray(rows), out=np.empty_like(expected))
    assert_allclose(out, expected, rtol=1e-15)


def test_out_may_be_a_file(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "d.npy", "w+", np.float32, (60, 30))
    assert pairwise_distances(X, Y, out=out) is out
    assert_allclose(np.load(tmp_path / "d.npy"), cdist(X, Y), rtol=1e-7)


def test_results_that_cannot_fit_are_refused_with_their_size():
    many = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match=r"36,000.0 GB.*memmap"):
        pairwise_distances(many, device="cpu")
    with pytest.raises(MemoryError, match=r"48,000.0 GB.*fewer neighbours"):
        nearest_neighbors(many, 1_000_000, device="cpu")


def test_neighbours_break_ties_by_row(device):
    grid = np.round(X * 2)
    for queries in (None, np.round(Y * 2).astype(np.float32)):
        reduced = oracles.reduced_distances(grid if queries is None else queries, grid)
        rows, nearest = oracles.nearest(reduced, 7)
        distances, indices = nearest_neighbors(grid, 7, queries=queries, device=device)
        assert_array_equal(indices, rows.astype(np.int64), strict=True)
        assert_allclose(distances, np.sqrt(nearest), rtol=1e-15)


@pytest.mark.parametrize("metric", ["cosine", "haversine", "precomputed"])
def test_neighbours_are_in_the_metrics_unit(metric):
    data, queries = (cdist(X, X), cdist(Y, X)) if metric == "precomputed" else (X, Y)
    rows, nearest = oracles.nearest(sklearn.metrics.pairwise_distances(queries, data, metric), 3)
    distances, indices = nearest_neighbors(data, 3, queries=queries, metric=metric)
    assert_array_equal(indices, rows)
    assert_allclose(distances, nearest, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairwise_distances(X, Y[:, :1]), "X has 2 columns, but needs 1"),
        (lambda: pairwise_distances(X, Y * [1, np.inf]), "Y contains NaN or infinity"),
        (lambda: pairwise_distances(X, out=np.empty((2, 2))), r"shape \(60, 60\)"),
        (lambda: pairwise_distances(X, Y[:2], out=X), "overlaps the input"),
        (lambda: nearest_neighbors(X, 61), "at most the 60 rows"),
        (lambda: nearest_neighbors(X, queries=Y[:, :1]), "queries has 1 columns, but needs 2"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("squared", "expected"), [(True, 25), (False, 5)])
def test_squared_as_in_scikit_learn(squared, expected):
    assert pairwise_distances([[0, 0]], [[3, 4]], squared=squared) == expected
