"""Neighbourhoods, OPTICS' ordering and ST-DBSCAN's expansion, against the reference."""

import math

import numpy as np
import pytest

from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.norms import Group, Grouped
from tests import oracles
from tests.backend import hard_points
from tests.backend.both import with_reference
from tests.backend.index_checks import (
    assert_same,
    check_clusters,
    check_link,
    check_lowest,
    tight_limits,
)
from tests.backend.search.variants import OTHERS, TRAVERSALS, over


@over(TRAVERSALS)
def test_the_steps_of_dbscan(both, variant):
    X, weights = variant.points(170), np.arange(150) % 5 - 1
    index = both.search.build_index(X[:150], variant.p, variant.traversal)
    limit, _ = tight_limits(index.reference.reduced)
    neighborhoods = both.density.neighborhoods(index, limit)
    neighborhoods.core_points(weights, 4)
    roots = neighborhoods.components(neighborhoods.core_points(None, 5))
    labels = both.density.number_components(roots)
    assert labels.min() == -1 and labels.max() > 1
    both.density.lowest_within(index, X[140:], limit, roots)
    both.density.weigh_within(index, X[140:], limit, None, 3)
    both.density.weigh_within(index, X[140:], limit, weights, 2**62)


@pytest.mark.parametrize("kind", [hard_points.blobs, hard_points.duplicates, hard_points.lattice])
@pytest.mark.parametrize("norm", [2.0, None])
@pytest.mark.parametrize("limit", [2.0, math.inf])
def test_reachability_order(both, kind, norm, limit):
    X = hard_points.points(kind, 67, 3, np.float32)
    reduced = oracles.reduced_distances(X)
    core = np.sort(reduced)[:, 3]
    core = np.where(core <= limit, core, np.inf)
    both.density.reachability_order(X if norm else reduced, norm, core, limit)


@pytest.mark.parametrize("tolerance", [0.0, 1.0, math.inf])
def test_expand_by_value(tolerance):
    both, rng = with_reference(CpuBackend()), np.random.default_rng(0)  # it is for the host only
    X, values = rng.integers(0, 9, (300, 3)) * 1.0, rng.integers(0, 4, 300) * 1.0
    norm = Grouped((Group(2, 2.0, 1.0), Group(1, 1.0, 1.0)))
    core = both.density.neighborhoods(both.search.build_index(X, norm), 0.0).core_points(None, 7)
    assert len(set(both.density.expand_by_value(X, norm, core, values, tolerance))) > 2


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
def test_components_of_other_members_than_the_core_points(backend, variant, share):
    index, reduced = variant.build(backend, variant.points(300))
    limit, _ = tight_limits(reduced)
    neighborhoods = backend.density.neighborhoods(index, limit)
    core = neighborhoods.core_points(None, 5)
    members = np.random.default_rng(0).random(300) < share
    check_link(backend, neighborhoods, reduced, limit, members)
    want = oracles.link(reduced <= limit, backend.to_host(core))
    for _ in range(2):
        assert_same(backend, neighborhoods.components(core), want, np.int32)


@over(TRAVERSALS)
def test_a_shuffled_chain_is_one_component(backend, variant):
    X = np.zeros((400, variant.columns), variant.dtype)
    X[:, 0] = np.random.default_rng(0).permutation(400)
    neighborhoods = backend.density.neighborhoods(variant.build(backend, X)[0], 1.0)
    assert_same(
        backend, neighborhoods.components(neighborhoods.core_points(None, 2)), [0] * 400, np.int32
    )


def test_matrix_diagonal_cannot_exclude_a_point_from_its_own_neighborhood(backend):
    D = np.array([[9.0, 1, 9], [1, 9, 9], [9, 9, 9]])
    core = backend.density.neighborhoods(
        backend.search.matrix_index(backend.asarray(D)), 1.0
    ).core_points(None, 2)
    assert_same(backend, core, [True, True, False], bool)


def test_limit_is_not_rounded_to_a_float32_matrix(backend):
    D = np.array([[0, 0.1], [0.1, 0]], np.float32)
    core = backend.density.neighborhoods(
        backend.search.matrix_index(backend.asarray(D)), 0.1
    ).core_points(None, 2)
    assert_same(backend, core, [False, False], bool)
