"""Nearest neighbours and pairs among sparse rows and in graphs, against the reference."""

import numpy as np
import pytest

from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.search import neighbors as cpu_nearest
from tests.backend.both import with_reference
from tests.backend.index_checks import ascending_pairs
from tests.sparse.data import documents, graph, hard, rows, unit_rows


@pytest.mark.parametrize(
    ("name", "p"),
    [("units", 2), ("offset", 2), ("overflow", 2), ("ties", 2), ("units", 1), ("tiny", 2)],
)
def test_nearest(both, name, p):
    both.search.nearest(both.search.build_index(rows(hard(name)), p), None, 30)


def test_nearest_by_cosine(both):
    X = unit_rows(hard("plain"))
    for queries in (None, X[:9]):
        both.search.nearest(both.search.build_index(X, 2), queries, 30)


def test_points_beyond_one_run(both):
    X = rows(documents(n=4200, width=24).toarray())
    both.distances.reduced(X[4197:], X, 2)
    both.search.nearest(both.search.build_index(X, 2), X[4197:], 9)


@pytest.mark.parametrize("name", ["units", "offset", "overflow", "ties"])
def test_nearest_from_shortlists(name, monkeypatch):
    monkeypatch.setattr(cpu_nearest, "SHORTLIST_COLUMNS", 1)
    X, both = hard(name), with_reference(CpuBackend().with_sparse_rows())
    for queries in (None, rows(X[:9] * 1.5)):
        both.search.nearest(both.search.build_index(rows(X), 2), queries, 6)


def test_lists_run_out_in_a_graph(both):
    for queries in (None, graph()[:9]):
        found = both.search.nearest(both.search.matrix_index(graph()), queries, 5)
        assert np.isinf(found.reduced).any()


@pytest.mark.parametrize("name", ["cosine", "offset", "ties"])
def test_pairs_at_a_distance_that_occurs(both, name):
    X = unit_rows(hard("plain")) if name == "cosine" else rows(hard(name))
    index = both.search.build_index(X, 2)
    at = float(both.search.nearest(index, None, 5).reduced[0, -1])
    for queries in (None, X[:9]):
        for limit in (at, float(np.nextafter(at, 0))):
            found = both.search.pairs_within(index, queries, limit, 2500, view=ascending_pairs)
            assert len(found.first)


def test_pairs_in_a_graph(both):
    index = both.search.matrix_index(graph())
    for queries in (None, graph()[:9]):
        count = len(both.search.pairs_within(index, queries, 4.0, 999, view=ascending_pairs).first)
        assert both.search.pairs_within(index, queries, 4.0, count - 1) is None
