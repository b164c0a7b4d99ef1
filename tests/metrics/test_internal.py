"""Internal scores against scikit-learn and against their definitions on a full matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from gpuclust import metrics, progress


def clustered(n=200, d=3, dtype=np.float32):
    """Return four loose clusters, a cluster of one row, and some noise."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=n)
    X = rng.normal(size=(4, d))[labels] + rng.normal(size=(n, d))
    labels[rng.random(n) < 0.1], labels[7] = -1, 40
    return X.astype(dtype), labels


def exact_silhouettes(D, labels):
    return reference.silhouette_samples(D - np.diag(D.diagonal()), labels, metric="precomputed")


@pytest.mark.parametrize(("d", "metric"), [(3, "euclidean"), (40, "euclidean"), (3, "cityblock")])
def test_silhouettes(device, d, metric):
    X, labels = clustered(d=d)
    found = metrics.silhouette_samples(X, labels, metric=metric, device=device)
    assert found.dtype == np.float32
    assert_allclose(found, exact_silhouettes(cdist(X, X, metric), labels), atol=1e-6, rtol=0)


@pytest.mark.parametrize("n", [60, 260], ids=["by pairs", "by means"])
def test_cosine(device, n):
    X, labels = clustered(n, 24)
    D = cdist(X, X, "cosine")[labels >= 0][:, labels >= 0]
    found = metrics.silhouette_samples(X, labels, metric="cosine", noise="exclude", device=device)
    assert_allclose(found[labels >= 0], exact_silhouettes(D, labels[labels >= 0]), atol=1e-6)
    assert np.isnan(found[labels < 0]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "sqeuclidean"},
        {"metric": "chebyshev", "n_jobs": 2},
        {"metric": "minkowski", "p": 3, "w": [1, 4]},
        {"metric": "haversine"},
        {"sample_size": 50, "random_state": 3},
        {"metric": "precomputed", "sample_size": 50, "random_state": 3},
    ],
)
def test_silhouette_options_equal_scikit_learn(options):
    X, labels = clustered(d=2, dtype=np.float64)
    X = cdist(X, X) if options.get("metric") == "precomputed" else X / 4
    expected = reference.silhouette_score(X, labels, **options)
    assert metrics.silhouette_score(X, labels, **options) == pytest.approx(expected, abs=1e-9)


def test_device_arrays_give_device_arrays(backend, device):
    X, labels = clustered()
    given = backend.asarray(X), backend.asarray(labels)
    found = metrics.silhouette_samples(*given, device=device)
    assert type(found) is type(given[0])
    assert_allclose(backend.to_host(found), exact_silhouettes(cdist(X, X), labels), atol=1e-6)
    sampled = {"sample_size": 50, "random_state": 0}
    expected = reference.silhouette_score(X, labels, **sampled)
    assert metrics.silhouette_score(*given, **sampled) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("noise", ["cluster", "exclude", "singletons"])
def test_many_labellings_share_one_pass(device, noise):
    X, labels = clustered()
    D, rng = cdist(X, X), np.random.default_rng(1)
    several = [labels, rng.integers(-1, 30, 200), np.where(X[:, 0] > 0, labels, -1)]
    undefined = [np.zeros(200, int), np.arange(200)]
    finished = []
    with progress.reporting(lambda stage, done, total: finished.append(done == total)):
        found = metrics.silhouette_scores(X, several + undefined, noise=noise, device=device)
    assert sum(finished) == 1
    assert np.isnan(found[3:]).all()
    for each, score in zip(several, found, strict=False):
        kept = each >= 0 if noise == "exclude" else np.ones(200, bool)
        each = np.where(each < 0, 100 + np.arange(200), each) if noise == "singletons" else each
        assert score == pytest.approx(exact_silhouettes(D[kept][:, kept], each[kept]).mean())


def test_scores_over_pairs_follow_their_definitions(device):
    X, labels = clustered(d=40)
    kept = labels[labels >= 0]
    D, same = cdist(X[labels >= 0], X[labels >= 0]), kept[:, None] == kept
    expected = {
        metrics.beta_cv: D[same].sum() / (same.sum() - len(D)) / D[~same].mean(),
        metrics.dunn_index: D[~same].min() / D[same].max(),
        metrics.normalized_cut: sum(
            D[kept == c][:, kept != c].sum() / D[kept == c].sum() for c in set(kept)
        ),
    }
    for score, value in expected.items():
        assert score(X, labels, noise="exclude", device=device) == pytest.approx(value, rel=1e-6)


def test_scores_around_means_ignore_an_offset(device):
    X, labels = clustered(dtype=np.float64)
    far = X + 1.75e9
    X = far - 1.75e9
    for name in ("calinski_harabasz_score", "davies_bouldin_score"):
        expected = getattr(reference, name)(X, labels)
        assert getattr(metrics, name)(far, labels, device=device) == pytest.approx(expected, 1e-6)
    expected = sum(X[labels == c].var(axis=0).sum() * (labels == c).sum() for c in set(labels))
    assert metrics.sse(far, labels, device=device) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("name", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_degenerate_cases_follow_scikit_learn(name):
    ours, theirs = (getattr(module, name + "_score") for module in (metrics, reference))
    for X in (np.ones((4, 2)), [[0.0], [0], [1], [1]], [[-1.0], [1], [-2], [2]]):
        assert ours(X, [0, 0, 1, 1]) == pytest.approx(theirs(X, [0, 0, 1, 1]))
    with pytest.raises(ValueError, match="undefined: it needs at least 2 clusters, got 1"):
        ours(np.eye(3), [0, 0, 0])
    with pytest.raises(ValueError, match="undefined: every cluster is a single row"):
        ours(np.eye(3), [0, 1, 2])


@pytest.mark.parametrize("score", [metrics.beta_cv, metrics.normalized_cut, metrics.dunn_index])
def test_other_undefined_scores_are_nan_with_a_reason(score):
    for X, labels in ((np.eye(4), [0, 0, 0, 0]), (np.ones((4, 2)), [0, 0, 1, 1])):
        with pytest.warns(UndefinedMetricWarning, match="is undefined: "):
            assert np.isnan(score(X, labels))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((4, 4)), {"metric": "precomputed"}, "non-zero elements on the diagonal"),
        (np.zeros((4, 3)), {"metric": "precomputed"}, "square"),
        (np.eye(4), {"noise": "drop"}, "noise must be one of"),
        (np.eye(4) * 1e200, {}, "overflow"),
    ],
)
def test_bad_input_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.silhouette_score(X, [0, 0, 1, 1], **options)
