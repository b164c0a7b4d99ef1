"""The steps of Borůvka's method between its searches."""

import numpy as np

from gpuclust.backend.interface.spanning_tree import OutgoingEdges, RoundPlan, TreeEdges
from gpuclust.jit.union_find import join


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
