"""Nearest centres, against the reference."""

import numpy as np
import pytest

from tests.backend import hard_points as hard


@pytest.mark.parametrize("columns", [3, 70])
@pytest.mark.parametrize("kind", [hard.blobs, hard.lattice, hard.large_offset, hard.huge_outlier])
def test_center_search(both, kind, columns):
    X = hard.points(kind, 300, columns, np.float32)
    centers = X[[0, 5, 5, 150, *range(9, 42)]].astype(np.float64)
    search = both.kmeans.center_search(X[:261])
    search.assign(centers)
    search.assign_and_measure(centers[::-1] * 1.001)
    search.for_others(X[250:]).assign(centers)


@pytest.mark.parametrize(("columns", "dtype"), [(1, np.float64), (3, np.float32), (2, np.float64)])
@pytest.mark.parametrize("kind", hard.KINDS)
def test_narrow_rows(both, kind, columns, dtype):
    X = hard.points(kind, 300, columns, dtype)
    centers = X[:37].astype(np.float64)
    search = both.kmeans.center_search(X)
    search.assign(centers)
    search.assign(centers / 3 + centers[::-1] / 2)


@pytest.mark.parametrize("offset", [0, 1e3])
def test_narrow_rows_just_beside_the_plane_between_two_centres(both, offset):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(1030, 2))
    centers[::2] += offset
    apart = ((centers[:, None] - centers) ** 2).sum(axis=2)
    others = centers[apart.argsort()[:, 1]]
    shares = 0.5 + rng.normal(size=(1030, 1)) * 10 ** rng.uniform(-10, -2, (1030, 1))
    both.kmeans.center_search(shares * centers + (1 - shares) * others).assign(centers)


@pytest.mark.parametrize(("n", "d"), [(1, 1), (129, 8), (47, 9), (161, 65)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_own_distances(both, n, d, dtype):
    rng = np.random.default_rng(4)
    X, centers = rng.normal(1e3, 1, (n, d)).astype(dtype), rng.normal(1e3, 1, (5, d))
    both.kmeans.own_distances(X, centers, rng.integers(0, 5, n, np.int32))


@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (33, 5, 2), (130, 17, 7), (95, 70, 12)])
@pytest.mark.parametrize("kind", [hard.lattice, hard.large_offset, hard.huge_outlier])
def test_a_first_search_among_few_centres_and_the_next(both, kind, n, d, k):
    X = hard.points(kind, 300, d, np.float32)
    centers = X[np.arange(k) % 6 * 40].astype(np.float64)
    search = both.kmeans.center_search(X[:n])
    search.assign(centers)
    search.assign(centers[::-1] * 1.001)
