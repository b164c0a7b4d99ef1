"""What a script sees under the accelerator: the original's interface, and gpuclust's work."""

import inspect
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans, MiniBatchKMeans
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from gpuclust import accel
from gpuclust.accel._table import REPLACEMENTS
from gpuclust.execution import waiting

X = np.random.default_rng(0).normal(size=(400, 3)) + np.arange(400)[:, None] % 4 * 6
OF_SKLEARN = [each for each in REPLACEMENTS if each.path.startswith("sklearn")]


@pytest.fixture
def said(capsys):
    """Installs the accelerator, and gives a function for what it has said since the last call."""
    accel.install(verbose=True)
    yield lambda: capsys.readouterr().err
    accel.uninstall()


def names():
    return [
        getattr(sys.modules[module], each.name) for each in OF_SKLEARN for module in each.modules
    ]


def test_names_are_swapped_once_and_come_back():
    originals, finders = names(), [*sys.meta_path]
    accel.load_ipython_extension(None)
    try:
        accel.install()
        for ours, theirs in zip(names(), originals, strict=True):
            assert theirs is (ours.__base__ if inspect.isclass(ours) else ours.__wrapped__)
            assert (ours.__name__, ours.__doc__) == (theirs.__name__, theirs.__doc__)
            assert inspect.signature(ours) == inspect.signature(theirs)
            assert pickle.loads(pickle.dumps(ours)) is ours
    finally:
        accel.unload_ipython_extension(None)
    assert (names(), sys.meta_path) == (originals, finders)


def test_a_fit_runs_on_gpuclust_and_looks_like_the_original(said):
    frame = pd.DataFrame(X, columns=[*"abc"])
    ours, theirs = (kind(4, random_state=0) for kind in (sklearn.cluster.KMeans, KMeans))
    assert (repr(ours), ours.get_params()) == (repr(theirs), theirs.get_params())
    with pytest.raises(NotFittedError):
        ours.predict(frame)
    assert ours.fit(frame) is ours
    assert "sklearn.cluster.KMeans.fit ran on gpuclust (cpu)" in said()
    theirs.fit(frame)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    found, expected = (m.set_output(transform="pandas").transform(frame) for m in (ours, theirs))
    pd.testing.assert_frame_equal(found, expected)
    assert not hasattr(clone(ours), "labels_")


@pytest.mark.parametrize("replacement", OF_SKLEARN, ids=lambda each: each.name)
def test_a_plain_call_runs_on_gpuclust(said, replacement):
    rows, labels = X[:60], np.arange(60) % 4
    stand_in = getattr(sys.modules[replacement.modules[0]], replacement.name)
    if inspect.isclass(stand_in):
        stand_in().fit(rows)
    else:
        numbers = dict.fromkeys(["n_clusters", "n_neighbors", "radius"], 3)
        required = [
            p for p in inspect.signature(stand_in).parameters.values() if p.default is p.empty
        ]
        stand_in(
            *(({"X": rows} | numbers).get(p.name, labels) for p in required if p.name != "kwds")
        )
    assert "ran on gpuclust" in said()


def test_many_seeds_are_still_scikit_learns(said):
    ours, theirs = (
        k(260, max_iter=1, random_state=0).fit(X) for k in (sklearn.cluster.KMeans, KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)


def test_attributes_and_parameters_that_a_script_sets_are_followed(said):
    model = sklearn.cluster.KMeans(4, random_state=0).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 3 - model.labels_)
    search = sklearn.neighbors.NearestNeighbors().fit(X).set_params(n_neighbors=2)
    assert search.kneighbors(X)[1].shape == (len(X), 2)
    assert "original" not in said()


def test_what_we_refuse_runs_on_the_original_and_leaves_no_trace(said):
    model, rows = sklearn.cluster.DBSCAN(0.01, metric="cosine").fit(X), np.vstack([X, [0, 0, 0]])
    assert_array_equal(model.fit_predict(rows), DBSCAN(0.01, metric="cosine").fit_predict(rows))
    assert "fit_predict ran on the original: X is all zeros in row 400" in said()
    assert vars(model).keys() == vars(DBSCAN(0.01).fit(X)).keys()
    assert model.fit(X).device_ == "cpu"


