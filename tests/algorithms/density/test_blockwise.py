"""DBSCAN over blocks, against scikit-learn."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster

from gpuclust.algorithms.density.blockwise_dbscan import dbscan
from tests.algorithms.blocked_points import CPU, CUTS, blobs
from tests.algorithms.serial_blocks import SerialBlocks


def assert_same_clusters(blocks, X, eps, min_samples, weights=None, p=2):
    oracle = cluster.DBSCAN(
        eps, min_samples=min_samples, p=p, metric="minkowski", algorithm="kd_tree"
    )
    oracle.fit(X.astype(float), sample_weight=weights)
    got = np.concatenate(dbscan(blocks, p, eps if p == math.inf else eps**p, min_samples))
    assert_array_equal(got["label"], oracle.labels_)
    assert_array_equal(np.flatnonzero(got["core"]), oracle.core_sample_indices_)
    return oracle.labels_


@pytest.mark.parametrize(("d", "eps"), [(2, 0.625), (33, 6.75)])
@pytest.mark.parametrize("weighted", [False, True])
def test_dbscan_has_the_labels_of_scikit_learn(backend, d, eps, weighted):
    X = blobs(d)
    weights = np.random.default_rng(0).integers(-1, 4, 300) * 1.0 if weighted else None
    labels = assert_same_clusters(SerialBlocks(backend, X, CUTS, weights), X, eps, 5, weights)
    assert labels.max() > 3 and labels.min() == -1


@pytest.mark.parametrize("seed", range(24))
def test_dbscan_on_lattices_full_of_ties_and_duplicates(seed):
    rng = np.random.default_rng(seed)
    d, side = [(1, 200), (2, 20), (3, 8), (9, 2)][seed % 4]
    X = rng.integers(side, size=(300, d)).astype(np.float32)
    weights = rng.integers(0, 3, 300) * 1.0 if seed % 3 == 0 else None
    cuts = np.unique(rng.integers(1, 300, rng.integers(12)))
    blocks = SerialBlocks(CPU, X, cuts, weights)
    assert_same_clusters(blocks, X, 1.0, int(rng.integers(1, 8)), weights)


@pytest.mark.parametrize("eps", [1e-9, 1e9])
def test_dbscan_never_indexes_more_than_two_parts(monkeypatch, eps):
    X, sizes, build = blobs(), [], CPU.search.build_index
    X[:200] = X[0]
    monkeypatch.setattr(CPU.search, "build_index", lambda X, p: sizes.append(len(X)) or build(X, p))
    assert_same_clusters(SerialBlocks(CPU, X, range(50, 300, 50)), X, eps, 3)
    assert max(sizes) <= 100


def test_only_thin_halos_meet_in_low_dimension(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(4000, 2)).astype(np.float32)
    sizes, build = [], CPU.search.build_index
    monkeypatch.setattr(CPU.search, "build_index", lambda X, p: sizes.append(len(X)) or build(X, p))
    assert_same_clusters(SerialBlocks(CPU, X, range(500, 4000, 500)), X, 2.0**-6, 4)
    assert sum(sizes) < 3.5 * len(X)  # three passes
