"""Reduced distances have the bits of the reference's."""

import math

import numpy as np
import pytest

from tests.backend.hard_points import KINDS, blobs, lattice, points


@pytest.mark.parametrize(
    ("p", "x_dtype", "y_dtype"),
    [
        (2, "float32", "float32"),
        (1, "float32", "float64"),
        (math.inf, "float64", "float32"),
        (3, "float64", "float64"),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_points(both, p, x_dtype, y_dtype, kind):
    both.distances.reduced(points(kind, 65, 17, x_dtype), points(kind, 33, 17, y_dtype), p)


@pytest.mark.parametrize("shape", [(1, 1, 1), (129, 31, 2), (32, 1025, 3), (3, 128, 300)])
def test_sizes_beside_tile_boundaries(both, shape):
    m, n, columns = shape
    X, Y = points(blobs, m, columns, "float32"), points(blobs, n, columns, "float32", seed=1)
    both.distances.reduced(X, Y, 2)


def test_a_fractional_power(both):
    X = points(blobs, 40, 5, "float64")
    both.distances.reduced(X, X, 1.5, rtol=1e-14)


def test_a_pair_at_the_limit_is_within_it(both):
    X = points(lattice, 65, 3, "float32")
    at, below = (both.distances.within(X[:9], X, 2, limit) for limit in (2.0, np.nextafter(2, 0)))
    assert at.sum() > below.sum() > 0
