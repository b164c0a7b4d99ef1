"""The fuzzy graph is the union or intersection of the rows' memberships."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuclust import nearest_neighbors
from gpuclust.algorithms.layout.graph import fuzzy_graph
from gpuclust.backend.reference.layout import memberships


@pytest.mark.parametrize("union", [1.0, 0.3, 0.0])
def test_the_graph_combines_both_directions(backend, union):
    X = np.random.default_rng(0).random((90, 3))
    X[20:35] = X[20]  # most of these copies are missing from their own lists
    distances, rows = nearest_neighbors(X, 8, device="cpu")
    distances[50, 1:] = distances[51, 5:] = np.inf
    directed = np.zeros((90, 90))
    for row in range(90):
        others = np.flatnonzero(rows[row] != row)[:7]
        weights = memberships(distances[row, others][None], 1.0, 3.0)
        directed[row, rows[row, others]] = weights[0]
    both = directed * directed.T
    expected = union * (directed + directed.T - both) + (1 - union) * both
    expected = sparse.csr_matrix(np.where(expected < 1e-30, 0, expected).astype(np.float32))

    found = fuzzy_graph(backend, backend.asarray(rows), backend.asarray(distances), 1.0, union)
    for ours, theirs in zip(found, (expected.indptr, expected.indices, expected.data), strict=True):
        assert_array_equal(backend.to_host(ours), theirs)