def test_errors_are_the_originals(said):
    with pytest.raises(ValueError, match="The 'eps' parameter of DBSCAN must be") as caught:
        sklearn.cluster.DBSCAN(-1).fit(X)
    assert caught.value.__context__ is None
    with pytest.raises(ValueError, match="KMeans does not accept missing values"):
        sklearn.cluster.KMeans(2).fit(X).predict(X * np.nan)


def test_a_misspelt_device_is_no_reason_to_fall_back(said, monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "gpu0")
    with pytest.raises(ValueError, match="GPUCLUST_DEVICE must be"):
        sklearn.cluster.DBSCAN().fit(X)


def test_a_query_that_we_refuse_goes_to_the_original_after_our_fit(said):
    ours, theirs = (
        k(metric="cosine").fit(X) for k in (sklearn.neighbors.NearestNeighbors, NearestNeighbors)
    )
    assert_allclose(ours.kneighbors([[0, 0, 0]])[0], theirs.kneighbors([[0, 0, 0]])[0])
    assert "kneighbors ran on the original" in said()
    ours.kneighbors(X)
    assert "kneighbors ran on gpuclust" in said()


def test_other_estimators_can_read_a_fitted_search(said):
    search, y = sklearn.neighbors.NearestNeighbors(), np.arange(len(X)) % 4
    for rows in (X, -X):
        assert KNeighborsClassifier().fit(search.fit(rows), y).score(rows, y) > 0.99
    assert_array_equal(
        sklearn.neighbors.kneighbors_graph(search, 3).indices, search.kneighbors(None, 3)[1].ravel()
    )
    assert "original" not in said()


def test_a_stream_goes_on_in_the_original_once_we_refuse_a_batch(said):
    ours, theirs = (
        k(4, random_state=0) for k in (sklearn.cluster.MiniBatchKMeans, MiniBatchKMeans)
    )
    for batch in (X[:200], X[200:], X[:1] * 1e100, X):
        assert ours.partial_fit(batch).n_steps_ == theirs.partial_fit(batch).n_steps_
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert "partial_fit ran on the original: gpuclust did not fit this model" in said()


def test_subclasses_and_metrics_in_python_run_on_the_original(said):
    class Counting(sklearn.mixture.GaussianMixture):
        def _m_step(self, *args, **kwargs):
            self.steps = getattr(self, "steps", 0) + 1
            return super()._m_step(*args, **kwargs)

    assert Counting(2).fit(X).steps
    assert "the subclass Counting" in said()
    sklearn.metrics.pairwise_distances(X[:3], metric=lambda a, b: 1)
    assert "the metric is a function" in said()


def test_functions_pass_on_their_keywords_and_say_each_thing_once(said):
    for _ in range(2):
        found = sklearn.metrics.pairwise_distances([[0, 0], [1, 1]], None, "minkowski", p=1)
    assert found[0, 1] == 2
    assert said() == "gpuclust.accel: sklearn.metrics.pairwise_distances ran on gpuclust\n"


def test_a_model_works_after_pickling_and_uninstalling(said):
    model = sklearn.neighbors.NearestNeighbors().fit(X)
    accel.uninstall()
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.kneighbors()[1], NearestNeighbors().fit(X).kneighbors()[1])


def test_results_that_could_wait_on_a_gpu_are_attributes(said, emulator, monkeypatch):
    emulator("sm_89")
    monkeypatch.setenv("GPUCLUST_DEVICE", "cuda")
    monkeypatch.setattr(waiting, "LEAST_BYTES", 1)
    assert_array_equal(sklearn.cluster.DBSCAN().fit(X).components_, DBSCAN().fit(X).components_)
    assert "ran on gpuclust (cuda:0)" in said()
