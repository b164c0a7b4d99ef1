"""Sums and extremes of distances over segments, against the reference and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backend import host_memory
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.norms import Form
from tests.backend import hard_points
from tests.backend.both import OnHost
from tests.backend.distances.checks import check_bands

CUTS = (1, 2, 9, 64, 127, 131)


def reduced(backend, arranged, n, cuts, extremes=True):
    """Return the segments' starts, and the sums, least and most over all bands."""
    starts = np.union1d(cuts, np.arange(0, n, arranged.stride)).astype(np.int64)
    bands = list(arranged.bands(np.append(starts, n), extremes))
    assert [band.start for band in bands] == [0, *(band.stop for band in bands[:-1])]
    fields = (2, 3, 4) if extremes else (2,)
    return starts, [np.hstack([backend.to_host(band[f]) for band in bands]) for f in fields]


def check(backend, X, p=2.0, form=Form.ROOT, D=None, order=None):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(X))[3:] if order is None else order
    D = cdist(X, X, "minkowski", p=p) if D is None else D
    places = backend.asarray(order)
    if form is None:
        arranged = backend.distances.matrix_by_segment(backend.asarray(X), places)
    else:
        arranged = backend.distances.by_segment(backend.asarray(X), places, p, form)
    cuts = [cut for cut in CUTS if cut < len(order)]
    starts, found = reduced(backend, arranged, len(order), cuts)
    for values, reduction in zip(found, (np.add, np.minimum, np.maximum), strict=True):
        expected = reduction.reduceat(D[np.ix_(order, order)], starts, axis=1).T
        assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", [k for k in hard_points.KINDS if k is not hard_points.overflow])
def test_wide_euclidean_on_hard_points(backend, kind):
    check(backend, hard_points.points(kind, 200, 40, np.float32))


@pytest.mark.parametrize("kind", ["large_offset", "far_apart_groups", "duplicates", "huge_outlier"])
def test_float64_over_several_tiles_on_the_cpu(kind):
    check(CpuBackend(), hard_points.points(getattr(hard_points, kind), 1000, 20, np.float64))


def test_products_with_loose_pairs_and_loose_tiles(cuda_backend):
    X = np.random.default_rng(1).normal(size=(390, 70)).astype(np.float32)
    X[:128] = 1e-3 * X[:128] + 2
    X[200], X[389] = X[300], X[201] * 1.001
    check(cuda_backend, X, order=np.arange(390))


def test_products_are_not_biased_by_truncation(backend):
    """Two parallel halves make every product large and positive, or large and negative."""
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(256, 384)) + np.repeat([1.3, -1.3], 128)[:, None]).astype(np.float32)
    arranged = backend.distances.by_segment(
        backend.asarray(X), backend.asarray(np.arange(256)), 2, Form.ROOT
    )
    starts, (sums,) = reduced(backend, arranged, 256, [128], extremes=False)
    assert_allclose(sums, np.add.reduceat(cdist(X, X), starts), rtol=2e-7)


@pytest.mark.parametrize("p", [1.0, 2.0, 2.5])
def test_narrow_norms(backend, p):
    check(backend, hard_points.points(hard_points.far_apart_groups, 150, 3, np.float32), p)


@pytest.mark.parametrize("kind", [k for k in hard_points.KINDS if k is not hard_points.overflow])
def test_narrow_float64_on_hard_points(backend, kind):
    check(backend, hard_points.points(kind, 150, 5, np.float64))


def test_half_squares_and_angles(backend):
    X = np.random.default_rng(3).normal(size=(140, 24))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    check(backend, X, form=Form.HALF, D=cdist(X, X, "sqeuclidean") / 2)
    units = X[:, :3] / np.linalg.norm(X[:, :3], axis=1, keepdims=True)
    check(backend, units, form=Form.ARC, D=2 * np.arcsin(cdist(units, units) / 2))


def test_a_matrix_is_read_by_rows(backend):
    D = np.random.default_rng(4).random((500, 500))
    check(backend, D, form=None, D=D)


@pytest.mark.parametrize("budget", [40_000, 600_000])
def test_a_small_budget_gives_several_bands(backend, budget, monkeypatch):
    monkeypatch.setattr(host_memory, "scratch_bytes", lambda: budget)
    if backend.name != "cpu":
        monkeypatch.setattr(backend.device, "scratch_bytes", lambda: budget // 4)
    n = 1100 if backend.name == "cpu" else 300
    X = np.random.default_rng(5).normal(size=(n, 20)).astype(np.float32)
    check(backend, X)
    arranged = backend.distances.by_segment(
        backend.asarray(X), backend.asarray(np.arange(n)), 2, Form.ROOT
    )
    bounds = np.union1d([*CUTS, n], np.arange(0, n, arranged.stride))
    assert len(list(arranged.bands(bounds, True))) > 1


def test_segments_continue_across_the_tiles_of_a_chunk(backend):
    X = np.random.default_rng(6).normal(size=(420, 20)).astype(np.float32)
    X[128:256] = 1e-3 * X[128:256] + 2
    arranged = backend.distances.by_segment(
        backend.asarray(X), backend.asarray(np.arange(420)), 2, Form.ROOT
    )
    if backend.name != "cpu":
        arranged.stride = 384
    starts, (sums,) = reduced(backend, arranged, 420, [50, 300], extremes=False)
    assert_allclose(sums, np.add.reduceat(cdist(X, X), starts), rtol=1e-6)
    assert_array_equal(sums, reduced(backend, arranged, 420, [50, 300], extremes=False)[1][0])


@pytest.mark.parametrize("columns", [3, 40])
def test_points_after_the_last_segment_are_measured_against_the_segments(backend, columns):
    X = np.random.default_rng(3).normal(size=(330, columns)).astype(np.float32)
    arranged = backend.distances.by_segment(
        backend.asarray(X), backend.asarray(np.arange(330)), 2, Form.ROOT
    )
    starts = np.union1d([0, 50], np.arange(0, 141, arranged.stride))
    bands = list(arranged.bands(np.append(starts, 141), extremes=False))
    assert (bands[0].start, bands[-1].stop) == (141, 330)
    sums = np.hstack([backend.to_host(band.sums) for band in bands])
    assert_allclose(sums, np.add.reduceat(cdist(X[:141], X[141:]), starts), rtol=1e-6)


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("last", [141, 197])
def test_bands_equal_the_reference(both, columns, last):
    X = hard_points.points(hard_points.duplicates, 200, columns, np.float32)
    order = np.random.default_rng(0).permutation(200)[3:]
    check_bands(both.distances.by_segment(X, order, 2.0, Form.ROOT), [*CUTS, last])


def test_bands_of_a_matrix_equal_the_reference(both):
    rng = np.random.default_rng(0)
    segments = both.distances.matrix_by_segment(rng.random((200, 200)), rng.permutation(200)[3:])
    check_bands(segments, [*CUTS, 197])


def test_sum_segments(both):
    values, members, bounds = np.arange(15.0).reshape(5, 3), [4, 0, 2], [0, 2, 2, 3]
    sums = both.distances.sum_segments(values, OnHost(np.array(members)), OnHost(np.array(bounds)))
    assert_array_equal(sums, [values[4] + values[0], np.zeros(3), values[2]])
