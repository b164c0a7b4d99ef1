"""The primitives over true distances. `merge_rounds` is tested through the linkages."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backend.interface.linkage import NOBODY, Partners, as_dissimilarities
from gpuclust.backend.norms import Form
from tests.tree_oracles import splinter

X = np.random.default_rng(0).normal(size=(531, 3))
D = cdist(X, X)
STARTS = np.array([0, 3, 5, 130, 531], np.int32)
RUNS = [slice(*ends) for ends in itertools.pairwise(STARTS)]


@pytest.fixture(params=[Form.ROOT, Form.GIVEN])
def pairs(request, backend):
    values = backend.asarray(D if request.param == Form.GIVEN else X)
    return as_dissimilarities(backend.xp, values, 2.0, request.param)


def test_lengths(backend, pairs):
    rows, out = np.arange(500, 1, -15, dtype=np.int32), backend.xp.empty((34, 531), np.float64)
    backend.linkage.distance_rows(pairs, backend.asarray(rows), out)
    assert_allclose(backend.to_host(out), D[rows], 1e-15)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("fold", [np.add, np.maximum])
def test_fold_runs(backend, axis, fold):
    values = D[:, :7] if axis == 0 else D[:7]
    folded = backend.linkage.reduce_segments(
        *map(backend.asarray, (values, STARTS)), axis, fold is np.maximum
    )
    assert_allclose(backend.to_host(folded), fold.reduceat(values, STARTS[:-1], axis))


def test_spans_and_splinters(backend, pairs):
    starts, wanted = backend.asarray(STARTS), backend.asarray([True, True, True, False])
    spans = backend.linkage.within_clusters(pairs, starts)
    moved = backend.to_host(backend.linkage.find_splinters(pairs, starts, spans.totals, wanted))
    totals, least, greatest = map(backend.to_host, spans)
    for run in RUNS:
        ranked = np.sort(D[run, run])
        assert_allclose(totals[run], ranked.sum(axis=1))
        assert_allclose([least[run], greatest[run]], ranked[:, [1, -1]].T)
        assert_array_equal(moved[run], splinter(D[run, run]) & (run != RUNS[-1]))


def test_improve_partners_over_two_searches(backend):
    sizes, slots = 1.0 + np.arange(531) % 9, np.arange(531, dtype=np.int32)
    costs = D**2 * 2 / np.add.outer(1 / sizes, 1 / sizes) + np.diag(np.full(531, np.inf))
    found = Partners(backend.xp.full((177, 4), NOBODY, np.int32), backend.xp.full((177, 4), np.inf))
    for part in (slots[200:], slots[:200]):
        index = backend.search.build_index(backend.asarray(X[part]), 2.0)
        backend.linkage.ward_partners(
            index, *map(backend.asarray, (X[::3], slots[::3], part, sizes)), found
        )
    assert_array_equal(backend.to_host(found.slots), costs[::3].argsort()[:, :4])
    assert_allclose(backend.to_host(found.costs), np.sort(costs[::3])[:, :4])
