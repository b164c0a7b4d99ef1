"""The algorithms over blocks, against one device and scikit-learn."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, metrics
from sklearn.datasets import make_blobs

from gpuclust.algorithms.density.blockwise_dbscan import dbscan
from gpuclust.algorithms.distances.blockwise_silhouette import silhouette
from gpuclust.algorithms.kmeans import scalable_seeding
from gpuclust.algorithms.kmeans.blockwise_lloyd import BlockLloyd, Labels
from gpuclust.algorithms.kmeans.fitting import labels_of, total_inertia
from gpuclust.algorithms.kmeans.lloyd import Lloyd, Partition
from gpuclust.algorithms.mixture.initialization import METHODS, initial_mixture
from gpuclust.algorithms.mixture.moments import MixtureRows
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.norms import Form
from tests.algorithms.serial_blocks import SerialBlocks

CPU = CpuBackend()
CUTS = [1, 90, 91, 200]
MANY_CUTS = list(range(23, 300, 23))


def blobs(d=2, n=300, centers=6, **options):
    return make_blobs(n, d, centers=centers, random_state=0, **options)[0].astype(np.float32)


def assert_same_partition(blocks, X, start, weights=None, **options):
    backend, options = blocks.backend, {"max_iter": 50, "tol": 0.0} | options
    expected = Lloyd(CPU, X, weights, **options).run(start)
    got = BlockLloyd(blocks, **options).run(backend.asarray(start))
    assert_array_equal(backend.to_host(got.centers), expected.centers)
    assert_array_equal(blocks.per_row(np.int32, labels_of, got.labels), expected.labels)
    assert (got.n_iter, got.n_used) == (expected.n_iter, expected.n_used)
    assert got.inertia == pytest.approx(expected.inertia, rel=1e-12)


@pytest.mark.parametrize("forgetful", [False, True])
def test_kmeans_has_the_bits_of_one_device(backend, forgetful):
    X = blobs()
    X[150] = 1e30
    start = np.vstack([X[:6], [[1e3, 1e3]], [[-1e3, 1e3]]])  # two clusters start empty
    assert_same_partition(SerialBlocks(backend, X, CUTS, forgetful=forgetful), X, start)


def test_kmeans_with_a_block_that_weighs_nothing():
    X, weights = blobs(), np.random.default_rng(0).uniform(size=300)
    weights[:90] = 0
    start = np.vstack([X[:4], [[1e3, 1e3]]])
    assert_same_partition(SerialBlocks(CPU, X, MANY_CUTS, weights), X, start, weights)


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3])
def test_the_tolerance_counts_the_variance_between_blocks(tol):
    X = np.sort(np.random.default_rng(0).uniform(size=(300, 2)).astype(np.float32), axis=0)
    assert_same_partition(SerialBlocks(CPU, X, MANY_CUTS), X, X[:8].astype(float), tol=tol)


def test_kmeans_with_fewer_distinct_rows_than_clusters():
    X = np.repeat(blobs(n=3), 100, axis=0)
    blocks = SerialBlocks(CPU, X, CUTS)
    assert_same_partition(
        blocks, X, scalable_seeding.scalable_seeds(blocks, 5, np.random.RandomState(0))
    )


def test_a_renumbering_must_hold_across_blocks():
    lloyd = BlockLloyd(
        SerialBlocks(CPU, np.float32([[0], [1], [5], [9]]), [2, 3]), max_iter=1, tol=0
    )

    def run(*centers):
        centers = np.array(centers, float)[:, None]
        return Partition(centers, Labels(centers), 0.0, 1, 2)

    assert lloyd._renumbers(run(0, 7), run(7, 0))
    assert not lloyd._renumbers(run(0, 7), run(2, 9))


def test_scalable_seeds_ignore_blocks_and_losses(backend):
    X = blobs()
    expected = scalable_seeding.scalable_seeds(
        SerialBlocks(CPU, X, []), 6, np.random.RandomState(1)
    )
    for forgetful in (False, True):
        blocks = SerialBlocks(backend, X, CUTS, forgetful=forgetful)
        assert_array_equal(
            scalable_seeding.scalable_seeds(blocks, 6, np.random.RandomState(1)), expected
        )


def test_scalable_seeds_find_small_distant_groups():
    X, truth = make_blobs([2000, *[5] * 20], 2, center_box=(-1e4, 1e4), random_state=0)
    blocks = SerialBlocks(CPU, X.astype(np.float32), CUTS)
    best = sum(X[truth == i].var(axis=0).sum() * (truth == i).sum() for i in range(21))
    for seed in range(3):
        seeds = scalable_seeding.scalable_seeds(blocks, 21, np.random.RandomState(seed))
        assert total_inertia(blocks, seeds) < 1.2 * best


def test_random_rows_follow_the_weights():
    X, rng = np.float32([[0], [1], [2], [3]]), np.random.RandomState(0)
    blocks = SerialBlocks(CPU, X, [1, 3], np.array([0.0, 1.0, 3.0, 4.0]))
    drawn = np.array([scalable_seeding.random_rows(blocks, 3, rng)[:, 0] for _ in range(600)], int)
    assert (np.sort(drawn) == [1, 2, 3]).all()
    assert_allclose(np.bincount(drawn[:, 0]) / 600, [0, 1 / 8, 3 / 8, 4 / 8], atol=0.06)


def assert_same_clusters(blocks, X, eps, min_samples, weights=None, p=2):
    oracle = cluster.DBSCAN(
        eps, min_samples=min_samples, p=p, metric="minkowski", algorithm="kd_tree"
    )
    oracle.fit(X.astype(float), sample_weight=weights)
    got = np.concatenate(dbscan(blocks, p, eps if p == math.inf else eps**p, min_samples))
    assert_array_equal(got["label"], oracle.labels_)
    assert_array_equal(np.flatnonzero(got["core"]), oracle.core_sample_indices_)
    return oracle.labels_


@pytest.mark.parametrize(("d", "eps"), [(2, 0.625), (33, 6.75)])
@pytest.mark.parametrize("weighted", [False, True])
def test_dbscan_has_the_labels_of_scikit_learn(backend, d, eps, weighted):
    X = blobs(d)
    weights = np.random.default_rng(0).integers(-1, 4, 300) * 1.0 if weighted else None
    labels = assert_same_clusters(SerialBlocks(backend, X, CUTS, weights), X, eps, 5, weights)
    assert labels.max() > 3 and labels.min() == -1


@pytest.mark.parametrize("seed", range(24))
def test_dbscan_on_lattices_full_of_ties_and_duplicates(seed):
    rng = np.random.default_rng(seed)
    d, side = [(1, 200), (2, 20), (3, 8), (9, 2)][seed % 4]
    X = rng.integers(side, size=(300, d)).astype(np.float32)
    weights = rng.integers(0, 3, 300) * 1.0 if seed % 3 == 0 else None
    cuts = np.unique(rng.integers(1, 300, rng.integers(12)))
    blocks = SerialBlocks(CPU, X, cuts, weights)
    assert_same_clusters(blocks, X, 1.0, int(rng.integers(1, 8)), weights)


@pytest.mark.parametrize("eps", [1e-9, 1e9])
def test_dbscan_never_indexes_more_than_two_parts(monkeypatch, eps):
    X, sizes, build = blobs(), [], CPU.search.build_index
    X[:200] = X[0]
    monkeypatch.setattr(CPU.search, "build_index", lambda X, p: sizes.append(len(X)) or build(X, p))
    assert_same_clusters(SerialBlocks(CPU, X, range(50, 300, 50)), X, eps, 3)
    assert max(sizes) <= 100


def test_only_thin_halos_meet_in_low_dimension(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(4000, 2)).astype(np.float32)
    sizes, build = [], CPU.search.build_index
    monkeypatch.setattr(CPU.search, "build_index", lambda X, p: sizes.append(len(X)) or build(X, p))
    assert_same_clusters(SerialBlocks(CPU, X, range(500, 4000, 500)), X, 2.0**-6, 4)
    assert sum(sizes) < 3.5 * len(X)  # three passes


@pytest.mark.parametrize("sizes", [[150, 150], [280, 1, 19], [3] * 100, [40, 60, 100]])
def test_silhouette_agrees_with_scikit_learn(backend, sizes):
    X, groups = blobs(), np.full(300, -1, np.int32)
    groups[: sum(sizes)] = np.repeat(np.arange(len(sizes)), sizes)
    groups = groups[np.argsort(np.argsort(X[:, 0]))]
    got = silhouette(
        SerialBlocks(backend, X, CUTS), np.split(groups, CUTS), np.array(sizes), 2, Form.ROOT
    )
    kept = groups >= 0
    assert got == pytest.approx(metrics.silhouette_score(X[kept], groups[kept]), abs=1e-6)


@pytest.mark.parametrize("method", ["kmeans", "k-means++"])
def test_mixtures_refuse_to_seed_where_squares_overflow(method):
    blocks = SerialBlocks(CPU, blobs().astype(float) * 1e200, CUTS)
    with pytest.raises(ValueError, match="X holds a value of magnitude"):
        initial_mixture(MixtureRows(blocks), method, 3, "full", 1e-6, np.random.RandomState(0))


@pytest.mark.parametrize("method", METHODS)
def test_mixture_starts_ignore_blocks(backend, method):
    X, weights = blobs().astype(float), np.random.default_rng(0).uniform(size=300)
    got, expected = (
        initial_mixture(MixtureRows(blocks), method, 3, "full", 1e-6, np.random.RandomState(0))
        for blocks in (SerialBlocks(backend, X, CUTS, weights), SerialBlocks(CPU, X, [], weights))
    )
    for ours, theirs in zip(got[1:], expected[1:], strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)
