"""The steps of the Leiden method against their definitions."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpuclust.algorithms.community.graph import whole_weights
from gpuclust.backend.cpu import community as cpu_community
from tests.backend.both import with_reference


def tangle(n, tied, seed=0):
    """Local edges, two hubs on either side of a short row's length, loops and isolated vertices."""
    rng = np.random.default_rng(seed)
    first = rng.integers(n - 5, size=3 * n)
    second = (first + rng.integers(9, size=3 * n)) % (n - 5)
    first = np.concatenate([first, np.full(50, 3), np.full(100, 40)])
    second = np.concatenate([second, np.arange(50), np.arange(100)])
    edges = coo_array((rng.random(len(first)) + 0.01, (first, second)), (n, n)).tocsr()
    matrix = edges + edges.T
    return matrix.sign() if tied else matrix


def start(n, tied, resolution):
    matrix = tangle(n, tied)
    graph = whole_weights(np, matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    return graph, resolution / int(graph.degrees.sum())


def sorted_rows(graph, *arguments):
    sources = np.repeat(np.arange(len(graph.degrees)), np.diff(graph.offsets))
    order = np.lexsort([graph.targets, sources])
    return graph._replace(targets=graph.targets[order], weights=graph.weights[order]), arguments


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("n_labels", "resolution"), [(131, 1.0), (131, 0.0), (2, 6.0)])
def test_moves(both, tied, n_labels, resolution):
    graph, penalty = start(131, tied, resolution)
    labels = np.arange(131, dtype=np.int32) % n_labels
    moved = both.community.move_vertices(graph, labels, penalty, 2**31 - 2, 3)
    assert (moved != labels).any()
    assert (moved >= 131).any() or n_labels == 131


@pytest.mark.parametrize("tied", [False, True])
def test_refined_parts_are_connected_and_inside_communities(both, tied):
    graph, penalty = start(257, tied, 1.0)
    labels = np.arange(257, dtype=np.int32) // 90
    parts = both.community.refine(graph, labels, penalty, 5)
    assert (labels[parts] == labels).all()
    assert (parts[parts] == parts).all()
    inside = tangle(257, tied).toarray() * (parts[:, None] == parts)
    assert connected_components(inside)[0] == len(set(parts)) < 128


@pytest.mark.parametrize("count", [1, 7, 131])
def test_aggregate(both, count):
    graph, _ = start(131, False, 1.0)
    groups = np.random.default_rng(1).permutation(131).astype(np.int32) % count
    merged = both.community.aggregate(graph, groups, count, view=sorted_rows)
    assert merged.degrees.sum() == graph.degrees.sum()


def test_threads_that_share_a_sub_round_give_the_same_labels(monkeypatch):
    from gpuclust.backend.cpu.backend import CpuBackend

    monkeypatch.setattr(cpu_community, "_MOST_ENTRIES", 32)
    both, (graph, penalty) = with_reference(CpuBackend()), start(300, True, 1.0)
    labels = both.community.move_vertices(graph, np.arange(300, dtype=np.int32), penalty, 0, 4)
    parts = both.community.refine(graph, labels, penalty, 1)
    groups = np.unique(parts, return_inverse=True)[1].astype(np.int32)
    both.community.aggregate(graph, groups, int(groups.max()) + 1, view=sorted_rows)
