import pickle
import re
import warnings

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import KMeans, MiniBatchKMeans, progress
from tests import oracles

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "the check shuffles the weighted rows, so the same draws pick other seeds; "
        "scikit-learn's KMeans fails it too"
    )
    for kind in ("dense", "sparse")
}


def blobs(d=2, n=240, seed=0):
    rng = np.random.default_rng(seed)
    return 4 * rng.normal(size=(5, d))[rng.integers(0, 5, n)] / d**0.5 + rng.normal(size=(n, d))


def assert_describes_its_centres(model, X, weights=1.0):
    reduced = oracles.reduced_distances(X, model.cluster_centers_)
    assert_array_equal(model.labels_, reduced.argmin(axis=1))
    assert model.inertia_ == pytest.approx((reduced.min(axis=1) * weights).sum(), rel=1e-12, abs=0)


def assert_follows_scikit_learn(X, device, weights=None, **params):
    ours = KMeans(device=device, **params).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(**params).fit(X.astype(np.float64), sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    is_rounded, centers = X.dtype == np.float32, theirs.cluster_centers_
    centers, rtol = (centers.astype(np.float32), 2e-7) if is_rounded else (centers, 1e-12)
    assert_allclose(ours.cluster_centers_, centers, max(rtol, 1e-7), 1e-12, strict=True)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=rtol)
    assert ours.n_iter_ == theirs.n_iter_
    return ours, theirs


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_passes_scikit_learns_checks():
    results = check_estimator(
        KMeans(device="cpu"), expected_failed_checks=EXPECTED_FAILURES, on_skip=None
    )
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(EXPECTED_FAILURES)


def test_has_scikit_learns_parameters_and_defaults():
    extra = {"device": "auto", "metric": "euclidean"}
    assert KMeans().get_params() == sklearn.cluster.KMeans().get_params() | extra


