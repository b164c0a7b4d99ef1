"""The primitives of UMAP agree with the reference to the bit, and the reference with the paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpuclust.backend.interface.layout import EDGES_PER_EPOCH, Forces, Graph
from gpuclust.backend.reference import layout
from tests.backend.both import OnHost, with_reference


def hard_distances():
    """Ascending rows: plain, tiny, huge, tied, led by zeros, ending in infinity, and lopsided."""
    distances = np.sort(np.random.default_rng(0).random((300, 14)), axis=1)
    distances[0] *= 1e-200
    distances[1] *= 1e200
    distances[2], distances[3], distances[4] = 0.0, 3.0, np.inf
    distances[5:40] = distances[5:40].round(1)
    distances[40:50, :6], distances[45:60, 9:] = 0.0, np.inf
    distances[60] = 10.0 ** np.arange(14)
    return distances


@pytest.mark.parametrize("connectivity", [0.0, 1.0, 2.5, 14.0])
def test_memberships(both, connectivity):
    both.layout.memberships(hard_distances(), connectivity, 3.9)


def test_memberships_fall_exponentially_from_the_nearest_row_and_have_the_given_sum():
    distances = hard_distances()[61:]
    found, gaps = layout.memberships(distances, 1.0, 3.9), distances - distances[:, :1]
    assert_allclose(found.sum(axis=1), 3.9, rtol=1e-5)
    assert_allclose(found, found[:, 3:4] ** (gaps / gaps[:, 3:4]), atol=1e-5)


def test_edges_are_drawn_in_proportion_to_their_weights(both):
    weights = sparse.random(270, 270, 0.03, random_state=0, dtype=np.float32).toarray()
    weights[0], weights[1] = 0, 0.5  # a row without edges, and a hub
    csr = sparse.csr_matrix(weights)
    edges = both.layout.draw_edges(Graph(csr.indptr.astype(np.int64), csr.indices, csr.data), 64, 7)
    assert_array_equal(edges[:, 0], 0)
    for row in np.flatnonzero(weights.any(axis=1)):
        expected = 64 * weights[row] / weights[row].sum()
        assert abs(np.bincount(edges[:, row], minlength=270) - expected).max() < 1


@pytest.mark.parametrize("b", [0.79, 0.9, 1.0, 1.93])
def test_rough_powers_are_close(b):
    x = np.geomspace(1e-3, 1e6, 10_000, dtype=np.float32)
    assert_allclose(layout.rough_power(x, b), x**b, rtol=0.015)


def descend(both, width, n, b=0.9):
    rng = np.random.default_rng(n)
    places = rng.normal(size=(width, n)).astype(np.float32)
    places[:, -1] = places[:, 0]
    edges = rng.integers(n, size=(3 * EDGES_PER_EPOCH, n), dtype=np.int32)
    rates = OnHost(np.linspace(0.1, 0.01, 5))
    return both.layout.descend(places, edges, Forces(b, 0.7, 0.3, 11, 0.6), rates, 2**32 - 5)


@pytest.mark.parametrize(
    ("width", "n"), [(2, 1), (1, 3), (2, 16), (3, 17), (5, 257), (19, 47), (2, 3001)]
)
def test_descent(both, width, n):
    assert np.isfinite(descend(both, width, n)).all()


def test_descent_under_a_steep_curve_stays_finite(both):
    assert np.isfinite(descend(both, 2, 40, b=50.0)).all()


def test_descent_under_every_schedule(cuda_backend):
    assert np.isfinite(descend(with_reference(cuda_backend), 2, 700)).all()
