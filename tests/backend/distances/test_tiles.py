"""The matrix of distances in tiles, against the reference and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backend.cpu.distances import tiles
from gpuclust.backend.interface.distances import TOLERANCE
from gpuclust.backend.norms import Form
from tests.backend import hard_points
from tests.backend.distances.checks import Tiles


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "SIDE", 40)
    monkeypatch.setattr(tiles, "_SMALL_SIDE", 40)


def matrix(backend, X, Y, p=2.0, form=Form.ROOT):
    shape = len(X), len(X if Y is None else Y)
    found, visits = np.empty(shape), np.zeros(shape, int)

    def take(rows, columns, tile):
        found[rows, columns] = backend.to_host(tile)
        visits[rows, columns] += 1

    others = None if Y is None else backend.asarray(Y)
    backend.distances.in_tiles(backend.asarray(X), others, p, form, take)
    assert_array_equal(visits, 1)
    return found


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", hard_points.KINDS)
def test_wide_rows_keep_their_small_distances_and_symmetry(backend, kind, dtype):
    X = hard_points.points(kind, 97, 50, dtype)
    found = matrix(backend, X, None)
    assert_allclose(found, cdist(X, X), rtol=TOLERANCE)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize(("columns", "p"), [(3, 2.0), (50, 2.0), (50, 1.0), (3, 2.5)])
@pytest.mark.parametrize("count", [1, 45])
def test_two_sets_of_other_dtypes(backend, columns, p, count):
    X = hard_points.points(hard_points.far_apart_groups, 97, columns, np.float32)
    Y = X[:count].astype(np.float64) * (1 + 1e-12)
    assert_allclose(matrix(backend, X, Y, p), cdist(X, Y, "minkowski", p=p), rtol=TOLERANCE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pairs_at_every_distance_beside_their_length(backend, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    X = np.vstack([X, X + rng.normal(size=X.shape) * np.logspace(-9, 0, 60)[:, None]]).astype(dtype)
    found = matrix(backend, X, None, form=Form.REDUCED)
    assert_allclose(found, cdist(X, X, "sqeuclidean"), rtol=TOLERANCE)


def test_whole_numbers_keep_their_ties(backend):
    X = np.random.default_rng(0).integers(0, 3, (90, 64)) + 1000.0
    assert_array_equal(matrix(backend, X, None, form=Form.REDUCED), cdist(X, X, "sqeuclidean"))


def test_tiles_beside_few_columns_convert_few_wide_rows_at_once():
    X, heights = np.ones((5000, 256), np.float32), []
    tiles.in_tiles(X, X[:2], 2, Form.ROOT, lambda *tile: heights.append(len(tile[2])))
    assert sum(heights) == len(X)
    assert max(heights) == tiles.SIDE


@pytest.mark.parametrize("form", [Form.REDUCED, Form.ROOT, Form.HALF, Form.ARC])
@pytest.mark.parametrize("others", [None, 45])
def test_every_form_equals_the_reference(both, form, others):
    X = hard_points.points(hard_points.blobs, 97, 50, np.float32) / 50
    tiles = Tiles(both, (97, others or 97))
    both.distances.in_tiles(X, others and X[:others], 2.0, form, tiles.take)
    tiles.check()
