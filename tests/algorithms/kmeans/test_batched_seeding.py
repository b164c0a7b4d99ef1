"""k-means++ in batches, which many clusters get by default."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import make_blobs

from gpuclust import KMeans, memory_budget
from gpuclust.algorithms.blocks import InMemory
from gpuclust.algorithms.kmeans import seeding
from gpuclust.algorithms.kmeans.batched_seeding import batched_seeds
from gpuclust.backend.cpu.backend import CpuBackend


def seeds(X, k, weights=None):
    return batched_seeds(InMemory(CpuBackend(), X, weights), k, 1, np.random.RandomState(0))


def test_separate_groups_get_one_seed_each_despite_an_outlier():
    X, groups = make_blobs(6000, 8, centers=400, cluster_std=0.05, random_state=0)
    X[77], groups[77] = 1e30, 400
    assert len(set(groups[seeds(X, 401)])) == 401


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
    rows = seeds(X, 70, np.where(np.arange(450) < 300, 1e-3 * (1 + np.arange(450) % 7), 0))
    assert sorted(rows[:60] // 5) == list(range(60))
    assert (rows[60:] == 1).all()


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
