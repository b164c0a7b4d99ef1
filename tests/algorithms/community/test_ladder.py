"""The Leiden method and its ladder of resolutions against the definition of modularity."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpuclust.algorithms.community.graph import whole_weights
from gpuclust.algorithms.community.leiden import leiden
from gpuclust.backend.reference.backend import ReferenceBackend


def planted(seed=0):
    """Three groups of four dense blocks of ten vertices, with loops, and two isolated vertices."""
    rng, blocks = np.random.default_rng(seed), np.arange(122) // 10
    chance = np.where(blocks[:, None] // 4 == blocks // 4, 0.12, 0.004)
    chance[blocks[:, None] == blocks] = 0.9
    A = np.triu((rng.random(chance.shape) < chance) * (1 + rng.random(chance.shape)))
    A[:, 120:] = 0
    return A + A.T


def run(backend, A, resolutions, **options):
    matrix = csr_array(A)
    parts = matrix.indptr.astype(np.int64), matrix.indices, matrix.data
    graph = whole_weights(backend.xp, *map(backend.asarray, parts))
    levels = leiden(backend, graph, resolutions, np.random.RandomState(0), **options)
    return [level._replace(labels=backend.to_host(level.labels)) for level in levels]


def test_a_ladder_finds_both_planted_levels_as_the_reference_does(backend):
    A, resolutions = planted(), [0.3, 2.0, 0.0]
    levels = run(backend, A, resolutions)
    assert levels[1].labels.tolist() == [*np.arange(120) // 10, 12, 13]
    assert levels[0].labels.tolist() == [*np.arange(120) // 40, 3, 4]
    assert [level.n_communities for level in levels] == [5, 14, 3]
    degrees, wanted = A.sum(axis=1), run(ReferenceBackend(), A, resolutions)
    for level, expected, resolution in zip(levels, wanted, resolutions, strict=True):
        gains = A - resolution * np.outer(degrees, degrees) / A.sum()
        inside = level.labels[:, None] == level.labels
        assert level.modularity == pytest.approx(gains[inside].sum() / A.sum(), abs=1e-12)
        assert level.modularity == expected.modularity


@pytest.mark.parametrize("seed", range(5))
def test_communities_of_a_random_graph_are_connected_and_nested(seed):
    A = np.triu(np.random.default_rng(seed).random((150, 150)) < 0.02).astype(float)
    levels = run(ReferenceBackend(), A + A.T, [4.0, 1.0, 0.5])
    for level, coarser in zip(levels, [*levels[1:], levels[-1]], strict=True):
        inside = (A + A.T) * (level.labels[:, None] == level.labels)
        assert connected_components(inside)[0] == level.n_communities
        assert len(set(zip(level.labels, coarser.labels, strict=True))) == level.n_communities


def test_a_graph_without_edges_has_a_community_for_each_vertex(backend):
    (level,) = run(backend, np.zeros((3, 3)), [1.0])
    assert (level.labels.tolist(), level.modularity) == ([0, 1, 2], 0.0)
