"""Exact sums and means, against the reference and rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backend import summation
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.kmeans import sums as cpu_groups
from gpuclust.backend.cuda.kmeans import sums as cuda_groups
from tests.backend.both import OnHost, assert_same


def prepare(backend, X, weights, n_groups):
    X = backend.asarray(X)
    weights = None if weights is None else backend.asarray(weights)
    of_weights = None if weights is None else backend.arrays.spread(weights[:, None], False)
    grid = summation.grid_for(backend.arrays.spread(X, False), X.dtype, of_weights)
    return backend.kmeans.group_sums(X, weights, n_groups, grid), grid


def regrouped(backend, sums, labels, previous, unit_length=False):
    sums.regroup(backend.asarray(labels, np.int32))
    means = sums.means(backend.asarray(previous), unit_length)
    return backend.to_host(means.centers), means.summary()


def awkward(kind, rng):
    X, weights = rng.normal(size=(150, 3)), None
    if kind == "outlier":
        X[[7, 90], 1] = 1e30, -1e30
    elif kind == "whole range":
        X *= 10.0 ** rng.integers(-322, 200, X.shape)
    elif kind == "subnormal":
        X *= 10.0 ** rng.integers(-46, 37, X.shape)
    elif kind == "weights":
        weights = rng.random(150) * 10.0 ** rng.integers(-9, 9, 150) * (rng.random(150) > 0.1)
    elif kind == "limb edges":
        X = rng.choice([-1, 1], X.shape) * rng.choice([2.0**14 - 2.0**-39, 2.0**-19, 0], X.shape)
    return X, weights


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("plain", np.float32),
        ("outlier", np.float32),
        ("whole range", np.float64),
        ("subnormal", np.float32),
        ("weights", np.float32),
        ("limb edges", np.float64),
    ],
)
def test_sums_are_exact_through_moves(backend, kind, dtype):
    rng = np.random.default_rng(0)
    X, weights = awkward(kind, rng)
    X, previous = X.astype(dtype), rng.normal(size=(4, 3))
    terms = np.c_[X, np.ones(len(X))] * (1.0 if weights is None else weights[:, None])
    sums, grid = prepare(backend, X, weights, 4)
    labels = np.full(len(X), -1)
    for share in (1, 0.5, 0.03, 0):
        former, labels = labels, np.where(rng.random(150) < share, rng.integers(0, 4, 150), labels)
        labels[90] = labels[7]
        centers, summary = regrouped(backend, sums, labels, previous)
        units = [Fraction(grid.unit) * 2 ** (32 * limb) for limb in range(grid.limbs)]
        for group, limbs in enumerate(backend.to_host(sums.limbs).astype(object)):
            exact = [sum(map(Fraction, column)) for column in terms[labels == group].T]
            assert list(units @ limbs) == exact
            assert_allclose(centers[group], [float(s / exact[-1]) for s in exact[:-1]], rtol=1e-15)
            assert summary.weights[group] == pytest.approx(float(exact[-1]), rel=1e-15)
        assert summary.changed == (former != labels).sum()


def test_limbs_follow_the_range_of_the_data(backend):
    pixels = np.arange(256, dtype=np.float32)[:, None]
    assert prepare(backend, pixels, None, 1)[1].limbs == 2
    assert prepare(backend, pixels * np.float32(1e28), None, 1)[1].limbs == 5


@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (700, 1, 2), (333, 33, 5), (70, 600, 3), (1200, 2, 600)]
)
@pytest.mark.parametrize("unit_length", [False, True])
def test_means_and_shift(backend, n, d, k, unit_length):
    rng = np.random.default_rng(d)
    X, previous = rng.normal(size=(n, d)), rng.normal(size=(k, d))
    labels, cpu = rng.integers(0, k, n), CpuBackend()
    sums, _ = prepare(backend, X, None, k)
    regrouped(backend, sums, rng.integers(0, k, n), previous)
    centers, summary = regrouped(backend, sums, labels, previous, unit_length)

    expected = previous.copy()
    for group in np.unique(labels):
        mean = X[labels == group].mean(axis=0)
        expected[group] = mean / np.linalg.norm(mean) if unit_length else mean
    assert_allclose(centers, expected, atol=1e-14)
    assert_array_equal(summary.weights, np.bincount(labels, minlength=k))
    assert summary.shift == pytest.approx(np.square(expected - previous).sum(), rel=1e-12)

    order = rng.permutation(n)
    shuffled, _ = prepare(cpu, X[order], None, k)
    same_centers, same = regrouped(cpu, shuffled, labels[order], previous, unit_length)
    assert_array_equal(centers, same_centers)
    assert summary.shift == same.shift


def test_a_group_without_direction_stays(backend):
    sums, _ = prepare(backend, np.array([[1.0, 0], [-1, 0]]), None, 1)
    assert_array_equal(regrouped(backend, sums, [0, 0], [[0.0, 1]], True)[0], [[0, 1]])


def test_long_spans_and_many_slices_give_the_same_limbs(backend, monkeypatch):
    rng = np.random.default_rng(1)
    X, labels = rng.normal(size=(8200, 2)), rng.integers(0, 3, 8200, np.int32)
    whole, _ = prepare(CpuBackend(), X, None, 3)
    whole.regroup(labels)
    monkeypatch.setattr(cuda_groups, "MIN_SPAN", cuda_groups.MAX_SPAN)
    monkeypatch.setattr(cpu_groups, "SLICE_TERMS", 1)
    monkeypatch.setattr(cpu_groups, "_MAX_UNSORTED_COLUMNS", 0)
    monkeypatch.setattr(cpu_groups, "_CACHED_BYTES", 0)
    sums, _ = prepare(backend, X, None, 3)
    sums.regroup(backend.asarray((labels + 1) % 3))
    sums.regroup(backend.asarray(labels))
    assert_array_equal(backend.to_host(sums.limbs), whole.limbs)


def test_sums_of_parts_merge_on_any_covering_grid(backend):
    rng = np.random.default_rng(2)
    X, labels, previous = rng.normal(size=(99, 4)), rng.integers(0, 3, 99), np.zeros((3, 4))
    whole, grid = prepare(backend, X, None, 3)
    wider = grid._replace(unit=grid.unit * 2.0**-32, limbs=grid.limbs + 3)
    head, tail = (
        backend.kmeans.group_sums(backend.asarray(x), None, 3, wider) for x in (X[:40], X[40:])
    )
    tail.regroup(backend.asarray(labels[40:], np.int32))
    head.limbs[...] += tail.limbs
    merged = regrouped(backend, head, labels[:40], previous)[0]
    assert_array_equal(merged, regrouped(backend, whole, labels, previous)[0])


def grid_of(both, X, weights):
    spread = both.reference.arrays.spread
    of_weights = None if weights is None else spread(weights[:, None], False)
    return summation.grid_for(spread(X, False), X.dtype, of_weights)


@pytest.mark.parametrize("kind", ["plain", "outlier", "weights", "limb edges"])
def test_limbs_and_means_have_the_bits_of_the_reference(both, kind):
    rng = np.random.default_rng(0)
    (X, weights), previous = awkward(kind, rng), rng.normal(size=(5, 18))
    X = np.tile(X, 6)  # a whole vector, and more
    sums = both.kmeans.group_sums(X, weights, 5, grid_of(both, X, weights))
    for unit_length in (False, True):
        sums.regroup(rng.integers(0, 4, 150, np.int32))
        assert_same(both.backend.to_host(sums.tuned.limbs), sums.reference.limbs)
        sums.means(previous, unit_length, view=lambda means, *_: (means.centers, means.summary()))


@pytest.mark.parametrize(("kind", "copies"), [("plain", 1), ("weights", 1), ("limb edges", 11)])
def test_running_means(both, kind, copies):
    rng = np.random.default_rng(0)
    (X, weights), previous = awkward(kind, rng), rng.normal(size=(5, 3 * copies))
    X = np.tile(X, copies)
    labels, counts = rng.integers(0, 3, 150, np.int32), OnHost(np.array([0, 7, 1e9, 3, 0]))
    grid = grid_of(both, X, weights)
    centers = both.kmeans.running_means(X, weights, labels, previous, counts, grid).centers
    assert_array_equal(centers[3:], previous[3:])
    backend = both.backend
    batch = [each if each is None else backend.asarray(each) for each in (X, weights, labels)]
    spare, seen = backend.asarray(previous.copy()), np.array([0, 7, 1e9, 3, 0])
    again = backend.kmeans.running_means(*batch, spare, seen, grid, True).centers
    assert_array_equal(backend.to_host(again), centers)
