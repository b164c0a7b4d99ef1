"""The steps of Borůvka's method, and connected components, against the reference."""

import numpy as np
import pytest

from gpuclust.backend.interface.spanning_tree import OutgoingEdges
from tests.backend import hard_points as hard

N = 161
TRAVERSALS = [("tree", 3), ("product", 20), ("difference", 3), ("matrix", 3)]


def index_of(both, kind, traversal, width):
    X = hard.points(kind, N, width, np.float32)
    if traversal == "matrix":
        return both.search.matrix_index(both.reference.distances.reduced(X, X, 2))
    return both.search.build_index(X, 2, traversal)


def rows_ascending(plan, *arguments):
    return plan._replace(rows=np.sort(plan.rows)), arguments


def in_any_order(contracted, *arguments):
    """Labels must run from 0, but which component gets which is left open."""
    labels, taken = contracted
    lowest_rows = np.unique(labels, return_index=True)[1][labels]
    return labels.dtype == np.int32, lowest_rows, sorted(zip(*taken, strict=True)), arguments


def cheapest_of_each_label(found, index, labels, rows, core, bounds):
    """With bounds, only each label's first edge is promised, and only if it is within them."""
    cheapest = {}
    for row, end, reduced, weight in zip(rows, *found, strict=True):
        if end >= 0 and weight <= bounds[labels[row]]:
            edge = (weight, reduced, *sorted([row, end]))
            cheapest[labels[row]] = min(edge, cheapest.get(labels[row], edge))
    return sorted(cheapest.items())


@pytest.mark.parametrize(("traversal", "width"), TRAVERSALS)
@pytest.mark.parametrize("kind", [hard.blobs, hard.duplicates, hard.lattice])
def test_every_step_of_every_round(both, kind, traversal, width):
    index = index_of(both, kind, traversal, width)
    neighbors = both.search.nearest(index, None, 3)
    core, labels = np.sort(index.reference.reduced)[:, 4].copy(), np.arange(N, dtype=np.int32)
    edges, floors = OutgoingEdges(labels.copy(), np.zeros(N), np.zeros(N)), core.copy()
    searches = 0
    while (count := int(labels.max()) + 1) > 1:
        both.spanning_tree.renew_edges(neighbors, labels, core, edges)
        plan = both.spanning_tree.plan_round(labels, count, edges, floors, view=rows_ascending)
        if len(plan.rows):
            found = both.spanning_tree.outgoing_edges(
                index, labels, plan.rows, core, plan.bounds, view=cheapest_of_each_label
            )
            both.spanning_tree.record_edges(plan.rows, found, edges, floors)
            searches += 1
        labels, _ = both.spanning_tree.contract(labels, plan.choosing, edges, view=in_any_order)
    assert searches


def test_a_search_that_found_nothing_raises_the_floor_and_keeps_the_edge(both):
    edges = OutgoingEdges(np.int32([2, -1, 0]), np.array([1, np.inf, 1]), np.array([4, np.inf, 4]))
    found, floors = OutgoingEdges(np.int32([2, -1]), *np.array([[0.5, 9], [2, 3]])), np.ones(3)
    both.spanning_tree.record_edges(np.int32([1, 0]), found, edges, floors)
    assert (edges.rows.tolist(), floors.tolist()) == ([2, 2, 0], [3, 2, 1])


@pytest.mark.parametrize(("traversal", "width"), TRAVERSALS)
@pytest.mark.parametrize("kind", [hard.blobs, hard.duplicates])
def test_without_bounds_every_row_finds_its_edge(both, kind, traversal, width):
    index, rng = index_of(both, kind, traversal, width), np.random.default_rng(1)
    labels = rng.integers(3, size=N, dtype=np.int32)
    both.spanning_tree.outgoing_edges(index, labels)
    both.spanning_tree.outgoing_edges(index, labels, np.arange(N - 1, 0, -3, dtype=np.int32))
    assert (both.spanning_tree.outgoing_edges(index, labels * 0).rows == -1).all()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_group_minima_with_an_empty_group(both, dtype):
    rng = np.random.default_rng(0)
    values, labels = rng.integers(0, 2**40, 300).astype(dtype), rng.integers(9, size=300)
    assert both.spanning_tree.group_minima(values, labels.astype(np.int32), 10)[-1] > 2**40


def test_edges_with_cycles_and_loops_join_under_the_lowest_node(both):
    first, second = np.int32([6, 4, 1, 2, 5, 5]), np.int32([4, 1, 6, 2, 3, 3])
    roots = both.spanning_tree.connected_components(8, first, second)
    assert roots.tolist() == [0, 1, 2, 3, 1, 3, 1, 7]


def test_components_of_a_random_graph(both):
    edges = np.random.default_rng(0).integers(700, size=(2, 500), dtype=np.int32)
    both.spanning_tree.connected_components(700, *edges)
