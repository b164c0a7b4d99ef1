"""Distances among sparse rows, against the reference."""

import math

import numpy as np
import pytest

from gpuclust.backend.interface.distances import TOLERANCE
from gpuclust.backend.norms import Form
from tests.backend.distances.checks import Tiles, check_bands
from tests.backend.index_checks import tight_limits
from tests.sparse.data import hard, rows, unit_rows


@pytest.mark.parametrize(
    ("name", "p"),
    [("units", 2), ("offset", 2), ("overflow", 2), ("ties", 2), ("offset", 3), ("ties", math.inf)],
)
def test_distances_have_the_bits_of_dense_rows(both, name, p):
    both.distances.reduced(rows(hard(name)[:20]), rows(hard(name)), p)


@pytest.mark.parametrize("prepare", [rows, unit_rows])
def test_a_pair_at_the_limit_is_within_it(both, prepare):
    X = prepare(hard("plain"))
    for limit in (*tight_limits(both.distances.reduced(X[:20], X, 2)), 2.0):
        both.distances.within(X[:20], X, 2, limit)


@pytest.mark.parametrize("name", ["units", "offset", "ties"])
def test_distances_to_dense_centres(both, name):
    X = hard(name)
    centers = np.vstack([X[[0, 1, 2, 9, 20]], X[:30].mean(axis=0)])
    both.distances.reduced(centers, rows(X), 2, rtol=TOLERANCE)
    both.distances.reduced(rows(X), centers, 2, rtol=TOLERANCE)


@pytest.mark.parametrize(("prepare", "form"), [(rows, Form.ROOT), (unit_rows, Form.HALF)])
def test_tiles_and_bands(both, prepare, form):
    X = prepare(hard("plain"))
    for others, count in ((None, 70), (X[:9], 9)):
        tiles = Tiles(both, (70, count))
        both.distances.in_tiles(X, others, 2.0, form, tiles.take)
        tiles.check()
    order = np.random.default_rng(0).permutation(70)
    for last in (50, 70):
        check_bands(both.distances.by_segment(X, order, 2.0, form), [1, 9, 40, last])
