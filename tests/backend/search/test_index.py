"""The contract of `Index` and `Neighborhoods`, on every back end."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from tests import oracles
from tests.backend import hard_points
from tests.backend.hard_points import blobs, points
from tests.backend.index_checks import (
    assert_same,
    check_clusters,
    check_every_search,
    check_link,
    check_lowest,
    check_nearest,
    tight_limits,
)


class Variant(NamedTuple):
    traversal: str
    p: float
    dtype: str
    columns: int

    def build(self, backend, X):
        index = backend.search.build_index(backend.asarray(X), self.p, traversal=self.traversal)
        return index, oracles.reduced_distances(X, X, self.p)

    def points(self, n, kind=blobs):
        return points(kind, n, self.columns, self.dtype)


# Each variant costs CUDA a compilation for each search, so these only cover every value once.
TRAVERSALS = [
    Variant("tree", 2, "float32", 2),
    Variant("product", 2, "float32", 33),
    Variant("difference", 1, "float64", 9),
]
OTHERS = [
    Variant("tree", math.inf, "float64", 7),
    Variant("product", 2, "float64", 100),
    Variant("difference", 3, "float32", 1),
]


def over(variants):
    return pytest.mark.parametrize("variant", variants, ids=lambda v: "-".join(map(str, v)))


@over(TRAVERSALS + OTHERS)
@pytest.mark.parametrize("kind", hard_points.KINDS)
def test_hard_points(backend, variant, kind):
    X = variant.points(190, kind)
    check_every_search(backend, X[:150], X[140:], variant.p, variant.traversal)


@over(TRAVERSALS)
@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 127, 128, 129, 257, 1057])
def test_sizes_beside_boundaries(backend, variant, n):
    X = variant.points(n + min(n, 129))
    check_every_search(backend, X[:n], X[n:], variant.p, variant.traversal)


@pytest.mark.parametrize("columns", [2, 33])
def test_chosen_traversal(backend, columns):
    X = points(blobs, 340, columns, "float32")
    check_every_search(backend, X[:300], X[300:], 2, None)


@over(TRAVERSALS + OTHERS)
def test_a_pair_is_within_its_own_distance_and_no_less(backend, variant):
    X = variant.points(70)
    index, reduced = variant.build(backend, X)
    for i, j in np.random.default_rng(0).permutation(70)[:12].reshape(-1, 2):
        pair = np.isin(np.arange(70), (i, j))
        for limit, joined in (reduced[i, j], True), (np.nextafter(reduced[i, j], 0), False):
            labels = backend.to_host(
                backend.density.neighborhoods(index, float(limit)).components(backend.asarray(pair))
            )
            assert (labels[i] == labels[j]) == joined


@over(TRAVERSALS + OTHERS)
@pytest.mark.parametrize("limit", [0.0, 1e308, math.inf])
@pytest.mark.parametrize("kind", [hard_points.duplicates, hard_points.overflow])
def test_extreme_limits(backend, variant, limit, kind):
    X = variant.points(140, kind)
    index, reduced = variant.build(backend, X)
    check_clusters(backend, index, reduced, limit, 20)
    check_lowest(backend, index, X[:9], reduced[:9], limit)


@over(TRAVERSALS)
@pytest.mark.parametrize("enough", [0, 1, 2, 60, 200, 201, 2**40])
def test_any_threshold(backend, variant, enough):
    index, reduced = variant.build(backend, variant.points(200))
    for limit in float(np.quantile(reduced, 0.01)), float(np.median(reduced)), math.inf:
        check_clusters(backend, index, reduced, limit, enough)


@over(TRAVERSALS)
@pytest.mark.parametrize(
    ("choices", "enough"),
    [
        ([0], 1),
        ([0, 0, 0, 1], 3),
        ([-1, 1], 0),
        ([-3, -1], -40),
        ([1] * 30 + [-50], 4),
        ([2**53, 2**53 + 1, -(2**53)], 2**55 + 3),
    ],
)
def test_weights_of_any_sign_and_size(backend, variant, choices, enough):
    index, reduced = variant.build(backend, variant.points(200))
    weights = np.random.default_rng(0).choice(choices, 200)
    for share in 0.1, 0.6:
        check_clusters(backend, index, reduced, float(np.quantile(reduced, share)), enough, weights)


@over(TRAVERSALS)
@pytest.mark.parametrize("share", [0, 0.2, 0.8, 1])
def test_link_takes_other_members_than_the_dense_ones(backend, variant, share):
    index, reduced = variant.build(backend, variant.points(300))
    limit, _ = tight_limits(reduced)
    neighborhoods = backend.density.neighborhoods(index, limit)
    dense = neighborhoods.core_points(None, 5)
    members = np.random.default_rng(0).random(300) < share
    check_link(backend, neighborhoods, reduced, limit, members)
    want = oracles.link(reduced <= limit, backend.to_host(dense))
    for _ in range(2):
        assert_same(backend, neighborhoods.components(dense), want, np.int32)


@over(TRAVERSALS)
def test_a_shuffled_chain_is_one_component(backend, variant):
    X = np.zeros((400, variant.columns), variant.dtype)
    X[:, 0] = np.random.default_rng(0).permutation(400)
    neighborhoods = backend.density.neighborhoods(variant.build(backend, X)[0], 1.0)
    assert_same(
        backend, neighborhoods.components(neighborhoods.core_points(None, 2)), [0] * 400, np.int32
    )


@over(TRAVERSALS)
@pytest.mark.parametrize("k", [1, 32, 33, 140])
@pytest.mark.parametrize("kind", [blobs, hard_points.lattice])
def test_nearest_up_to_all_points(backend, variant, k, kind):
    X = variant.points(140, kind)
    index, reduced = variant.build(backend, X)
    check_nearest(backend, index, None, reduced, k)
    check_nearest(backend, index, X[:1], reduced[:1], k)


@over(TRAVERSALS)
@pytest.mark.parametrize("scale", [1e-30, 1e6, 1e30])
def test_queries_on_another_scale_than_the_points(backend, variant, scale):
    X = variant.points(140)
    index, _ = variant.build(backend, X)
    queries = X[:20] * X.dtype.type(scale)
    reduced = oracles.reduced_distances(queries, X, variant.p)
    check_nearest(backend, index, queries, reduced, 3)
    check_lowest(backend, index, queries, reduced, tight_limits(reduced)[0])


def test_fractional_power(backend):
    X = points(blobs, 140, 3, "float64")
    index, reduced = Variant("difference", 1.5, "float64", 3).build(backend, X)
    # Devices may round a fractional power differently, so this limit is no pair's distance.
    check_clusters(backend, index, reduced, 1.0, 4)


@pytest.mark.parametrize(("n", "dtype"), [(1, "float64"), (129, "float32"), (530, "float64")])
def test_matrix_that_is_not_symmetric(backend, n, dtype):
    D = np.random.default_rng(0).integers(1, n + 1, (n + 20, n)).astype(dtype)
    D, queries = D[:n], D[n:]
    np.fill_diagonal(D, 0)
    index = backend.search.matrix_index(backend.asarray(D))
    assert index.name == "matrix"
    check_clusters(backend, index, D, 1.0, 3)
    check_clusters(backend, index, D, 2.0, 2, np.arange(n) % 4 - 1)
    check_lowest(backend, index, queries, queries, 2.0)
    check_nearest(backend, index, None, D, min(n, 5))
    check_nearest(backend, index, queries, queries, min(n, 5))


def test_matrix_diagonal_cannot_exclude_a_point_from_its_own_neighborhood(backend):
    D = np.array([[9.0, 1, 9], [1, 9, 9], [9, 9, 9]])
    dense = backend.density.neighborhoods(
        backend.search.matrix_index(backend.asarray(D)), 1.0
    ).core_points(None, 2)
    assert_same(backend, dense, [True, True, False], bool)


def test_limit_is_not_rounded_to_a_float32_matrix(backend):
    D = np.array([[0, 0.1], [0.1, 0]], np.float32)
    dense = backend.density.neighborhoods(
        backend.search.matrix_index(backend.asarray(D)), 0.1
    ).core_points(None, 2)
    assert_same(backend, dense, [False, False], bool)
