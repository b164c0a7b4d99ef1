"""A row of weight 0 changes nothing that a model learns, wherever it lies."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from gpuclust import GaussianMixture, KMeans, MiniBatchKMeans, memory_budget

X = np.random.default_rng(7).random((900, 3))
WEIGHTS = np.random.default_rng(8).uniform(0.5, 2, 900)
# The far rows come first, where they fill a streamed block and are the origin of sums.
PADDED, PADDED_WEIGHTS = np.r_[np.full((700, 3), 1e9), X], np.r_[np.zeros(700), WEIGHTS]


@pytest.mark.parametrize(
    ("form", "budget"), [(np.asarray, None), (np.asarray, 60_000), (csr_array, None)]
)
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_kmeans_runs_as_long_as_without_them(device, form, budget, init):
    make = partial(KMeans, 4, init=init, n_init=1, tol=1e-2, random_state=0, device=device)
    expected = make().fit(X, sample_weight=WEIGHTS)
    with memory_budget(budget if device == "cpu" else budget and 400_000):
        model = make().fit(form(PADDED), sample_weight=PADDED_WEIGHTS)
    assert model.n_iter_ == expected.n_iter_ > 2
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_mini_batches_never_see_them(device, method, form):
    make = partial(MiniBatchKMeans, 4, batch_size=64, tol=1e-2, random_state=0, device=device)
    expected = getattr(make(), method)(form(X), sample_weight=WEIGHTS)
    model = getattr(make(), method)(form(PADDED), sample_weight=PADDED_WEIGHTS)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.labels_[700:], expected.labels_)


@pytest.mark.parametrize("budget", [None, 60_000])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_mixtures_start_and_end_as_without_them(kind, budget):
    make = partial(GaussianMixture, 3, covariance_type=kind, random_state=0, device="cpu")
    expected = make().fit(X, sample_weight=WEIGHTS)
    with memory_budget(budget):
        model = make().fit(PADDED, sample_weight=PADDED_WEIGHTS)
    assert_allclose(model.means_, expected.means_, 1e-6)
    assert_allclose(model.lower_bounds_, expected.lower_bounds_, 1e-6)


@pytest.mark.parametrize("budget", [None, 60_000])
def test_a_spare_component_does_not_start_on_one(budget):
    rows = np.r_[PADDED[:700], np.repeat(X[:2], 450, axis=0)]
    model = GaussianMixture(4, init_params="k-means++", max_iter=0, random_state=0, device="cpu")
    with memory_budget(budget):
        assert model.fit(rows, sample_weight=PADDED_WEIGHTS).means_.max() < 1


def test_a_cluster_of_them_alone_counts_as_empty(device):
    # The one step moves the middle centre to 5, and both of its rows then go to the others.
    rows, weights = [[2], [3], [7], [8], [5]], [1, 1, 1, 1, 0]
    model = KMeans(3, init=[[0], [5], [10]], max_iter=1, device=device)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model.fit(rows, sample_weight=weights)
