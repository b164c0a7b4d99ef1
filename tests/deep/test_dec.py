"""DEC with a network small enough to train in a moment."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DEC, progress

torch = pytest.importorskip("torch")

X, GROUPS = make_blobs(150, 5, centers=3, random_state=1)
TINY = {"hidden_layer_sizes": (16,), "n_components": 2, "pretrain_steps": 30, "update_interval": 10}


def tiny(**settings):
    return DEC(
        **{"n_clusters": 3, "n_init": 2, "random_state": 0, "device": "cpu"} | TINY | settings
    )


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Threads only wait for each other on matrices this small."""
    former = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(former)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_passes_scikit_learns_checks():
    check_estimator(tiny(pretrain_steps=2, update_interval=1, max_iter=2), on_skip=None)


def test_finds_groups_far_from_zero_and_describes_them():
    model = tiny(alpha=3).fit(X + 1e9)
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    embedded = (X + 1e9 - model.mean_) / model.scale_ @ model.coefs_[0] + model.intercepts_[0]
    embedded = embedded.clip(0) @ model.coefs_[1] + model.intercepts_[1]
    assert_allclose(model.transform(X + 1e9), embedded)
    kernel = (1 + cdist(embedded, model.cluster_centers_, "sqeuclidean") / 3) ** -2
    assert_allclose(model.predict_proba(X + 1e9), kernel / kernel.sum(axis=1, keepdims=True))
    assert_array_equal(model.predict(X + 1e9), model.labels_)


def test_pretraining_lowers_the_error_and_refinement_sharpens(capsys):
    start = tiny(max_iter=0, learning_rate=0.02, verbose=1).fit(X)
    errors = [float(line.split()[-1][:-1]) for line in capsys.readouterr().out.splitlines()]
    assert errors[-1] < errors[0] / 2
    refined = tiny(learning_rate=0.02, update_interval=200).fit(X)
    assert refined.converged_
    doubt = [1 - model.predict_proba(X).max(axis=1).mean() for model in (start, refined)]
    assert doubt[1] < 0.8 * doubt[0]


def test_target_distribution_squares_and_balances():
    from gpuclust.deep._training import target_distribution

    got = target_distribution(torch.tensor([[0.5, 0.5], [1.0, 0.0]]))
    assert_allclose(got, [[0.25, 0.75], [1, 0]], 1e-6)


def test_a_seed_repeats_and_leaves_pytorchs_state_alone():
    state = torch.get_rng_state()
    with torch.no_grad():
        first = tiny().fit(X).transform(X)
    assert_array_equal(pickle.loads(pickle.dumps(tiny().fit(X))).transform(X), first)
    assert not np.allclose(tiny(random_state=1).fit(X).transform(X), first)
    assert torch.equal(torch.get_rng_state(), state)


def test_reports_each_phase_and_warns_if_labels_still_change():
    stages, noise = set(), np.random.default_rng(0).normal(size=(500, 5))
    with (
        progress.reporting(lambda stage, *_: stages.add(stage)),
        pytest.warns(ConvergenceWarning, match="Raise max_iter"),
    ):
        tiny(max_iter=1, tol=0).fit(noise)
    assert stages >= {"pre-training", "k-means", "refinement"}


def test_without_pytorch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"\[deep\]"):
        tiny().fit(X)


def test_a_gpu_that_pytorch_cannot_use_is_never_dropped_silently(emulator, monkeypatch):
    emulator("sm_89")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="Install its CUDA build"):
        tiny(device="cuda").fit(X)


@pytest.mark.gpu
def test_stays_on_the_gpu():
    import cupy

    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    model = tiny(device="cuda").fit(cupy.asarray(X))
    assert adjusted_rand_score(GROUPS, model.labels_.get()) == 1
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_allclose(loaded.transform(X), model.transform(cupy.asarray(X)).get())


@pytest.mark.parametrize(
    "bad",
    [{"corruption": 1}, {"hidden_layer_sizes": 5}, {"n_clusters": 151}, {"learning_rate": 1e30}],
    ids=lambda bad: next(iter(bad)),
)
def test_errors_name_the_parameter(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        tiny(**bad).fit(X)
