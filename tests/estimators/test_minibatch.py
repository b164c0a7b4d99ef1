"""MiniBatchKMeans against running means and scikit-learn."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import MiniBatchKMeans

X, _ = make_blobs(600, 3, centers=5, cluster_std=2, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(X))

draws_by_weight = pytest.mark.skipif(
    "normalized_sample_weight" not in inspect.getsource(sklearn.cluster.MiniBatchKMeans),
    reason="older versions of scikit-learn draw their batches another way",
)


def test_passes_scikit_learns_checks():
    reason = "weighted and repeated rows are drawn differently, as in scikit-learn"
    expected = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    check_estimator(MiniBatchKMeans(device="cpu"), expected_failed_checks=expected, on_skip=None)


def test_has_scikit_learns_parameters_and_defaults():
    theirs = sklearn.cluster.MiniBatchKMeans().get_params()
    assert MiniBatchKMeans().get_params() == theirs | {"device": "auto", "metric": "euclidean"}


@draws_by_weight
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"init": "random", "reassignment_ratio": 0},
        {"tol": 1e-3, "max_no_improvement": None, "init_size": 600},
        {"compute_labels": False, "max_iter": 2},
        {"init": np.vstack([X[:5], [[1e3, 0, 0]]])},
    ],
    ids=["default", "random", "tol", "unlabelled", "starved"],
)
def test_a_seed_gives_scikit_learns_steps(settings, weights):
    settings = {"n_clusters": 6, "batch_size": 64, "random_state": 0} | settings
    ours = MiniBatchKMeans(**settings, device="cpu").fit(X, sample_weight=weights)
    theirs = sklearn.cluster.MiniBatchKMeans(**settings).fit(X, sample_weight=weights)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert hasattr(ours, "labels_") == hasattr(theirs, "labels_")
    assert_array_equal(ours.fit_predict(X, sample_weight=weights), theirs.predict(X))


def test_devices_give_the_same_bits(device):
    start = np.vstack([X[:3], [[1e3, 0, 0]]])
    ours, on_cpu = (
        MiniBatchKMeans(4, init=start, batch_size=200, max_iter=2, random_state=0, device=name).fit(
            X, sample_weight=WEIGHTS
        )
        for name in (device, "cpu")
    )
    assert_array_equal(ours.cluster_centers_, on_cpu.cluster_centers_)
    assert_array_equal(ours.labels_, cdist(X, ours.cluster_centers_).argmin(axis=1))
    assert np.bincount(ours.labels_, minlength=4).all()


def test_partial_fit_keeps_running_means_across_a_pickle(device):
    model = MiniBatchKMeans(3, init=X[:3], reassignment_ratio=0, device=device)
    centers, sums, counts = X[:3], np.zeros((3, 3)), np.zeros(3)
    for rows in np.split(np.arange(600), [200, 201]):
        members = np.eye(3)[cdist(X[rows], centers).argmin(axis=1)] * WEIGHTS[rows, None]
        sums, counts = sums + members.T @ X[rows], counts + members.sum(axis=0)
        centers = sums / counts[:, None]
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], sample_weight=WEIGHTS[rows])))
        assert_allclose(model.cluster_centers_, centers)
    assert model.n_steps_ == 3
    assert_array_equal(model.labels_, cdist(X[201:], centers).argmin(axis=1))


def test_partial_fit_changes_neither_init_nor_former_centres():
    init = X[:3].copy()
    model = MiniBatchKMeans(3, init=init, device="cpu").partial_fit(X[:100])
    former, copy = model.cluster_centers_, model.cluster_centers_.copy()
    model.partial_fit(X[100:])
    assert_array_equal(init, X[:3])
    assert_array_equal(former, copy)


def test_rows_without_weight_attract_no_centre():
    weights = np.zeros(len(X))
    weights[[7, 400]] = 1
    model = MiniBatchKMeans(1, batch_size=8, init_size=2, random_state=0, device="cpu")
    center = model.fit(X, sample_weight=weights).cluster_centers_[0]
    assert np.linalg.matrix_rank([center - X[7], X[400] - X[7]], tol=1e-9) == 1


@pytest.mark.parametrize(
    "bad",
    [{"batch_size": 0}, {"n_clusters": 601}, {"init_size": 0}, {"reassignment_ratio": -1}],
    ids=lambda bad: next(iter(bad)),
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_errors_name_the_parameter(bad, method):
    with pytest.raises(ValueError, match=next(iter(bad))):
        getattr(MiniBatchKMeans(**bad, device="cpu"), method)(X)


def test_cosine_clusters_directions_whatever_the_lengths(device):
    model = MiniBatchKMeans(4, batch_size=200, max_iter=2, random_state=0, metric="cosine")
    longer = clone(model).set_params(device="cpu").fit(X * 2.0 ** (np.arange(len(X)) % 9)[:, None])
    model.set_params(device=device).fit(X)
    assert_array_equal(model.cluster_centers_, longer.cluster_centers_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    distances = cdist(X, model.cluster_centers_, "cosine")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    with pytest.raises(ValueError, match="centres under 'cosine'"):
        model.set_params(metric="euclidean").partial_fit(X)


def test_opposite_rows_leave_a_cosine_centre_where_it_is():
    model = MiniBatchKMeans(1, init=[[0, 2]], metric="cosine").partial_fit([[1, 0], [-3, 0]])
    assert model.cluster_centers_.tolist() == [[0, 1]]