@pytest.mark.parametrize(
    ("d", "dtype", "params"),
    [
        (2, np.float64, {}),
        (2, np.float64, {"init": "random", "n_init": 3}),
        (2, np.float64, {"tol": 0.05, "n_init": 3}),
        (2, np.float32, {"max_iter": 2}),
        (50, np.float32, {"tol": 0}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_gives_scikit_learns_float64_result(device, d, dtype, params, weighted):
    X = blobs(d).astype(dtype)
    weights = np.random.default_rng(1).lognormal(size=len(X)) if weighted else None
    ours, _ = assert_follows_scikit_learn(X, device, weights, random_state=3, **params)
    assert ours.device_.startswith(device)


def test_predict_transform_and_score_follow_scikit_learn(device):
    X, new, weights = blobs(), blobs(n=50, seed=1), np.arange(50.0)
    ours, theirs = assert_follows_scikit_learn(X, device, init=X[:8])
    assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    assert_allclose(ours.transform(new), theirs.transform(new), rtol=1e-9, strict=True)
    assert ours.score(new, None, weights) == pytest.approx(theirs.score(new, None, weights))
    assert ours.score(X) == -ours.inertia_


def test_an_empty_cluster_takes_the_farthest_row_as_in_scikit_learn(device):
    X = blobs()
    for max_iter in (1, 300):
        init = np.r_[X[:3], [[1e3, 1e3]], X[3:7]]
        assert_follows_scikit_learn(X, device, init=init, max_iter=max_iter)


@pytest.mark.parametrize(("d", "metric"), [(2, "euclidean"), (50, "euclidean"), (50, "cosine")])
def test_devices_agree_bit_for_bit(cuda_backend, d, metric):
    X, weights = blobs(d).astype(np.float32), np.random.default_rng(2).random(240)
    X[5, 0] = 1e30
    cpu, cuda = (
        KMeans(random_state=0, tol=0, max_iter=6, metric=metric, device=device).fit(
            X, None, weights
        )
        for device in ("cpu", "cuda")
    )
    for name in ("labels_", "cluster_centers_", "inertia_", "n_iter_"):
        assert_array_equal(getattr(cuda, name), getattr(cpu, name), strict=True)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_labels_are_those_of_the_rounded_centres(device, kind):
    # float32 holds only whole numbers here. The means 0.4 and 3.5 become 0 and 4, and 2 a tie.
    X = np.float32(2**23) + np.array([0, 0, 0, 1, 1, 2, 3, 4, 5], np.float32)[:, None]
    model = kind(2, init=X[[0, 6]], random_state=0, device=device)
    getattr(model, "partial_fit", model.fit)(X)
    assert (model.cluster_centers_.dtype, model.labels_[5]) == (np.float32, 0)
    assert_describes_its_centres(model, X)
    assert_array_equal(model.predict(X), model.labels_)


def test_row_order_and_an_outlier_change_no_bit(device):
    X = blobs()
    plain = KMeans(4, init=X[:4], tol=0, device=device).fit(X)
    extended = np.r_[X[::-1], [[1e30, -1e30]]]
    model = KMeans(5, init=np.r_[X[:4], extended[-1:]], tol=0, device=device).fit(extended)
    assert_array_equal(model.cluster_centers_[:4], plain.cluster_centers_)


@pytest.mark.parametrize(
    ("dtype", "offset", "d"), [(np.float32, 5.2e6, 2), (np.float32, -3e6, 50), (float, 1.7e15, 2)]
)
def test_near_sites_at_a_large_offset(device, dtype, offset, d):
    rng = np.random.default_rng(0)
    site = np.r_[0:4, rng.integers(0, 4, 200)]
    X = (offset + 60 * site[:, None] + rng.uniform(-5, 5, (204, d))).astype(dtype)
    model = KMeans(4, random_state=0, device=device).fit(X)
    assert_array_equal(model.labels_, model.labels_[site])
    assert_array_equal(model.predict(X), model.labels_)
    assert_describes_its_centres(model, X)


@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_results_describe_the_centres_when_clusters_run_empty(device, max_iter):
    rng = np.random.default_rng(max_iter)
    for _ in range(200 if device == "cpu" else 6):
        n = rng.integers(3, 10)
        X, init = rng.integers(0, 7, (n, 1)) / 10, rng.uniform(-1, 2, (rng.integers(2, n + 1), 1))
        weights = np.r_[1, rng.choice([0, 0.3, 1], n - 1)] if rng.random() < 0.5 else None
        model = KMeans(len(init), init=init, tol=0, max_iter=max_iter, device=device)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(X, sample_weight=weights)
        assert_describes_its_centres(model, X, 1.0 if weights is None else weights)
        assert model.n_iter_ < 20
        assert len(caught) == (len(set(model.labels_)) < len(init))


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_rows_warn(device, init):
    X = np.repeat([[0.1, 0.7], [0.3, 0.9]], [3, 7], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, init=init, n_init=1, tol=0, random_state=0, device=device).fit(X)
    assert model.n_iter_ < 5
    assert model.inertia_ < 1e-30


def test_whole_weights_act_as_repeats(device):
    X, weights = blobs().astype(np.float32), np.arange(240) % 4
    X[0] = 500  # the farthest row, which without weight must not fill the empty cluster
    model = KMeans(5, init=np.r_[X[1:5], [[-1e4, 0]]], tol=0, device=device)
    repeated = clone(model).fit(X.repeat(weights, axis=0)).cluster_centers_
    weighted = model.fit(X, sample_weight=weights).cluster_centers_
    assert_array_equal(weighted, repeated)


def test_cosine_is_spherical(device):
    X = blobs(3) * np.random.default_rng(0).lognormal(0, 5, (240, 1))
    model = KMeans(4, init=7 * X[:4], metric="cosine", tol=0, device=device).fit(X)
    distances = cdist(X, model.cluster_centers_, "cosine")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(3 * X), model.labels_)
    assert_allclose(model.transform(X), distances, atol=1e-14)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert model.score(X) == -model.inertia_
    sums = np.eye(4)[model.labels_].T @ (X / np.linalg.norm(X, axis=1, keepdims=True))
    assert_allclose(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1, keepdims=True))


def test_a_callable_init_runs_ten_times_and_cannot_harm_the_input():
    X, inertias = blobs(), []

    def init(rows, k, random_state):
        start = rows[random_state.permutation(len(rows))[:k]]
        inertias.append(KMeans(k, init=start, device="cpu").fit(rows).inertia_)
        rows[:] = 0
        return start

    model = KMeans(init=init, random_state=0, device="cpu").fit(X)
    assert len(set(inertias)) == 10
    assert model.inertia_ == min(inertias)
    assert_array_equal(X, blobs())


def test_explicit_centres_run_once():
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(2, init=[[0, 0], [1, 1]], n_init=5, device="cpu").fit(blobs())


@pytest.mark.parametrize("tol", [0, 0.1])
def test_verbose_prints_what_scikit_learn_prints(capsys, tol):
    texts = []
    for kind in (KMeans, sklearn.cluster.KMeans):
        kind(3, verbose=1, tol=tol, random_state=0).fit(blobs())
        texts.append(re.sub(r"(\.\d{5})\d*", r"\1", capsys.readouterr().out))
    assert texts[0] == texts[1]


def test_progress_counts_iterations():
    reports = []
    with progress.reporting(lambda *report: reports.append(report)):
        model = KMeans(3, init=blobs()[:3], device="cpu").fit(blobs())
    assert [done for _, done, _ in reports] == [*range(1, model.n_iter_), 300]


def test_device_input_gives_device_results_and_a_host_pickle(cuda_backend):
    X = cuda_backend.asarray(blobs(), np.float32)
    model = KMeans(3, init=X[:3]).fit(X)
    for result in (model.labels_, model.cluster_centers_, model.predict(X), model.transform(X)):
        assert type(result) is type(X)
    assert model.transform(X).dtype == np.float32
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert type(loaded.init) is type(loaded.cluster_centers_) is np.ndarray
    assert_array_equal(loaded.predict(X.get()), model.labels_.get())


def test_pipelines_searches_and_data_frames():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(blobs(), columns=["x", "y"], index=range(5, 245))
    pipeline = make_pipeline(StandardScaler(), KMeans(2, random_state=0, device="cpu"))
    out = pipeline.set_output(transform="pandas").fit_transform(frame)
    assert list(out.columns) == ["kmeans0", "kmeans1"]
    assert out.equals(pipeline.transform(frame))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2).fit(frame)
    assert search.best_params_ == {"kmeans__n_clusters": 5}


