"""Compares the searches of an index with the oracles, given the full matrix of its distances."""

import numpy as np
from numpy.testing import assert_array_equal

from tests import oracles


def assert_same(backend, got, want, dtype):
    assert_array_equal(backend.to_host(got), np.asarray(want, dtype), strict=True)


def tight_limits(reduced):
    """Return a distance that occurs and the float just below it, which excludes that pair."""
    kth = np.sort(reduced, axis=1)[:, min(4, reduced.shape[1] - 1)]
    limit = float(np.sort(kth)[len(kth) // 2])
    return limit, float(np.nextafter(limit, 0))


def ascending_pairs(pairs, *arguments):
    """The `view` of `both` for a list of pairs, which may come in any order."""
    order = np.lexsort([pairs.second, pairs.first])
    return [each[order] for each in pairs], arguments


def check_clusters(backend, index, reduced, limit, enough, weights=None):
    near = oracles.neighborhoods(reduced, limit)
    want = (near.sum(axis=1) if weights is None else near @ weights) >= enough
    neighborhoods = backend.density.neighborhoods(index, limit)
    core = neighborhoods.core_points(None if weights is None else backend.asarray(weights), enough)
    assert_same(backend, core, want, bool)
    assert_same(backend, neighborhoods.components(core), oracles.link(near, want), np.int32)


def check_link(backend, neighborhoods, reduced, limit, members):
    want = oracles.link(oracles.neighborhoods(reduced, limit), members)
    assert_same(backend, neighborhoods.components(backend.asarray(members)), want, np.int32)


def check_lowest(backend, index, queries, reduced, limit):
    n = reduced.shape[1]
    values = np.random.default_rng(n).integers(-n // 2, n, n, dtype=np.int32)
    got = backend.density.lowest_within(
        index, backend.asarray(queries), limit, backend.asarray(values)
    )
    assert_same(backend, got, oracles.lowest(reduced <= limit, values), np.int32)


def check_weights(backend, index, queries, reduced, limit):
    signed = np.random.default_rng(0).integers(-2, 4, reduced.shape[1])
    for weights, cap in ((None, 3), (signed, 2**62)):
        given = None if weights is None else backend.asarray(weights)
        got = backend.density.weigh_within(index, backend.asarray(queries), limit, given, cap)
        sums = ((reduced <= limit) * (1 if weights is None else weights)).sum(axis=1)
        assert_same(backend, got, np.minimum(sums, cap), np.int64)


def check_nearest(backend, index, queries, reduced, k):
    got = backend.search.nearest(index, None if queries is None else backend.asarray(queries), k)
    rows, distances = oracles.nearest(reduced, k)
    assert_same(backend, got.rows, rows, np.int32)
    assert_same(backend, got.reduced, distances, np.float64)


def check_every_search(backend, X, queries, p, traversal):
    index = backend.search.build_index(backend.asarray(X), p, traversal=traversal)
    # Beyond this range CUDA's bound on fp16 products does not hold, so it declines them.
    extreme = not 1e-30 < np.median(np.abs(X).max(axis=1)) < 1e30
    assert traversal in (None, index.name) or (extreme and traversal == "product")
    own, from_queries = oracles.reduced_distances(X, X, p), oracles.reduced_distances(queries, X, p)
    at, below = tight_limits(own)
    check_clusters(backend, index, own, at, 5)
    check_clusters(backend, index, own, below, 5)
    check_clusters(backend, index, own, at, 4, np.random.default_rng(0).integers(-2, 4, len(X)))
    for limit in tight_limits(from_queries):
        check_lowest(backend, index, queries, from_queries, limit)
    check_weights(backend, index, queries, from_queries, limit)
    check_nearest(backend, index, None, own, min(6, len(X)))
    check_nearest(backend, index, queries, from_queries, min(6, len(X)))
