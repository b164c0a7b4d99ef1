"""DBSCAN over the primitives, against its definition and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN

from gpuclust.algorithms.density.dbscan import dbscan
from tests import oracles
from tests.backend.hard_points import blobs, duplicates, lattice, points


def cluster(backend, X, eps, min_weight, weights=None):
    neighborhoods = backend.density.neighborhoods(
        backend.search.build_index(backend.asarray(X, np.float32), 2), eps * eps
    )
    if weights is not None:
        weights = backend.asarray(weights, np.float64)
    return [backend.to_host(part) for part in dbscan(backend, neighborhoods, min_weight, weights)]


def on_a_line(*positions):
    return np.column_stack([positions, np.zeros(len(positions))])


@pytest.mark.parametrize(("kind", "eps"), [(blobs, 0.4), (lattice, 1.0), (duplicates, 0.1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_labels_equal_the_definition_and_scikit_learn(backend, kind, eps, weighted):
    X = points(kind, 300, 2, "float32")
    weights = np.random.default_rng(0).integers(-2, 11, 300) / 4 if weighted else None
    labels, core = cluster(backend, X, eps, 6, weights)
    want_labels, want_core = oracles.dbscan(oracles.reduced_distances(X), eps * eps, 6, weights)
    assert want_labels.min() == -1 and want_labels.max() > 1
    assert_array_equal(labels, want_labels.astype(np.int64), strict=True)
    assert_array_equal(core, want_core, strict=True)
    peer = DBSCAN(eps, min_samples=6, algorithm="kd_tree")
    assert_array_equal(labels, peer.fit_predict(X.astype(np.float64), sample_weight=weights))


def test_a_border_point_takes_the_lower_cluster_and_bridges_nothing(backend):
    labels, core = cluster(backend, on_a_line(0, 4, 8, 8, -3, -7, -7), 4, 4)
    assert_array_equal(np.flatnonzero(core), [1, 4])
    assert_array_equal(labels, [0, 0, 0, 0, 1, 1, 1])


def test_clusters_are_numbered_by_their_lowest_core_row(backend):
    labels, _ = cluster(backend, on_a_line(0, 10, 11, 12, 1, 2), 1, 3)
    assert_array_equal(labels, [1, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(("min_weight", "want"), [(1, [0, 0, 1]), (1.5, [0, 0, -1]), (3, [-1] * 3)])
def test_a_point_counts_itself(backend, min_weight, want):
    assert_array_equal(cluster(backend, on_a_line(0, 1, 5), 1, min_weight)[0], want)


@pytest.mark.parametrize(("count", "want"), [(10, True), (9, False)])
def test_ten_tenths_weigh_one(backend, count, want):
    _, core = cluster(backend, on_a_line(*[0] * count), 1, 1, [0.1] * count)
    assert_array_equal(core, want)


def test_a_huge_weight_costs_the_others_no_precision(backend):
    weights = [1e300, 0.5, 0.5 - 1e-12, 0.5, 0.5]
    _, core = cluster(backend, on_a_line(0, 10, 10, 20, 20), 1, 1, weights)
    assert_array_equal(core, [True, False, False, True, True])


def test_a_negative_weight_keeps_its_neighbours_from_being_core(backend):
    _, core = cluster(backend, on_a_line(0, 1, 2), 1, 2, [1, 100, -100])
    assert_array_equal(core, [True, False, False])
