"""`AutoCluster` on planted clusters, on rows without any, and against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from gpuclust import AutoCluster
from gpuclust.algorithms.auto import fitting
from gpuclust.inputs.arrays import to_host

RINGS, RING = make_circles(600, factor=0.4, noise=0.05, random_state=0)
TABLE, BLOB = make_blobs(400, 12, centers=6, random_state=0)


def topics(n, k, width=48):
    rng = np.random.default_rng(k)
    classes = np.arange(n) % k
    X = rng.normal(size=(k, width))[classes] + rng.normal(0, 0.8, (n, width))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), classes


def fit(X, *arguments, **options):
    return AutoCluster(*arguments, device="cpu", **options).fit(X)


@pytest.mark.parametrize(
    ("X", "classes", "method", "metric"),
    [
        (RINGS, RING, "valleys", "euclidean"),
        (RINGS @ np.random.default_rng(0).normal(size=(2, 9)), RING, "valleys", "euclidean"),
        (
            *make_blobs(900, centers=np.mgrid[:4, :4].reshape(2, -1).T * 9, random_state=0),
            "valleys",
            "euclidean",
        ),
        (TABLE, BLOB, "communities", "euclidean"),
        (*topics(600, 4), "communities", "cosine"),
        (*topics(1200, 60), "communities", "cosine"),
        (csr_array(topics(300, 5)[0].clip(0)), topics(300, 5)[1], "communities", "cosine"),
    ],
)
def test_finds_planted_clusters_with_nested_levels(X, classes, method, metric):
    model = fit(X)
    assert (model.method_, model.metric_, model.reliable_) == (method, metric, True)
    assert adjusted_rand_score(classes, model.labels_) > 0.99
    assert model.explanation_.startswith(f"{classes.max() + 1} clusters by {metric} distance")
    assert_array_equal(model.levels_[model.level_], model.labels_)
    assert len(model.levels_) > 1
    for level, labels in enumerate(model.levels_):
        assert_array_equal(model.predict(X, level), labels)
        assert (np.diff(np.unique(labels, return_index=True)[1][int(labels.min() < 0) :]) > 0).all()
    for coarse, fine in zip(model.levels_, model.levels_[1:], strict=False):
        assert len(set(coarse)) < len(set(fine)) == len(set(zip(coarse, fine, strict=True)))


@pytest.mark.parametrize("width", [1, 2, 6, 200])
@pytest.mark.parametrize("draw", ["random", "standard_normal", "standard_exponential"])
def test_rows_without_clusters_are_not_reliable(draw, width):
    X = getattr(np.random.default_rng(0), draw)((500, width))
    X[:, 0] *= 4
    model = fit(X)
    assert not model.reliable_
    assert "Not reliable" in model.explanation_


def test_digits_are_reliable_and_beat_kmeans_that_is_told_ten():
    X, digits = load_digits(return_X_y=True)
    model = fit(X)
    assert model.reliable_
    assert adjusted_rand_score(digits, model.labels_) > 0.8  # k-means has about 0.65


def test_steps_between_whole_numbers_are_no_clusters():
    rng = np.random.default_rng(0)
    assert not fit(rng.integers(5, size=(500, 2))).reliable_
    stripes = fit(np.c_[rng.integers(3, size=500), rng.random(500)])
    assert (stripes.n_clusters_, stripes.reliable_) == (3, False)


@pytest.mark.parametrize("X", [RINGS, TABLE, topics(300, 8)[0]], ids=["rings", "table", "topics"])
@pytest.mark.parametrize("count", [1, 3, 11, 250])
def test_gives_the_number_of_clusters_asked_for(X, count):
    model = fit(X, count, outliers=False)
    assert model.n_clusters_ == count
    assert_array_equal(np.unique(model.labels_), np.arange(count))


@pytest.mark.parametrize("width", [2, 12])
def test_too_few_clusters_join_the_nearest_groups(width):
    X, y = make_blobs(300, centers=np.outer([0, 15, 100], np.ones(width)), random_state=0)
    assert adjusted_rand_score(y == 2, fit(X, 2).labels_) == 1


def test_only_far_rows_are_outliers():
    X = np.r_[TABLE, np.full((1, 12), 100.0)]
    model = fit(X)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [400]
    assert model.predict([TABLE[3] + 0.01, TABLE[3] - 90]).tolist() == [model.labels_[3], -1]
    keeping = fit(X, outliers=False)
    assert keeping.labels_.min() == 0
    assert keeping.predict([TABLE[3] - 90])[0] >= 0


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_rows_of_zeros_have_no_cluster(kind):
    X, classes = topics(200, 4)
    X[::10] = 0
    model = fit(kind(X))
    assert_array_equal(model.labels_ < 0, ~X.any(axis=1))
    assert adjusted_rand_score(classes[X.any(axis=1)], model.labels_[X.any(axis=1)]) == 1
    assert_array_equal(model.predict(kind(X)), model.labels_)
    assert model.predict(kind(X[:1])).tolist() == [-1]
    with pytest.raises(ValueError, match="all zeros"):
        fit(kind(X * 0), metric="cosine")


@pytest.mark.parametrize("X", [RINGS, TABLE], ids=["rings", "table"])
def test_copies_share_a_cluster(X):
    rows = np.r_[np.arange(len(X)), np.zeros(100, int), np.arange(50)]
    model = fit(X[rows])
    assert_array_equal(model.levels_, model.levels_[:, rows])


@pytest.mark.parametrize("n", [1, 2, 4, 5, 9, 50])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_few_or_equal_rows(n, metric):
    equal = fit(np.ones((n, 3)), metric=metric)
    assert (equal.labels_.tolist(), equal.reliable_) == ([0] * n, False)
    model = fit(TABLE[:n], metric=metric)
    assert_array_equal(model.predict(TABLE[:n]), model.labels_)


@pytest.mark.parametrize(("X", "classes"), [(RINGS, RING), (TABLE, BLOB)], ids=["rings", "table"])
def test_rows_beyond_the_survey_are_labelled(monkeypatch, X, classes):
    monkeypatch.setattr(fitting, "SURVEYED", 350)
    assert adjusted_rand_score(classes, fit(X).labels_) > 0.99


def test_places_cluster_across_the_date_line():
    degrees, y = make_blobs(200, centers=[[0, 180], [40, 20]], random_state=0)
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    assert adjusted_rand_score(y, fit(np.radians(degrees), metric="haversine").labels_) == 1


@pytest.mark.parametrize("X", [RINGS[:90].round(1), topics(70, 3, 9)[0]], ids=["rings", "topics"])
def test_every_device_gives_the_labels_of_the_reference(device, backend, X):
    model = AutoCluster(device=device).fit(backend.asarray(X))
    reference = AutoCluster(device="reference").fit(X)
    assert_array_equal(to_host(model.levels_), reference.levels_)
    assert model.explanation_ == reference.explanation_
    assert_array_equal(to_host(model.predict(backend.asarray(X + 0.1))), reference.predict(X + 0.1))


def test_threads_do_not_change_the_labels():
    X = np.random.default_rng(0).normal(size=(3000, 10))
    with threadpool_limits(1):
        alone = fit(X).levels_
    assert_array_equal(fit(X).levels_, alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "manhattan"}, "metric"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 401}, "n_clusters"),
        ({"outliers": "no"}, "outliers"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        fit(TABLE, **options)


def test_is_a_scikit_learn_estimator():
    check_estimator(AutoCluster(device="cpu"), on_skip=None)


def test_documents_that_share_no_term_join_nothing(device):
    groups = abs(np.random.default_rng(0).normal(size=(2, 30, 6))) + 3
    X = csr_array(block_diag(*groups, np.eye(10)))
    model = AutoCluster(device=device).fit(X[:-3])
    assert model.labels_.tolist() == [0] * 30 + [1] * 30 + [-1] * 7
    assert model.predict(X[58:]).tolist() == [1] * 2 + [-1] * 10
