"""Sparse matrices of precomputed distances."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import gpuclust
from gpuclust import DBSCAN, nearest_neighbors

POINTS = np.random.default_rng(0).normal(size=(80, 2))
POINTS[1] = POINTS[0]  # a stored zero
GRAPH = radius_neighbors_graph(POINTS, 0.6, mode="distance")
LISTS = kneighbors_graph(POINTS, 40, mode="distance")


@pytest.mark.parametrize("weights", [None, np.arange(80) % 4 - 1])
def test_dbscan_is_scikit_learns(device, weights):
    settings = {"eps": 0.35, "min_samples": 3, "metric": "precomputed"}
    ours = DBSCAN(**settings, device=device).fit(GRAPH, sample_weight=weights)
    theirs = sklearn.cluster.DBSCAN(**settings).fit(GRAPH, sample_weight=weights)
    assert theirs.labels_.max() > 0
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    queries = radius_neighbors_graph(POINTS, 0.6, mode="distance", include_self=True)
    assert_array_equal(ours.predict(queries), ours.labels_)


def test_nearest_neighbors(device):
    distances, rows = nearest_neighbors(LISTS, 6, metric="precomputed", device=device)
    expected = nearest_neighbors(POINTS, 6, device="cpu")
    assert_allclose(distances, expected[0])
    assert_array_equal(rows, expected[1])


def test_single_linkage(device):
    tree = gpuclust.linkage(LISTS, metric="precomputed", device=device)
    assert_allclose(tree, gpuclust.linkage(POINTS, device="cpu"))


def test_hdbscan(device):
    ours = gpuclust.HDBSCAN(metric="precomputed", device=device).fit(LISTS)
    dense = gpuclust.HDBSCAN(device="cpu").fit(POINTS)
    assert_allclose(ours.single_linkage_tree_[:, 2], dense.single_linkage_tree_[:, 2])
    assert_array_equal(ours.labels_, dense.labels_)


def test_optics_needs_only_the_pairs_within_max_eps(device):
    ours = gpuclust.OPTICS(metric="precomputed", device=device).fit(GRAPH)
    dense = gpuclust.OPTICS(max_eps=0.6, device="cpu").fit(POINTS)
    assert_array_equal(ours.ordering_, dense.ordering_)
    assert_allclose(ours.reachability_, dense.reachability_)


def test_silhouettes_take_a_missing_pair_to_be_at_zero(device):
    D, labels = sparse.csr_array(gpuclust.pairwise_distances(POINTS)), np.arange(80) % 3
    for name, more in [("samples", {}), ("score", {"sample_size": 50, "random_state": 0})]:
        ours, theirs = (
            getattr(m, f"silhouette_{name}") for m in (gpuclust.metrics, sklearn.metrics)
        )
        found = ours(D, labels, metric="precomputed", device=device, **more)
        assert_allclose(found, theirs(D, labels, metric="precomputed", **more), atol=1e-12)


def test_what_a_graph_cannot_answer_is_refused():
    with pytest.raises(ValueError, match="fewer than n_neighbors=6"):
        nearest_neighbors(GRAPH, 6, metric="precomputed")
    with pytest.raises(ValueError, match="fewer than min_samples=50"):
        gpuclust.HDBSCAN(50, metric="precomputed").fit(LISTS)
    with pytest.raises(ValueError, match="connected components"):
        gpuclust.linkage(GRAPH, metric="precomputed")
    with pytest.raises(ValueError, match="every pair"):
        gpuclust.linkage(LISTS, "average", metric="precomputed")
    with pytest.raises(ValueError, match="every pair"):
        gpuclust.metrics.dunn_index(LISTS, np.arange(80) % 2, metric="precomputed")
    with pytest.raises(ValueError, match="-2 in column 0 of row 1 "):
        DBSCAN(metric="precomputed").fit(sparse.csr_array([[0, 1], [-2, 0]]))
    with pytest.raises(ValueError, match="sparse both"):
        DBSCAN(metric="precomputed").fit(GRAPH).predict(GRAPH.toarray())
