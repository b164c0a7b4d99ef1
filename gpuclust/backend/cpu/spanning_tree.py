"""The steps of Borůvka's method: the search for each row's outgoing edge, and the contraction."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.arrays import rows_per_slice
from gpuclust.backend.cpu.search.traversal import ABSENT, DONE, Node, Screening, Traversal, by_row
from gpuclust.backend.cpu.search.tree import Tree
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.interface.spanning_tree import OutgoingEdges, RoundPlan, TreeEdges
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import run_slices
from gpuclust.jit.union_find import join

STAGE = "nearest in other clusters"


class Outgoing(NamedTuple):
    """Keeps each query's first edge by (weight, reduced, row). Arrays go by position."""

    radii: np.ndarray
    sure: float
    order: np.ndarray
    labels: np.ndarray
    core: np.ndarray
    bounds: np.ndarray
    """For each label, the weight of some edge; empty if every query wants its own answer."""
    node_labels: np.ndarray
    """The label of all of a node's points, or -1."""
    node_rows: np.ndarray
    node_core: np.ndarray
    edges: OutgoingEdges

    def visit(self, i: int, j: int, reduced: float) -> None:
        label = self.labels[i]
        weight = max(reduced, self.core[i], self.core[j])
        if self.labels[j] != label and _improves(self, i, weight, reduced, self.order[j]):
            _set_edge(self.edges, i, weight, reduced, self.order[j])
            self.radii[i] = weight
            # Whichever thread's value survives a race is the weight of an edge of this label.
            if len(self.bounds) and weight < self.bounds[label]:
                self.bounds[label] = weight

    def settles_node(self, i: int, node: Node) -> bool:
        if self.node_labels[node.number] == self.labels[i]:
            return True
        if len(self.bounds):
            self.radii[i] = min(self.radii[i], self.bounds[self.labels[i]])
        weight = max(node.nearest, self.core[i], self.node_core[node.number])
        # Comparing rows as well keeps the search out of a group of duplicates.
        return not _improves(self, i, weight, node.nearest, self.node_rows[node.number])

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        label = self.labels[queries[0]]
        return bool((self.labels[points] == label).all() and (self.labels[queries] == label).all())


def outgoing_edges(
    index: Traversal,
    labels: np.ndarray,
    rows: np.ndarray | None = None,
    core: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
) -> OutgoingEdges:
    """See `SpanningTreePrimitives.outgoing_edges`."""
    order, n = index.order, len(labels)
    labels, core = labels.take(order), np.zeros(n) if core is None else core.take(order)
    positions = by_row(index, np.arange(n, dtype=np.int32))
    queries = positions if rows is None else positions[rows]
    radii = np.full(n, DONE)
    radii[queries] = np.inf
    lowest, highest = index.node_minima(labels), -index.node_minima(-labels)
    # Tiles meet every pair whatever the radius, so there an answer is cheap, and a better floor.
    shared = bounds.copy() if bounds is not None and isinstance(index, Tree) else np.empty(0)
    reducer = Outgoing(
        radii=radii,
        sure=-np.inf,
        order=order,
        labels=labels,
        core=core,
        bounds=shared,
        node_labels=np.where(lowest == highest, lowest, -1),
        node_rows=index.node_minima(order),
        node_core=index.node_minima(core),
        edges=OutgoingEdges(np.full(n, ABSENT, np.int32), np.full(n, np.inf), np.full(n, np.inf)),
    )
    if isinstance(index, Screening):
        index.search_apart(STAGE, reducer, labels)
    else:
        index.search(STAGE, reducer)
    found, reduced, weights = (column[queries] for column in reducer.edges)
    answered = (found != ABSENT) & (weights <= radii[queries])
    return OutgoingEdges(np.where(answered, found, -1), reduced, radii[queries])


def renew_edges(
    neighbors: Neighbors, labels: np.ndarray, core: np.ndarray, edges: OutgoingEdges
) -> None:
    """See `SpanningTreePrimitives.renew_edges`."""
    renew = partial(_renew, neighbors, labels, core, edges)
    run_slices(None, len(labels), rows_per_slice(neighbors.rows), renew)


