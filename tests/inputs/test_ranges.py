"""Values at the ends of float64's range give the right answer, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpuclust import (
    DBSCAN,
    DIANA,
    GDBSCAN,
    STDBSCAN,
    GaussianMixture,
    KMeans,
    MiniBatchKMeans,
    Within,
    linkage,
    memory_budget,
    nearest_neighbors,
    pairwise_distances,
)

LINE = np.arange(12.0)[:, None] * [1, 1]
EPOCH = 1_700_000_000_000_000_000


def every_method(scale):
    """Calls of (X, device) under the Euclidean metric, with a radius of half the `scale`."""
    return {
        "dbscan": lambda X, device: DBSCAN(scale / 2, device=device).fit(X),
        "gdbscan": lambda X, device: GDBSCAN(Within(scale / 2), device=device).fit(X),
        "kmeans": lambda X, device: KMeans(2, device=device).fit(X),
        "minibatch": lambda X, device: MiniBatchKMeans(2, device=device).fit(X),
        "single": lambda X, device: linkage(X, device=device),
        "diana": lambda X, device: DIANA(device=device).fit(X),
        "neighbors": lambda X, device: nearest_neighbors(X, 2, device=device),
        "distances": lambda X, device: pairwise_distances(X, device=device),
    }


@pytest.mark.parametrize("method", every_method(1))
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("X", "scale", "message"),
    [
        (LINE * 1e170, 1e170, "overflow"),
        (LINE * 1e-170, 1e-170, "underflow"),
        (EPOCH + LINE.astype(np.int64) * 100, 100, r"beyond 2\*\*53"),
    ],
    ids=["huge", "tiny", "integers"],
)
def test_what_float64_cannot_measure_is_refused(device, method, form, X, scale, message):
    with pytest.raises(ValueError, match=message):
        every_method(scale)[method](form(X), device)


@pytest.mark.parametrize("model", [DBSCAN(1e-171), KMeans(2), GaussianMixture(2)], ids=repr)
@pytest.mark.parametrize("message", ["underflow", r"beyond 2\*\*53"])
def test_streamed_rows_are_checked_too(model, message):
    steps = np.arange(6000).reshape(-1, 2)
    X = steps * 1e-170 if message == "underflow" else EPOCH + steps
    with memory_budget(60_000), pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_chebyshev_takes_no_powers(device, scale):
    found, _ = nearest_neighbors(LINE * scale, 2, metric="chebyshev", device=device)
    assert_allclose(found[:, 1], scale)


def test_an_ordinary_radius_is_right_beside_any_values(device):
    X = np.array([[0], [1e-200], [1e200], [1e200], [-1e200], [7]])
    labels = DBSCAN(1, min_samples=2, device=device).fit_predict(X)
    assert_array_equal(labels, [0, 0, 1, 1, -1, -1])


@pytest.mark.parametrize(("eps", "expected"), [(1e-300, [0, 0, -1]), (1e300, [0, 0, 0])])
def test_an_extreme_radius_is_right_on_ordinary_values(device, eps, expected):
    assert_array_equal(
        DBSCAN(eps, min_samples=2, device=device).fit_predict([[1], [1], [2]]), expected
    )


def test_probabilities_near_zero_are_ordinary(device):
    X = np.array([[1, 1e-200], [1, 1e-250], [1e-300, 1], [0, 1]])
    labels = KMeans(2, init=X[[0, 2]], device=device).fit_predict(X)
    assert_array_equal(labels, [0, 0, 1, 1])


@pytest.mark.parametrize("weights", [None, [1, 1]])
def test_a_large_power_is_refused_only_where_it_loses_a_distance(device, weights):
    options = {"metric": "minkowski", "p": 100, "w": weights, "device": device}
    assert_allclose(pairwise_distances(LINE[[0, 0, 3]], **options)[0], [0, 0, 3 * 2**0.01])
    with pytest.raises(ValueError, match=r"power 100, a length below 0\.000838 underflows"):
        pairwise_distances([[1, 1], [1, 1.0001], [5, 5]], **options)
    with pytest.raises(ValueError, match=r"row 1 .* power 100 could overflow"):
        pairwise_distances([[0, 0], [1e4, 0]], **options)


def test_rows_too_close_to_those_of_another_matrix_are_refused(device):
    with pytest.raises(ValueError, match="underflow"):
        pairwise_distances([[1e-170]], [[2e-170]], device=device)
    with pytest.raises(ValueError, match="underflow"):
        nearest_neighbors([[1e-170]], 1, queries=[[2e-170]], device=device)


@pytest.mark.parametrize(
    "X",
    [
        [[EPOCH + 1, 0.5], [EPOCH, 1.5]],
        [[10**30, 0], [0, 1]],
        np.array([[2**64 - 1], [0]], np.uint64),
        pd.DataFrame({"id": [EPOCH + 1, EPOCH], "x": [0.5, 1.5]}),
        pd.DataFrame({"id": [EPOCH + 1, EPOCH], "x": [0.5, 1.5]}).convert_dtypes(),
        pl.DataFrame({"id": [EPOCH + 1, EPOCH], "x": [0.5, 1.5]}),
    ],
    ids=["list", "long", "unsigned", "pandas", "nullable", "polars"],
)
@pytest.mark.parametrize("estimator", [DBSCAN, GDBSCAN])
def test_no_container_rounds_integers_silently(estimator, X):
    with pytest.raises(ValueError, match=r"integer \d+, which is beyond 2\*\*53"):
        estimator().fit(X)


def test_large_integers_that_float64_holds_are_taken(device):
    seconds = EPOCH + np.array([[0], [1], [5]]) * 10**9
    assert_array_equal(DBSCAN(1e9, min_samples=2, device=device).fit_predict(seconds), [0, 0, -1])


@pytest.mark.parametrize("radius", [40, 40.9, 2**60 + 1, np.inf])
@pytest.mark.parametrize(("dtype", "first"), [(np.int64, -(2**62)), (np.uint64, 2**63)])
def test_integer_times_are_compared_exactly(device, dtype, first, radius):
    offsets = [0, 40, 81, 2**60 + 82, 2**61 + 84, 2**61 + 124]
    times = np.array([first + offset for offset in offsets], dtype)
    far = np.array([[abs(a - b) > radius for a in offsets] for b in offsets], float)
    expected = DBSCAN(min_samples=2, metric="precomputed").fit_predict(far)
    model = STDBSCAN(1, radius, min_samples=2, device=device)
    assert_array_equal(model.fit_predict(np.zeros((6, 1)), times=times), expected)
