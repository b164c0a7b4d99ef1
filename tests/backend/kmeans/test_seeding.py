"""Greedy k-means++ against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.kmeans import seeding as cpu_seeding
from gpuclust.backend.cuda.kmeans import seeding as cuda_seeding
from gpuclust.jit import threads
from tests.backend.both import OnHost, with_reference


@pytest.fixture(autouse=True)
def screen_short_runs(monkeypatch):
    monkeypatch.setattr(cuda_seeding, "MIN_SCREENED_STEPS", 1)


def assert_follows_definition(backend, X, weights, k):
    uniforms = np.random.default_rng(k).random((k - 1, 3))
    uniforms[1:3] = np.array([[0], [1 - 2.0**-53]])[: max(k - 2, 0)]
    both = with_reference(backend)
    both.kmeans.greedy_seeds(X, weights, len(X) // 2, OnHost(uniforms))


def blobs(rng, n, d):
    return 5 * rng.normal(size=(6, d))[rng.integers(0, 6, n)] + rng.normal(size=(n, d))


CASES = {
    "one row": lambda rng: np.ones((1, 2)),
    "narrow": lambda rng: blobs(rng, 1100, 2),
    "wide": lambda rng: blobs(rng, 257, 37).astype(np.float32),
    "ties": lambda rng: rng.integers(0, 3, (200, 3)).astype(float),
    "few distinct rows": lambda rng: np.repeat(rng.normal(size=(4, 20)), 40, axis=0),
    "outlier": lambda rng: np.r_[blobs(rng, 150, 20), np.full((1, 20), 1e30)].astype(np.float32),
    "offset": lambda rng: blobs(rng, 150, 70) + 1e12,
    "one loud column": lambda rng: blobs(rng, 300, 17) * np.r_[300, np.ones(16)],
    "far apart": lambda rng: blobs(rng, 300, 17) + 300 * rng.integers(0, 3, (300, 1)),
    "squares overflow float32": lambda rng: (blobs(rng, 150, 20) * 1e25).astype(np.float32),
    "squares underflow float32": lambda rng: (blobs(rng, 150, 20) * 1e-23).astype(np.float32),
}


@pytest.mark.parametrize("case", CASES)
def test_follows_definition(backend, case):
    X = CASES[case](np.random.default_rng(0))
    assert_follows_definition(backend, X, None, min(12, len(X)))


@pytest.mark.parametrize("screen_from", [0, 99])
@pytest.mark.parametrize("case", CASES)
def test_gains_from_estimates_choose_as_exact_ones_do(monkeypatch, case, screen_from):
    monkeypatch.setattr(cpu_seeding, "_SCREEN_FROM_STEP", screen_from)
    monkeypatch.setattr(cpu_seeding, "_ESTIMATE_FROM_COLUMNS", 1)
    X = CASES[case](np.random.default_rng(0))
    assert_follows_definition(CpuBackend(), X, None, min(12, len(X)))


def test_gains_closer_than_their_estimates_are_measured():
    # In float32 both trials are at 1 from row 0, and the first would win.
    X = np.zeros((3, 64), np.float32)
    X[1, 0], X[2, 1:3] = 1, (1, 2.0**-15)
    assert CpuBackend().kmeans.greedy_seeds(X, None, 0, np.array([[0.1, 0.9]]))[1] == 2


def test_a_trial_that_is_only_just_nearer_is_found(backend):
    # Rounding to int8 moves rows 1 and 2 apart, until row 2 seems nearer to row 0. The zero rows
    # pin the centre of the frame. The last draw takes row 2 only if row 1 failed to claim it.
    X = np.zeros((11, 16))
    X[:4, 0] = 127
    X[:4, 1:] = [[0.37], [20.51], [10.49], [-9]]
    weights = np.r_[1, 1, 1, 1.0, np.zeros(7)]
    near, far = 10.02**2, 10.12**2
    share = (near / (near + 9.37**2) + far / (far + 9.37**2)) / 2
    uniforms = np.array([[0.0], [share]])
    seeds = backend.kmeans.greedy_seeds(backend.asarray(X), backend.asarray(weights), 0, uniforms)
    assert_array_equal(backend.to_host(seeds), [0, 1, 3])


def test_more_seeds_than_threads_in_a_block(backend):
    assert_follows_definition(backend, np.random.default_rng(0).normal(size=(150, 9)), None, 135)


@pytest.mark.parametrize("d", [3, 12])
def test_weights_in_long_spans_and_many_slices(backend, monkeypatch, d):
    monkeypatch.setattr(cuda_seeding, "MIN_SPAN", cuda_seeding.MAX_SPAN)
    monkeypatch.setattr(threads, "SLICE_TERMS", 1)
    rng = np.random.default_rng(1)
    weights = rng.lognormal(size=2100) * (rng.random(2100) < 0.7)
    weights[[0, -1]] = 0
    assert_follows_definition(backend, blobs(rng, 2100, d), weights, 9)