@compiled
def _renew(
    neighbors: Neighbors,
    labels: np.ndarray,
    core: np.ndarray,
    edges: OutgoingEdges,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        if edges.rows[i] < 0 or labels[edges.rows[i]] != labels[i]:
            continue
        _set_edge(edges, i, np.inf, np.inf, -1)
        for slot in range(neighbors.rows.shape[1]):
            j, reduced = neighbors.rows[i, slot], neighbors.reduced[i, slot]
            if labels[j] != labels[i]:
                weight = max(reduced, core[i], core[j])
                if weight < edges.weights[i] or edges.rows[i] < 0:
                    _set_edge(edges, i, weight, reduced, j)


@inlined
def _improves(self: Outgoing, i: int, weight: float, reduced: float, row: int) -> bool:
    known = self.edges.weights[i], self.edges.reduced[i], self.edges.rows[i]
    return weight <= self.radii[i] and (weight, reduced, row) < known


@inlined
def _set_edge(edges: OutgoingEdges, i: int, weight: float, reduced: float, row: int) -> None:
    edges.weights[i], edges.reduced[i], edges.rows[i] = weight, reduced, row


def plan_round(
    labels: np.ndarray, count: int, edges: OutgoingEdges, floors: np.ndarray
) -> RoundPlan:
    """See `SpanningTreePrimitives.plan_round`."""
    bounds = np.minimum(
        group_minima(edges.weights, labels, count),
        group_minima(edges.weights, labels.take(edges.rows), count),
    )
    unproven = (edges.weights > floors) | (edges.rows < 0)
    rows = np.flatnonzero(unproven & (floors <= bounds.take(labels)))
    searches = np.bincount(labels[rows], minlength=count)
    choosing = searches <= np.sort(searches)[(count - 1) // 2]
    return RoundPlan(choosing, rows[choosing[labels[rows]]].astype(np.int32), bounds)


def record_edges(
    rows: np.ndarray, found: OutgoingEdges, edges: OutgoingEdges, floors: np.ndarray
) -> None:
    """See `SpanningTreePrimitives.record_edges`."""
    floors[rows] = np.maximum(floors[rows], found.weights)
    answered = np.flatnonzero(found.rows >= 0)
    for known, news in zip(edges, found, strict=True):
        known[rows[answered]] = news[answered]


def contract(
    labels: np.ndarray, choosing: np.ndarray, edges: OutgoingEdges
) -> tuple[np.ndarray, TreeEdges]:
    """See `SpanningTreePrimitives.contract`."""
    count, rows = len(choosing), _cheapest_rows(labels, choosing, edges)
    roots, joined = join(count, labels[rows], labels[edges.rows[rows]])
    rows = rows[joined]
    ends = rows.astype(np.int32), edges.rows[rows]
    numbers = np.cumsum(roots == np.arange(count, dtype=np.int32), dtype=np.int32) - 1
    taken = TreeEdges(np.minimum(*ends), np.maximum(*ends), edges.weights[rows])
    return numbers[roots][labels], taken


def _cheapest_rows(labels: np.ndarray, choosing: np.ndarray, edges: OutgoingEdges) -> np.ndarray:
    """Return the row that holds the first edge of each choosing label."""
    count = len(choosing)
    least = np.where(choosing, group_minima(edges.weights, labels, count), -1.0)
    rows = np.flatnonzero((edges.weights == least.take(labels)) & (edges.rows >= 0))

    def keep_lowest(keys: np.ndarray) -> np.ndarray:
        groups = labels[rows]
        return rows[keys == group_minima(keys, groups, count)[groups]]

    rows = keep_lowest(edges.reduced[rows])
    others = edges.rows[rows]
    return keep_lowest(np.minimum(rows, others) * len(labels) + np.maximum(rows, others))


def group_minima(values: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
    """See `SpanningTreePrimitives.group_minima`."""
    top = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
    minima = np.full(n_groups, top, values.dtype)
    np.minimum.at(minima, labels, values)
    return minima


def connected_components(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """See `SpanningTreePrimitives.connected_components`."""
    return join(n, first, second)[0]
