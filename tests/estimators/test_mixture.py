"""GaussianMixture against scikit-learn in float64, and against the groups' own moments."""

import pickle
from functools import reduce

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import GaussianMixture, progress
from gpuclust.algorithms.mixture.em import EM, KINDS, Mixture
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.interface.mixture import Moments

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_kind = pytest.mark.parametrize("kind", KINDS)
FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def groups(n=240, d=4, k=3):
    rng = np.random.default_rng(0)
    noise = np.einsum(
        "ni,nij->nj", rng.normal(size=(n, d)), rng.normal(size=(k, d, d))[np.arange(n) % k]
    )
    return 2 * rng.normal(size=(k, d))[np.arange(n) % k] + noise


def given_start(X, kind, k=3):
    d = X.shape[1]
    matrix = np.eye(d) + 0.1
    precisions = {
        "full": [matrix] * k,
        "tied": matrix,
        "diag": np.ones((k, d)),
        "spherical": [2] * k,
    }
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k].astype(float),
        "precisions_init": np.array(precisions[kind], float),
    }


def assert_same_fit(ours, theirs, rtol=1e-8):
    for name in (*FITTED, "lower_bounds_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol, 1e-10, err_msg=name)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)


@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_without_reg_covar_a_component_may_shrink_onto_one_row(kind):
    rows, precisions = np.array([[0.0, 1], [1, 0], [2, 2], [50, 60]]), np.ones((2, 2))
    start = {"weights_init": [0.5, 0.5], "means_init": rows[[0, 3]]}
    start["precisions_init"] = precisions if kind == "diag" else precisions[0]
    model = GaussianMixture(2, covariance_type=kind, reg_covar=0, **start).fit(rows)
    assert 0 < model.covariances_[1].min() <= model.covariances_[1].max() < 1e-10
    assert model.predict(rows).tolist() == [0, 0, 0, 1]


def test_passes_scikit_learns_checks():
    check_estimator(GaussianMixture(device="cpu"), on_skip=None)


def test_has_scikit_learns_parameters_and_defaults():
    theirs = sklearn.mixture.GaussianMixture().get_params()
    assert GaussianMixture().get_params() == theirs | {"device": "auto"}


@every_kind
def test_follows_scikit_learn_from_a_given_start(device, kind):
    X = groups()
    settings = given_start(X, kind) | {"max_iter": 6, "random_state": 0}
    ours = GaussianMixture(**settings, device=device).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**settings).fit(X)
    assert_same_fit(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    for method in ("predict_proba", "score_samples", "score", "bic", "aic"):
        got, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
        assert_allclose(got, expected, 1e-7, 1e-300, err_msg=method)
    for got, expected in zip(ours.sample(20), theirs.sample(20), strict=True):
        assert_allclose(got, expected, 1e-6)


@every_kind
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_seed_gives_scikit_learns_starts(kind, method):
    X = groups()
    settings = {"covariance_type": kind, "init_params": method, "n_init": 2, "random_state": 1}
    if kind == "tied" and method in ("k-means++", "random_from_data"):
        settings["precisions_init"] = np.eye(4)  # the one documented difference
    ours = GaussianMixture(3, **settings, device="cpu").fit(X)
    assert_same_fit(ours, sklearn.mixture.GaussianMixture(3, **settings).fit(X), 1e-6)


@pytest.mark.parametrize("method", ["kmeans", "random", "random_from_data"])
def test_starts_agree_between_devices(device, method):
    X, weights = groups(), np.arange(240) % 3
    settings = {"init_params": method, "max_iter": 0, "random_state": 0}
    models = (GaussianMixture(3, **settings, device=on) for on in (device, "cpu"))
    assert_same_fit(*(model.fit(X, sample_weight=weights) for model in models))


@every_kind
def test_weights_count_as_repeated_rows(kind):
    X, counts = groups(), np.arange(240) % 4
    repeated, settings = X.repeat(counts, axis=0), given_start(X, kind)
    theirs = sklearn.mixture.GaussianMixture(**settings).fit(repeated)
    ours = GaussianMixture(**settings, device="cpu").fit(X, sample_weight=counts * 1e-30)
    assert_same_fit(ours, theirs)
    assert ours.bic(X, sample_weight=counts) == pytest.approx(theirs.bic(repeated))


@every_kind
def test_float32_far_from_zero_follows_centred_float64(kind):
    X = (groups() + 1e6).astype(np.float32)
    centred = X.astype(float) - 1e6
    ours = GaussianMixture(**given_start(X, kind), device="cpu").fit(X)
    ours.means_ -= 1e6
    theirs = sklearn.mixture.GaussianMixture(**given_start(centred, kind)).fit(centred)
    assert_same_fit(ours, theirs, 1e-6)


@every_kind
def test_narrow_groups_far_apart_keep_their_own_moments(device, kind):
    X = np.random.default_rng(0).normal(size=(2, 50, 2)) + np.array([0, 1e10])[:, None, None]
    own = np.array([np.cov(group.T, bias=True) for group in X]) + 1e-6 * np.eye(2)
    variances = own.diagonal(axis1=1, axis2=2)
    expected = {"full": own, "tied": own.mean(0), "diag": variances, "spherical": variances.mean(1)}
    settings = given_start(X[0], kind, 2) | {"means_init": [[1e9, 0], [9e9, 9e9]], "max_iter": 1}
    settings["precisions_init"] *= 1e-17  # so wide that the first pass takes the fast form
    model = GaussianMixture(**settings, warm_start=True, device=device)
    for _ in range(4):
        model.fit(X.reshape(100, 2))
    assert_allclose(model.covariances_, expected[kind], 1e-6)
    assert model.lower_bound_ == pytest.approx(model.score(X.reshape(100, 2)), rel=1e-6)


@every_kind
@pytest.mark.parametrize("far", [1e30, 1e80])
def test_the_distance_of_a_lone_outlier_does_not_reach_the_other_components(kind, far):
    model = GaussianMixture(3, covariance_type=kind, max_iter=3, random_state=0, device="cpu")
    near, distant = (model.fit([[x] * 4, *groups()]).lower_bounds_ for x in (1e4, far))
    assert_allclose(distant, near, 1e-7)


@every_kind
def test_em_takes_moments_from_any_source_once_an_iteration(kind):
    X, calls = groups(), []

    def in_blocks(densities, anchors):
        calls.append(anchors)
        blocks = np.array_split(X, 7)
        return reduce(
            Moments.plus,
            (CpuBackend().mixture.moments(b, None)(densities, anchors) for b in blocks),
        )

    start = GaussianMixture(**given_start(X, kind), max_iter=0, device="cpu").fit(X)
    parts = start.weights_, start.means_, start.covariances_, start.precisions_cholesky_
    fit = EM(in_blocks, 1e-6).run(Mixture(kind, *parts), max_iter=5, tol=0)
    assert_allclose(fit.bounds, start.set_params(max_iter=5, tol=0).fit(X).lower_bounds_)
    assert len(calls) == 5 + (kind == "tied")


def test_warm_start_continues_and_refuses_another_shape():
    X = groups()
    stepped = GaussianMixture(3, max_iter=1, warm_start=True, random_state=0, device="cpu")
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        stepped.fit(X).fit(X).fit(X)
    at_once = GaussianMixture(3, max_iter=3, tol=0, random_state=0, device="cpu").fit(X)
    assert_allclose(stepped.covariances_, at_once.covariances_)
    with pytest.raises(ValueError, match="without warm_start"):
        stepped.fit(X[:, :2])


@every_kind
def test_fewer_distinct_rows_than_components(kind):
    X = np.tile([[1e6, 5.0], [1e6 + 3, 5.0]], (10, 1))
    model = GaussianMixture(4, covariance_type=kind, random_state=0, device="cpu").fit(X)
    assert_allclose(model.means_[model.predict(X)], X, 1e-15)
    assert model.score(X) == pytest.approx(np.log(0.5 / (2 * np.pi * 1e-6)))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_constant_column_needs_reg_covar(kind):
    X = np.column_stack([groups(), np.full(240, 0.1)])
    model = GaussianMixture(3, covariance_type=kind, random_state=0, device="cpu")
    assert_allclose(model.fit(X).covariances_.min(where=model.covariances_ > 1e-9, initial=1), 1e-6)
    with pytest.raises(ValueError, match=r"component.* is singular.*constant.*Raise reg_covar"):
        model.set_params(reg_covar=0).fit(X)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_names_its_remedy():
    with pytest.raises(ValueError, match="divide X"):
        GaussianMixture(2, init_params="random", device="cpu").fit(groups() * 1e200)


@pytest.mark.parametrize(
    "bad",
    [
        {"n_components": 241},
        {"covariance_type": "round"},
        {"init_params": "first"},
        {"reg_covar": -1},
        {"weights_init": [0.5, 0.6]},
        {"means_init": np.zeros((2, 3))},
        {"means_init": np.full((2, 4), np.nan)},
        {"precisions_init": [-np.eye(4)] * 2},
        {"precisions_init": [np.tri(4) + np.eye(4)] * 2},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_errors_name_the_parameter(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GaussianMixture(**{"n_components": 2} | bad, device="cpu").fit(groups())


def test_factors_set_by_the_caller_may_be_lower_triangular(device):
    X = groups()
    model = GaussianMixture(**given_start(X, "full"), max_iter=1, device=device).fit(X)
    expected = model.score_samples(X)
    model.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
    assert_allclose(model.score_samples(X), expected)


def test_device_input_gives_device_results_and_a_host_pickle(backend):
    X = groups()
    model = GaussianMixture(**given_start(X, "diag"), max_iter=1, device=backend.name)
    labels = model.fit_predict(backend.asarray(X))
    assert type(labels) is type(model.means_) is backend.xp.ndarray
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert type(loaded.means_) is np.ndarray
    assert_array_equal(loaded.predict(X), backend.to_host(labels))


def test_reports_progress_and_prints_when_asked(capsys):
    seen = []
    model = GaussianMixture(2, max_iter=4, tol=0, verbose=2, verbose_interval=2, device="cpu")
    with progress.reporting(lambda stage, done, _: stage == "mixture" and seen.append(done)):
        model.fit(groups())
    assert seen == [0, 1, 2, 3, 4]
    assert capsys.readouterr().out.count("Iteration") == 2


def test_a_model_rebuilt_from_its_attributes():
    X = groups()
    fitted, rebuilt = (GaussianMixture(2, random_state=0, device="cpu") for _ in range(2))
    assert fitted.fit(X).converged_ is True
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(rebuilt, name, getattr(fitted, name))
    assert rebuilt.bic(X) == fitted.bic(X)
    assert_array_equal(rebuilt.sample(3)[0], fitted.sample(3)[0])
    with pytest.raises(ValueError, match="means_ must have the shape"):
        rebuilt.predict(X[:, :1])
