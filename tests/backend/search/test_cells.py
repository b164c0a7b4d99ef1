"""Nearest neighbours within cells and through links, against the reference."""

import numpy as np
import pytest

from gpuclust.backend.reference import search as reference
from tests.backend import hard_points
from tests.backend.hard_points import blobs, points


def random_probes(n, n_cells, count):
    """Cells of very unequal size, of which the third has no members."""
    keys = np.random.default_rng(0).random((n, n_cells)) * np.arange(1, n_cells + 1)
    keys[:, 2] = np.maximum(keys[:, 2], keys[:, :2].min(axis=1) + 0.01)
    return keys.argsort(axis=1)[:, :count].astype(np.int32)


@pytest.mark.parametrize("kind", hard_points.KINDS)
def test_hard_points(both, kind):
    both.search.nearest_in_cells(points(kind, 301, 37, "float32"), random_probes(301, 4, 2), 9)


@pytest.mark.parametrize(("n", "columns"), [(5, 3), (150, 3), (150, 100), (300, 100)])
@pytest.mark.parametrize("count", [1, 3])
def test_lists_that_run_out_or_meet_a_pair_twice(both, n, columns, count):
    X = points(blobs, n, columns, "float64")
    found = both.search.nearest_in_cells(X, random_probes(n, 7, count), min(n, 20))
    assert count > 1 or (found.rows[:, -1] == -1).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", hard_points.KINDS)
def test_lists_improved_through_links(both, kind, dtype):
    X, rng = points(kind, 67, 37, dtype), np.random.default_rng(0)
    known = reference.nearest_in_cells(X, np.arange(67, dtype=np.int32)[:, None] % 7, 5)
    links, order = rng.integers(67, size=(67, 6), dtype=np.int32), rng.permutation(67)
    both.search.nearest_linked(X, known, links, order.astype(np.int32))
