"""Every search through every traversal, against the reference."""

import numpy as np
import pytest

from tests import oracles
from tests.backend import hard_points
from tests.backend.hard_points import blobs, points
from tests.backend.index_checks import (
    check_clusters,
    check_every_search,
    check_lowest,
    check_nearest,
    tight_limits,
)
from tests.backend.search.variants import OTHERS, TRAVERSALS, Variant, over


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


@pytest.mark.parametrize("kind", hard_points.KINDS)
@pytest.mark.parametrize("traversal", ["tree", "difference"])
def test_squares_of_float64_points_in_float32(backend, traversal, kind):
    X = points(kind, 150, 2, "float64")
    index, reduced = Variant(traversal, 2, "float64", 2).build(backend, X)
    for limit in tight_limits(reduced):
        check_clusters(backend, index, reduced, limit, 5)
    check_nearest(backend, index, None, reduced, 6)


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


@over(TRAVERSALS)
def test_nearest_among_ties_equals_the_reference(both, variant):
    X = variant.points(140, hard_points.lattice)
    index = both.search.build_index(X[:131], variant.p, variant.traversal)
    for queries in (None, X[125:]):
        both.search.nearest(index, queries, 6)


def test_nearest_in_a_matrix_equals_the_reference(both):
    D = np.random.default_rng(0).integers(1, 20, (70, 70)) * (1 - np.eye(70))
    for queries in (None, D[:9] + 1):
        both.search.nearest(both.search.matrix_index(D), queries, 6)
