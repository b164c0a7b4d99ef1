"""The contract of the primitives that need no index, on every back end."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backend.norms import Magnitudes
from tests import oracles
from tests.backend.hard_points import KINDS, blobs, points


def test_asarray_makes_any_layout_contiguous(backend):
    strided = np.asfortranarray(np.arange(24).reshape(4, 6))[::-1, ::2]
    array = backend.asarray(strided, np.float32)
    assert array.flags.c_contiguous
    assert_array_equal(backend.to_host(array), strided.astype(np.float32), strict=True)


def test_asarray_does_not_copy_what_is_ready(backend):
    array = backend.asarray(np.ones((3, 2)))
    backend.asarray(array, np.float64).fill(5)
    assert_array_equal(backend.to_host(array), 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [[0], [299], [257, 128, 129]])
def test_first_row_outside(backend, dtype, bad, rows):
    X = np.full((300, 5), np.finfo(dtype).max)
    assert backend.arrays.first_row_outside(backend.asarray(X)) is None
    X[rows, -1] = bad
    assert backend.arrays.first_row_outside(backend.asarray(X)) == min(rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 33])
def test_unit_rows_follow_the_stated_order(backend, dtype, columns):
    X = points(blobs, 129, columns, dtype)
    scaled = X.astype(np.float64) / np.abs(X).max(axis=1, keepdims=True)
    want = scaled / np.sqrt(oracles.reduced_distances(scaled, np.zeros((1, columns))))
    assert_array_equal(
        backend.to_host(backend.arrays.unit_rows(backend.asarray(X))), want, strict=True
    )


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float64", 1e200), ("float64", 1e-200), ("float64", 5e-324), ("float32", 2.0**-149)],
)
def test_unit_rows_of_extreme_size(backend, dtype, scale):
    X = (np.array([[3, 0, -4], [0, 0, 0]]) * scale).astype(dtype)
    got = backend.to_host(backend.arrays.unit_rows(backend.asarray(X)))
    assert_allclose(got, [[0.6, 0, -0.8], [np.nan] * 3], rtol=1e-15)


def distances(backend, X, Y, p):
    return backend.to_host(backend.distances.reduced(backend.asarray(X), backend.asarray(Y), p))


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
def test_distances_are_exact(backend, p, x_dtype, y_dtype, kind):
    X, Y = points(kind, 65, 17, x_dtype), points(kind, 33, 17, y_dtype)
    assert_array_equal(distances(backend, X, Y, p), oracles.reduced_distances(X, Y, p), strict=True)


@pytest.mark.parametrize("shape", [(1, 1, 1), (129, 31, 2), (32, 1025, 3), (3, 128, 300)])
def test_distances_beside_tile_boundaries(backend, shape):
    m, n, columns = shape
    X, Y = points(blobs, m, columns, "float32"), points(blobs, n, columns, "float32", seed=1)
    assert_array_equal(distances(backend, X, Y, 2), oracles.reduced_distances(X, Y), strict=True)


def test_distances_under_a_fractional_power(backend):
    X = points(blobs, 40, 5, "float64")
    assert_allclose(distances(backend, X, X, 1.5), oracles.reduced_distances(X, X, 1.5), rtol=1e-14)


@pytest.mark.parametrize("share", [0, 0.4, 1])
@pytest.mark.parametrize(("n", "width"), [(1, 1), (64, 3), (301, 70)])
def test_select_rows(backend, n, width, share):
    rng = np.random.default_rng(0)
    X, mask = rng.random((n, width), np.float32), rng.random(n) < share
    rows, copies = map(
        backend.to_host, backend.arrays.select_rows(*map(backend.asarray, (X, mask)))
    )
    np.testing.assert_array_equal(rows, np.flatnonzero(mask), strict=True)
    np.testing.assert_array_equal(copies, X[mask], strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0.24, -4.5, np.nan])
def test_first_row_outside_bounds(backend, dtype, value):
    X, bounds = np.tile(np.array([0, -0.25, 4], dtype), (700, 1)), Magnitudes(0.25, 4.0)
    assert backend.arrays.first_row_outside(backend.asarray(X), bounds) is None
    X[[333, 600], 1] = value
    assert backend.arrays.first_row_outside(backend.asarray(X), bounds) == 333
