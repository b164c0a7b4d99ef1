"""The primitives on sparse rows, against full matrices of the dense ones."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpuclust.backend import summation
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.search import neighbors as cpu_nearest
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.job import Job
from tests import oracles
from tests.sparse.data import documents, host


@pytest.fixture
def job(backend):
    return Job(backend.with_sparse_rows(), None)


def rows(job, X):
    return job.points(read_matrix(sparse.csr_array(X), sparse=True))


def hard(name):
    X = documents(empty=(3, 40), signed=True).toarray()
    if name == "units":  # rows that share no column are all but tied
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    if name == "offset":  # the estimate has no correct digit
        X[:, 7] += 1e12
    if name == "overflow":
        X[::2, 7] = 1e200
    return np.round(X) if name == "ties" else X


@pytest.mark.parametrize(
    ("name", "p"),
    [("units", 2), ("offset", 2), ("overflow", 2), ("ties", 2), ("offset", 3), ("ties", math.inf)],
)
def test_distances_have_the_bits_of_dense_rows(job, name, p):
    X = hard(name)
    found = job.backend.distances.reduced(rows(job, X[:20]), rows(job, X), p)
    assert_array_equal(host(found), oracles.reduced_distances(X[:20], X, p))


@pytest.mark.parametrize(
    ("name", "p"), [("units", 2), ("offset", 2), ("overflow", 2), ("ties", 2), ("units", 1)]
)
def test_nearest(job, name, p):
    X = hard(name)
    found = job.backend.search.nearest(job.backend.search.build_index(rows(job, X), p), None, 30)
    for ours, theirs in zip(
        found, oracles.nearest(oracles.reduced_distances(X, p=p), 30), strict=True
    ):
        assert_array_equal(host(ours), theirs)


@pytest.mark.parametrize("name", ["units", "offset", "ties"])
@pytest.mark.parametrize("negative", [False, True])
def test_neighborhoods_at_a_distance_that_occurs(job, name, negative):
    X = hard(name)
    reduced = oracles.reduced_distances(X)
    limit = np.sort(np.sort(reduced)[:, 4])[len(X) // 2]
    weights = np.where(np.arange(len(X)) % 9 == 0, -1, 1) if negative else np.ones(len(X), int)
    near = oracles.neighborhoods(reduced, limit)
    within = job.backend.density.neighborhoods(
        job.backend.search.build_index(rows(job, X), 2), limit
    )
    core = within.core_points(job.take(weights) if negative else None, 5)
    assert_array_equal(host(core), near @ weights >= 5)
    assert_array_equal(host(within.components(core)), oracles.link(near, host(core)))


def test_points_beyond_one_run(job):
    X = documents(n=4200, width=24).toarray()
    reduced, queries = oracles.reduced_distances(X[-3:], X), rows(job, X[-3:])
    assert_array_equal(host(job.backend.distances.reduced(queries, rows(job, X), 2)), reduced)
    found = job.backend.search.nearest(job.backend.search.build_index(rows(job, X), 2), queries, 9)
    assert_array_equal(host(found.rows), oracles.nearest(reduced, 9)[0])


@pytest.mark.parametrize("name", ["units", "offset", "ties"])
def test_centres(job, name):
    X = hard(name)
    centers = np.vstack([X[[0, 1, 2, 9, 20]], X[:30].mean(axis=0)])
    reduced, points = oracles.reduced_distances(X, centers), rows(job, X)
    labels = job.backend.kmeans.center_search(points).assign(job.take(centers))
    assert_array_equal(host(labels), reduced.argmin(axis=1))
    own = job.backend.kmeans.own_distances(points, job.take(centers), labels)
    assert_allclose(host(own), reduced.min(axis=1), rtol=1e-7)
    assert_allclose(
        host(job.backend.distances.reduced(job.take(centers), points, 2)), reduced.T, rtol=1e-7
    )


@pytest.mark.parametrize("k", [1, 16, 17, 37])
@pytest.mark.parametrize("name", ["units", "ties", "overflow"])
def test_many_centres_with_equal_ones_and_rows_on_them(job, name, k):
    X = hard(name)
    centers = X[np.arange(k) % 33] * np.where(np.arange(k) % 3, 1.0, 0.9)[:, None]
    reduced = oracles.reduced_distances(X, centers)
    with np.errstate(over="ignore"):
        labels, own = job.backend.kmeans.center_search(rows(job, X)).assign_and_measure(
            job.take(centers)
        )
    assert_array_equal(host(labels), reduced.argmin(axis=1))
    assert_allclose(host(own), reduced.min(axis=1), rtol=1e-7)


@pytest.mark.parametrize("name", ["units", "offset", "overflow", "ties"])
def test_nearest_from_shortlists(name, monkeypatch):
    monkeypatch.setattr(cpu_nearest, "SHORTLIST_COLUMNS", 1)
    X, job = hard(name), Job(CpuBackend().with_sparse_rows(), None)
    index = job.backend.search.build_index(rows(job, X), 2)
    for queries, asked in ((None, X), (rows(job, X[:9] * 1.5), X[:9] * 1.5)):
        expected = oracles.nearest(oracles.reduced_distances(asked, X), 6)
        for ours, theirs in zip(
            job.backend.search.nearest(index, queries, 6), expected, strict=True
        ):
            assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["ties", "offset"])
def test_variance(job, name):
    X = hard(name)
    found = job.backend.arrays.spread(rows(job, X), True).variance
    assert found == pytest.approx(X.var(axis=0).mean(), rel=1e-6)


def test_group_sums_survive_an_outlier_that_leaves(job):
    X, weights = hard("plain"), np.linspace(0.1, 2, 70)
    X[0, 0] = 1e30
    backend, points, labels = job.backend, rows(job, X), np.arange(70, dtype=np.int32) % 3
    spread = backend.arrays.spread(points, True)
    assert spread.variance == pytest.approx(X.var(axis=0).mean())
    grid = summation.grid_for(
        spread, X.dtype, backend.arrays.spread(job.take(weights[:, None]), False)
    )
    sums = backend.kmeans.group_sums(points, job.take(weights), 4, grid)
    sums.regroup(job.take(labels))
    labels = np.where(np.arange(70) == 0, 3, labels).astype(np.int32)
    sums.regroup(job.take(labels))
    means = sums.means(job.take(np.zeros((4, 90))), False)
    expected = [np.average(X[labels == g], 0, weights[labels == g]) for g in range(4)]
    assert means.summary().changed == 71
    assert_allclose(host(means.centers), expected, rtol=1e-12, atol=1e-16)
