"""Spanning trees, against Kruskal's method on the full matrix."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet, is_valid_linkage, linkage

from gpuclust.algorithms.spanning_tree import spanning_tree
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.search import tree as tree_module
from gpuclust.backend.cpu.search.tree import Tree
from gpuclust.hierarchy.merging import linkage_matrix
from tests import oracles
from tests.backend import hard_points as hard


def kruskal(reduced, core):
    first, second = np.triu_indices(len(reduced), 1)
    lengths = reduced[first, second]
    weights = np.maximum(lengths, np.maximum(core[first], core[second]))
    sets, edges = DisjointSet(range(len(reduced))), []
    for e in np.lexsort((second, first, lengths, weights)):
        if sets.merge(first[e], second[e]):
            edges.append((weights[e], first[e], second[e]))
    return sorted(edges)


def index_of(backend, X, reduced, traversal):
    if traversal == "matrix":
        return backend.search.matrix_index(backend.asarray(reduced))
    return backend.search.build_index(backend.asarray(X), 2, traversal=traversal)


def edges_of(backend, tree):
    first, second, weights = map(backend.to_host, tree)
    return list(zip(weights, first, second, strict=True))


TRAVERSALS = [("tree", 3), ("product", 20), ("difference", 3), ("matrix", 3)]
KINDS = [hard.blobs, hard.duplicates, hard.all_equal, hard.lattice, hard.far_apart_groups]


@pytest.mark.parametrize(("traversal", "width"), TRAVERSALS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_is_the_one_that_the_edge_order_defines(backend, kind, traversal, width):
    X = hard.points(kind, 161, width, np.float32)
    reduced = oracles.reduced_distances(X)
    index = index_of(backend, X, reduced, traversal)
    assert edges_of(backend, spanning_tree(backend, index, 161)) == kruskal(reduced, np.zeros(161))
    core = np.sort(reduced)[:, 4].copy()
    tree = spanning_tree(
        backend, index, 161, backend.asarray(core), backend.search.nearest(index, None, 2)
    )
    assert edges_of(backend, tree) == kruskal(reduced, core)


@pytest.mark.parametrize("n", [1, 2, 40])
def test_infinite_distances_and_few_rows(backend, n):
    X = hard.points(hard.overflow, n, 3, np.float64)
    reduced = oracles.reduced_distances(X)
    tree = spanning_tree(backend, index_of(backend, X, reduced, "matrix"), n)
    assert edges_of(backend, tree) == kruskal(reduced, np.zeros(n))


def test_piles_of_duplicates_cost_no_visits_for_each_pair(monkeypatch):
    """The traversal stops after a fixed amount of work, so the number of its runs measures that."""
    runs, walk = [], Tree._walk
    monkeypatch.setattr(Tree, "_walk", lambda *arguments: runs.append(1) or walk(*arguments))
    monkeypatch.setattr(tree_module, "SLICE_TERMS", 1 << 20)
    backend, counts = CpuBackend(), []
    for n in (8000, 32000):
        index = backend.search.build_index((np.arange(n) % 4 * 1.0)[:, None], 2)
        neighbors = backend.search.nearest(index, None, 5)
        runs.clear()
        tree = spanning_tree(backend, index, n, neighbors.reduced[:, -1].copy(), neighbors)
        assert tree.reduced.sum() == 3
        counts.append(len(runs))
    assert counts[1] < 8 * counts[0]


def test_an_asymmetric_matrix_still_gives_a_tree(backend):
    D = np.random.default_rng(0).random((60, 60))
    first, second, _ = map(
        backend.to_host, spanning_tree(backend, index_of(backend, D, D, "matrix"), 60)
    )
    assert is_valid_linkage(linkage_matrix(first, second, np.arange(59.0)))


def test_sorted_edges_give_scipys_single_linkage():
    X = hard.points(hard.blobs, 90, 3, np.float64)
    weights, first, second = np.array(kruskal(oracles.reduced_distances(X), np.zeros(90))).T
    np.testing.assert_allclose(linkage_matrix(first, second, weights**0.5), linkage(X, "single"))
