"""`k_means`, `kmeans_plusplus` and `dbscan` against scikit-learn's."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuclust

X = np.random.default_rng(0).normal(size=(200, 3))
WEIGHTS = np.arange(200) % 4 / 2


@pytest.mark.parametrize(
    ("name", "argument", "options"),
    [
        ("k_means", 4, {"random_state": 0}),
        ("k_means", 4, {"init": X[:4], "tol": 0, "return_n_iter": True}),
        ("dbscan", 0.6, {}),
        ("dbscan", 0.9, {"p": 1, "min_samples": 4}),
    ],
)
def test_results_are_scikit_learns(name, argument, options):
    ours, theirs = (
        getattr(module, name)(X, argument, sample_weight=WEIGHTS, **options)
        for module in (gpuclust, sklearn.cluster)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, strict=True)


@pytest.mark.parametrize("rows", [X, X.astype(np.float32), sparse.csr_array(X)])
@pytest.mark.parametrize(
    "options", [{}, {"n_local_trials": 1}, {"n_local_trials": 32, "sample_weight": WEIGHTS}]
)
def test_seeds_are_scikit_learns(device, rows, options):
    ours = gpuclust.kmeans_plusplus(rows, 6, random_state=0, device=device, **options)
    theirs = sklearn.cluster.kmeans_plusplus(rows, 6, random_state=0, **options)
    for found, expected in zip(ours, theirs, strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_local_trials": 33}, "n_local_trials must be at most 32"),
        ({"n_clusters": 201}, "should be >= n_clusters"),
        ({"X": X * 1e100}, "could overflow"),
    ],
)
def test_bad_arguments_of_seeding_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.kmeans_plusplus(**{"X": X, "n_clusters": 3} | options)
