"""`reliable` is false without clusters, and stays true where units or rounding only hide them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from benchmarks.tuning_data import DEVELOPMENT, HELD_OUT, cloud
from gpuclust.tuning import choose_k, dbscan_grid, suggest_eps
from gpuclust.tuning._rounding import column_steps


@pytest.mark.parametrize("tune", [suggest_eps, dbscan_grid, choose_k])
def test_under_two_percent_of_clouds_are_reliable(tune):
    families = enumerate((DEVELOPMENT | HELD_OUT).values())
    clouds = [cloud(draw, 10 * i + seed, 300) for i, draw in families for seed in range(8)]
    assert np.mean([tune(X, device="cpu").reliable for X in clouds]) < 0.02


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "precomputed"])
def test_one_dominant_column_is_a_line(metric):
    for seed in range(5):
        X = np.random.default_rng(seed).random((400, 3)) * [5000, 1, 3]
        X = cdist(X, X) if metric == "precomputed" else X
        assert not suggest_eps(X, metric=metric, device="cpu").reliable


@pytest.mark.parametrize("min_samples", [2, 10, 20])
@pytest.mark.parametrize("length", [1, 1000, 1e6])
def test_long_strips_have_no_eps(length, min_samples):
    X = np.random.default_rng(0).random((10_000, 2)) * [length, 1]
    assert not suggest_eps(X, min_samples, device="cpu").reliable


@pytest.mark.parametrize("step", [1, 0.37])
def test_the_values_of_a_rating_are_no_clusters(step, device):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1, 5, 200), rng.random(200) / 5] * step
    assert f"steps of {step}" in suggest_eps(X, device=device).diagnosis
    found = choose_k(X, range(3, 6), n_init=1, device=device)
    assert found.elbow_k == 4 and "not clearly sparser" in found.diagnosis


@pytest.mark.parametrize("metric", ["hamming", "cosine", "haversine"])
def test_other_metrics_see_the_steps_too(metric):
    X = np.random.default_rng(0).integers(1, 6, size=(400, 2)) / 100
    assert not suggest_eps(X, metric=metric, device="cpu").reliable


def test_rounded_clusters_are_reliable():
    X, y = make_blobs(600, centers=[[0, 0], [12, 0], [5, 14]], random_state=0)
    for found in suggest_eps(X.round(), device="cpu"), choose_k(X.round(), device="cpu"):
        assert found.reliable and adjusted_rand_score(y, found.labels) > 0.99


def test_a_flag_does_not_hide_finer_clusters():
    X, y = make_blobs(600, centers=[[0, 0], [0.3, 0], [0, 0.3]], cluster_std=0.01, random_state=0)
    flag = np.arange(600) % 2
    found = suggest_eps(np.c_[X, flag], device="cpu")
    assert found.reliable and adjusted_rand_score(2 * y + flag, found.labels) == 1


def test_only_even_gaps_are_steps():
    columns = [[0, 1, 1, 0], [0.33, 0.67, 1, 0], [0, 7, 7, 0], [0, 2, 9, 30], [4, 4, 4, 4]]
    assert column_steps(np.transpose(columns)) == pytest.approx([1, 0.33, 0, 0, 0])


def test_a_long_wide_cloud_has_an_elbow_but_no_valley():
    X = np.random.default_rng(0).random((2000, 100)) * np.r_[6, np.ones(99)]
    found = choose_k(X, range(2, 8), device="cpu")
    assert found.elbow_k and not found.reliable


@pytest.mark.parametrize("k", [range(8, 14), [2, 6, 12, 24]])
def test_a_range_that_skips_the_true_k_has_no_elbow(k):
    X, _ = make_blobs(300, 6, centers=5, cluster_std=0.3, random_state=0)
    found = choose_k(X, k, device="cpu")
    assert not found.reliable and [trial.k for trial in found.trials] == [1, *k]


@pytest.mark.parametrize("k", [range(5, 9), range(2, 7), [2, 5, 20]])
def test_the_true_k_is_found_anywhere_in_a_range(k):
    X, _ = make_blobs(300, 6, centers=5, cluster_std=0.3, random_state=0)
    assert int(choose_k(X, k, device="cpu")) == 5


@pytest.mark.parametrize("count", [14, 15, 16, 37])
def test_the_default_range_widens(count):
    X, y = make_blobs(12 * count, 6, centers=count, cluster_std=0.2, random_state=0)
    found = choose_k(X, device="cpu")
    assert int(found) == count and adjusted_rand_score(y, found.labels) == 1


def test_the_range_widens_for_sparse_rows_under_cosine():
    X = (1 + np.random.default_rng(0).random((220, 110))) * (np.r_[:110] // 5 == np.c_[:220] % 22)
    assert int(choose_k(sparse.csr_array(X), metric="cosine", device="cpu")) == 22


def test_the_range_does_not_widen_on_a_cloud():
    assert choose_k(np.random.default_rng(0).random((400, 2)), device="cpu").trials[-1].k == 15
