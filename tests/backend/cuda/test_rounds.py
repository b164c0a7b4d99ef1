"""Loops that are replayed from a graph, against the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from gpuclust import OPTICS, nearest_neighbors
from gpuclust.backend.cuda import seeding
from gpuclust.backend.selection import select_backend
from tests.counts.fits import groups, sparse


def assert_same_order(X, **settings):
    ours, theirs = (OPTICS(**settings, device=device).fit(X) for device in ("cuda", "cpu"))
    for name in ("ordering_", "reachability_", "predecessor_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    ("metric", "max_eps"), [("euclidean", 4.0), ("cosine", np.inf), ("chebyshev", np.inf)]
)
def test_sparse_rows_in_several_blocks(cuda_backend, metric, max_eps):
    X = sparse(291, 40).toarray()
    X[[5, 200]], X[280:] = 0, X[7]
    assert_same_order(csr_array(X), metric=metric, max_eps=max_eps)


def test_a_graph_in_several_blocks(cuda_backend):
    distances, rows = nearest_neighbors(groups(291, 3), 9, device="cpu")
    graph = csr_array((distances.ravel(), rows.ravel(), 9 * np.arange(292)))
    assert_same_order(graph, metric="precomputed")


def test_seeds_are_replayed_across_slices(cuda_backend, monkeypatch):
    X, uniforms = groups(300, 5), np.random.default_rng(0).random((140, 3))
    monkeypatch.setattr(seeding, "_COORDINATES_PER_SLICE", 37 * X.size)
    got = cuda_backend.greedy_seeds(cuda_backend.asarray(X), None, 4, uniforms)
    assert_array_equal(got.get(), select_backend("cpu", 0).greedy_seeds(X, None, 4, uniforms))
