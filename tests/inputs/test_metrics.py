import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import DBSCAN, pairwise_distances

X = np.random.default_rng(0).normal(size=(20, 3))


@pytest.mark.parametrize(
    ("ours", "scipys", "params"),
    [
        ("l2", "euclidean", {}),
        ("minkowski", "euclidean", {}),
        ("sqeuclidean", "sqeuclidean", {}),
        ("manhattan", "cityblock", {}),
        ("l1", "cityblock", {}),
        ("cityblock", "cityblock", {}),
        ("infinity", "chebyshev", {}),
        ("p", "minkowski", {"p": 3}),
        ("minkowski", "minkowski", {"p": 0.5}),
        ("minkowski", "minkowski", {"p": 2.5, "w": [0, 1, 7]}),
        ("minkowski", "minkowski", {"p": math.inf, "w": [0, 1, 7]}),
    ],
)
def test_names_mean_what_they_do_in_scipy(ours, scipys, params):
    expected = cdist(X, X, scipys, **params)
    assert_allclose(pairwise_distances(X, metric=ours, **params), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("params", "joined"),
    [
        ({"metric": "minkowski", "p": 1}, False),
        ({"metric": "minkowski", "p": 1, "metric_params": {"p": 2}}, True),
        ({"metric": "euclidean", "p": 1}, True),
    ],
)
def test_which_p_counts(params, joined):
    labels = DBSCAN(5.0, min_samples=2, **params).fit_predict([[0, 0], [3, 4]])
    assert (labels[0] == 0) == joined


def test_cosine_keeps_tiny_angles_at_any_length():
    distances = pairwise_distances([[1e-200, 0]], [[1e200, 1e190]], "cosine")
    assert_allclose(distances, [[0.5e-20]], rtol=1e-9)


@pytest.mark.parametrize(
    ("metric", "eps"), [("cosine", 2), ("haversine", math.pi), ("haversine", 6)]
)
def test_the_largest_radius_joins_opposites(metric, eps):
    for latitude, longitude in np.random.default_rng(1).uniform(0, 1.5, (30, 2)):
        opposite = longitude - math.pi if metric == "haversine" else -longitude
        rows = [[latitude, longitude], [-latitude, opposite]]
        assert_array_equal(DBSCAN(eps, min_samples=2, metric=metric).fit_predict(rows), [0, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_haversine_joins_across_the_date_line_and_at_a_pole(dtype):
    places = np.radians([[10, 179.99], [10, -179.99], [90, 0], [90, 120]]).astype(dtype)
    labels = DBSCAN(5 / 6371, min_samples=2, metric="haversine").fit_predict(places)
    assert_array_equal(labels, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"metric": "cosine"}, [[1, 2], [0, 0], [0, 0]], "all zeros in row 1 "),
        ({"metric": "haversine"}, [[0.1, 0.2], [48.9, 2.4]], r"row 1 .*48.9.*numpy.radians"),
        ({"metric": "haversine"}, [[0.1, 120]], "numpy.radians"),
        ({"metric": "haversine"}, X, "needs 2 columns"),
        ({"metric": "precomputed"}, abs(X), r"square matrix, got \(20, 3\)"),
        ({"metric": "precomputed"}, [[0, 1], [-1, 0]], "-1 in column 0 of row 1 "),
        ({"metric": "taxicab"}, X, "'cosine'.* got 'taxicab'"),
        ({"metric_params": {"w": [1, 1, 1]}}, X, "'euclidean' has no parameter 'w'"),
        ({"metric": "minkowski", "p": 0}, X, "p must be"),
        ({"metric": "minkowski", "metric_params": {"w": [1, 1]}}, X, "w has 2 weights"),
        ({"metric": "minkowski", "metric_params": {"w": [1, -1, 1]}}, X, "w must hold"),
    ],
)
def test_refusals_name_the_cause(params, rows, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(**params).fit(rows)
