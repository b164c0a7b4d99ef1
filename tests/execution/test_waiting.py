"""Results that wait on the GPU cost no copy until they are read, and then act like any other."""

import copy
import gc
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuclust
from gpuclust.execution import waiting
from tests.counts.fits import groups

X = groups(300, 3)
NAMES = ["core_sample_indices_", "components_"]


@pytest.fixture
def card(emulator, monkeypatch):
    monkeypatch.setattr(waiting, "LEAST_BYTES", 100)
    gc.collect()
    return emulator("sm_89")


def fitted(rows=X, device="cuda"):
    return gpuclust.DBSCAN(0.6, device=device).fit(rows)


def assert_fitted_to(model, rows):
    expected = fitted(rows, "reference")
    for name in NAMES:
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)
        assert getattr(model, name) is getattr(model, name)


def test_a_fit_brings_back_only_the_labels(card):
    rows = X.copy()
    model = fitted(rows)
    assert card.counters.bytes_to_host < model.labels_.nbytes + 100
    rows[:] = 0
    held = card.card.used_bytes
    assert_fitted_to(model, X)
    assert held - card.card.used_bytes == sum(getattr(model, name).nbytes for name in NAMES)


def saved(model, folder):
    gpuclust.save(model, folder / "model")
    return gpuclust.load(folder / "model")


@pytest.mark.parametrize(
    "duplicate", [lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.copy(m), saved]
)
def test_a_duplicate_has_every_attribute(card, duplicate, tmp_path):
    model = fitted()
    twin = duplicate(model, tmp_path)
    assert {*NAMES} <= vars(twin).keys() and "_waiting" not in vars(twin)
    assert_fitted_to(twin, X)
    assert_array_equal(twin.predict(X), model.labels_)


def test_only_the_last_fit_shows(card):
    model = fitted()
    assert not hasattr(clone(model), "components_")
    for rows, device in ((X[:200], "cuda"), (X[:250], "cuda"), (X[:150], "reference")):
        assert_fitted_to(model.set_params(device=device).fit(rows), rows)
    assert card.card.used_bytes == 0


def test_results_come_back_at_once_when_others_hold_their_share(card, monkeypatch):
    size = sum(getattr(fitted(X, "reference"), name).nbytes for name in NAMES)
    monkeypatch.setattr(waiting, "_SCRATCH_SHARE", card.backend.scratch_bytes() // (2 * size + 99))
    models = [fitted() for _ in range(4)]
    assert ["components_" in vars(model) for model in models] == [False, False, True, True]
    del models
    assert "components_" not in vars(fitted())


def test_input_on_the_gpu_leaves_its_results_there(card):
    assert isinstance(fitted(card.cupy.asarray(X)).components_, card.cupy.ndarray)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_needs_no_gpu(card):
    model = fitted()
    if (child := os.fork()) == 0:
        card.counters.reset()
        os._exit(int(not isinstance(model.components_, np.ndarray) or card.counters.bytes_to_host))
    assert os.waitpid(child, 0)[1] == 0
