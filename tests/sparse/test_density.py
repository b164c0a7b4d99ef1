"""Neighbourhoods and OPTICS' ordering on sparse rows and graphs, against the reference."""

import math

import numpy as np
import pytest

from tests.backend.index_checks import tight_limits
from tests.sparse.data import graph, hard, rows, unit_rows


def check_neighborhoods(both, index, queries, limit):
    neighborhoods, signed = both.density.neighborhoods(index, limit), np.arange(70) % 4 - 1
    for weights, cap in ((None, 3), (signed, 2**62)):
        roots = neighborhoods.components(neighborhoods.core_points(weights, 3))
        both.density.lowest_within(index, queries, limit, roots)
        both.density.weigh_within(index, queries, limit, weights, cap)


@pytest.mark.parametrize(
    ("prepare", "name"), [(rows, "units"), (rows, "offset"), (rows, "ties"), (unit_rows, "plain")]
)
def test_neighborhoods_at_a_distance_that_occurs(both, prepare, name):
    X = prepare(hard(name))
    index = both.search.build_index(X, 2)
    check_neighborhoods(both, index, X[:20], tight_limits(index.reference.reduced)[0])


@pytest.mark.parametrize("limit", [3.0, math.inf])
def test_neighborhoods_in_a_graph(both, limit):
    check_neighborhoods(both, both.search.matrix_index(graph()), graph()[:20], limit)


@pytest.mark.parametrize(
    ("X", "norm"), [(rows(hard("ties")), 2.0), (unit_rows(hard("plain")), 2.0), (graph(), None)]
)
@pytest.mark.parametrize("limit", [3.0, math.inf])
def test_reachability_order(both, X, norm, limit):
    search = both.reference.search
    index = search.build_index(X, norm) if norm else search.matrix_index(X)
    core = search.nearest(index, None, 3).reduced[:, -1]
    both.density.reachability_order(X, norm, np.where(core <= limit, core, np.inf), limit)
