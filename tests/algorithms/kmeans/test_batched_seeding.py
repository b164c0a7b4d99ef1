"""k-means++ in batches, which many clusters get by default."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import make_blobs

from gpuclust import KMeans, memory_budget
from gpuclust.algorithms.blocks import InMemory
from gpuclust.algorithms.kmeans import merged_seeds, seeding
from gpuclust.algorithms.kmeans.batched_seeding import batched_seeds
from gpuclust.backend.cpu.backend import CpuBackend


def seeds(X, k, weights=None, spherical=False):
    rng = np.random.RandomState(0)
    return batched_seeds(InMemory(CpuBackend(), X, weights), k, 1, rng, spherical)


def test_separate_groups_get_one_seed_each_despite_an_outlier():
    X, groups = make_blobs(6000, 8, centers=400, cluster_std=0.05, random_state=0)
    X[77], groups[77] = 1e30, 400
    assert len(set(groups[cdist(seeds(X, 401), X).argmin(axis=1)])) == 401


def test_more_groups_than_seeds_are_joined_in_their_cheapest_pairs():
    X = make_blobs(6000, 32, centers=600, random_state=0)[0]
    batched, sequential = (
        KMeans(400, init=init, max_iter=5, random_state=0, device="cpu").fit(X).inertia_
        for init in ("k-means++", "sequential-k-means++")
    )
    assert batched < sequential


def test_merging_takes_few_rounds_around_a_hub(monkeypatch):
    rounds, join = [], merged_seeds._join
    monkeypatch.setattr(merged_seeds, "_join", lambda *a: rounds.append(0) or join(*a))
    points, weights = np.eye(401)[:, 1:], np.ones(401)
    assert len(merged_seeds.merged_seeds(CpuBackend(), points, weights, 201)) == 201
    assert len(rounds) < 20


def test_merged_seeds_are_weighted_means_of_the_cheapest_groups():
    points, weights = np.array([[0.0], [4], [20], [23], [50]]), np.array([1.0, 3, 100, 100, 1])
    found = merged_seeds.merged_seeds(CpuBackend(), points, weights, 4)
    assert_array_equal(found[:, 0], [3, 20, 23, 50])


def test_spherical_seeds_have_length_one_even_where_rows_cancel():
    X = np.array([[1.0, 0], [-1, 0]] * 3)
    for k in (1, 2, 3):
        assert_array_equal(np.linalg.norm(seeds(X, k, spherical=True), axis=1), np.ones(k))


def test_inertia_is_that_of_sequential_seeds():
    X = np.random.default_rng(0).normal(size=(4000, 6))
    batched, sequential = (
        KMeans(300, init=init, max_iter=1, random_state=0, device="cpu").fit(X).inertia_
        for init in ("k-means++", "sequential-k-means++")
    )
    assert batched != sequential
    assert batched < 1.01 * sequential


def test_rows_without_weight_and_copies_are_no_seeds_while_others_remain():
    X = np.repeat(np.random.default_rng(0).normal(size=(90, 3)), 5, axis=0)
    found = seeds(X, 70, np.where(np.arange(450) < 300, 1e-3 * (1 + np.arange(450) % 7), 0))
    assert_allclose(np.sort(found[:60], axis=0), np.sort(X[:300:5], axis=0), rtol=1e-12)
    assert (found[60:] == found[0]).all()


@pytest.mark.parametrize("width", [3, 37])
def test_every_device_and_budget_gives_the_same_centres(device, monkeypatch, width):
    monkeypatch.setattr(seeding, "MOST_SEQUENTIAL_SEEDS", 0)
    X = np.random.default_rng(0).normal(size=(901, width)).round(1).astype(np.float32)

    def centers(device):
        model = KMeans(23, max_iter=1, random_state=0, device=device)
        return model.fit(X, sample_weight=np.arange(901) % 3 / 7).cluster_centers_

    expected = centers("reference")
    assert_array_equal(centers(device), expected)
    with memory_budget({3: "40kB", 37: "300kB"}[width]):
        assert_array_equal(centers(device), expected)


@pytest.mark.parametrize(("k", "init"), [(256, "k-means++"), (257, "sequential-k-means++")])
def test_scikit_learns_draws_are_kept_up_to_a_limit_and_by_name(k, init):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    ours, given = (
        KMeans(k, init=start, max_iter=1, random_state=0, device="cpu").fit(X).labels_
        for start in (init, kmeans_plusplus(X, k, random_state=0)[0])
    )
    assert_array_equal(ours, given)


def test_sparse_rows_keep_the_sequential_draws():
    X = sparse.random_array((600, 40), density=0.2, rng=0, format="csr")
    default, sequential = (
        KMeans(257, init=init, max_iter=1, random_state=0, device="cpu").fit(X).labels_
        for init in ("k-means++", "sequential-k-means++")
    )
    assert_array_equal(default, sequential)