@pytest.mark.parametrize(
    ("params", "X", "weights", "message"),
    [
        ({"n_clusters": 0}, None, None, "n_clusters must"),
        ({"n_clusters": 4}, None, None, "n_samples=3 should be >= n_clusters=4"),
        ({"n_init": "many"}, None, None, "n_init must"),
        ({"max_iter": 0}, None, None, "max_iter must"),
        ({"tol": -1}, None, None, "tol must"),
        ({"verbose": "yes"}, None, None, "verbose must"),
        ({"algorithm": "full"}, None, None, "algorithm must"),
        ({"metric": "manhattan"}, None, None, "metric must"),
        ({"init": "best"}, None, None, "init must"),
        ({"init": [[0, 0]]}, None, None, "shape of the initial centers"),
        ({"init": [[0, 0], [0, np.nan]]}, None, None, "init contains NaN"),
        ({"init": [[0, 0], [1, 0]], "metric": "cosine"}, None, None, "init is all zeros in row 0"),
        ({"metric": "cosine"}, [[1, 0], [0, 0]], None, "X is all zeros in row 1"),
        ({}, [[0, 1], [np.inf, 0]], None, "first in row 1"),
        ({}, [[0, 1], [1e200, 0]], None, "overflow.*divide X"),
        ({}, [[0, 1], [1e100, 0]], None, "Divide X by a constant"),
        ({}, None, [1, 1e200, 1], "Divide sample_weight by a constant"),
        ({}, None, [1, -1, 1], "Negative values in sample_weight"),
    ],
)
def test_bad_input_is_named(params, X, weights, message):
    model = KMeans(2, device="cpu").set_params(**params)
    with pytest.raises(ValueError, match=message):
        model.fit([[1, 2], [3, 4], [5, 6]] if X is None else X, sample_weight=weights)
    with pytest.raises(NotFittedError):
        model.predict([[1, 2]])
