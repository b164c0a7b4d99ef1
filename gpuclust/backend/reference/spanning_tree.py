"""The steps of Borůvka's method, and connected components."""

import numpy as np

from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.interface.spanning_tree import OutgoingEdges, RoundPlan, TreeEdges
from gpuclust.backend.reference.search import FullMatrix


def outgoing_edges(
    index: FullMatrix,
    labels: np.ndarray,
    rows: np.ndarray | None = None,
    core: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
) -> OutgoingEdges:
    """Every row gets its edge, which `bounds` would only excuse."""
    matrix, everyone = index.reduced, np.arange(len(labels))
    rows, core = everyone if rows is None else rows, np.zeros(len(labels)) if core is None else core
    weights, reduced, ends = np.array(
        [_first_edge(row, everyone, matrix[row], labels, core) for row in rows.tolist()]
    ).T
    return OutgoingEdges(ends.astype(np.int32), reduced.copy(), weights.copy())


def _first_edge(
    row: int, ends: np.ndarray, reduced: np.ndarray, labels: np.ndarray, core: np.ndarray
) -> tuple[float, float, int]:
    """Return the least (weight, reduced distance, far end) that leaves the row's component."""
    leaves = (labels[ends] != labels[row]) & ~np.isnan(reduced)
    ends, reduced = ends[leaves], reduced[leaves]
    weights = np.maximum(reduced, np.maximum(core[ends], core[row]))
    edges = zip(weights.tolist(), reduced.tolist(), ends.tolist(), strict=True)
    return min(edges, default=(np.inf, np.inf, -1))


def renew_edges(
    neighbors: Neighbors, labels: np.ndarray, core: np.ndarray, edges: OutgoingEdges
) -> None:
    for row in np.flatnonzero((edges.rows >= 0) & (labels[edges.rows] == labels)).tolist():
        edge = _first_edge(row, neighbors.rows[row], neighbors.reduced[row], labels, core)
        edges.weights[row], edges.reduced[row], edges.rows[row] = edge


def plan_round(
    labels: np.ndarray, count: int, edges: OutgoingEdges, floors: np.ndarray
) -> RoundPlan:
    both_ends = np.concatenate([labels, labels[edges.rows]])
    bounds = group_minima(np.tile(edges.weights, 2), both_ends, count)
    needs_search = ((edges.rows < 0) | (edges.weights > floors)) & (floors <= bounds[labels])
    searches = np.bincount(labels[needs_search], minlength=count)
    choosing = searches <= sorted(searches)[(count - 1) // 2]
    rows = np.flatnonzero(needs_search & choosing[labels])
    return RoundPlan(choosing, rows.astype(np.int32), bounds)


def record_edges(
    rows: np.ndarray, found: OutgoingEdges, edges: OutgoingEdges, floors: np.ndarray
) -> None:
    for row, end, reduced, weight in zip(rows, *found, strict=True):
        floors[row] = max(floors[row], weight)
        if end >= 0:
            edges.rows[row], edges.reduced[row], edges.weights[row] = end, reduced, weight


def contract(
    labels: np.ndarray, choosing: np.ndarray, edges: OutgoingEdges
) -> tuple[np.ndarray, TreeEdges]:
    chosen: dict[int, tuple] = {}
    for row in np.flatnonzero(choosing[labels] & (edges.rows >= 0)):
        edge = (edges.weights[row], edges.reduced[row], *sorted([row, edges.rows[row]]))
        chosen[labels[row]] = min(edge, chosen.get(labels[row], edge))
    roots, taken = labels.copy(), []
    for weight, _, low, high in sorted(chosen.values()):
        keeper, other = sorted([roots[low], roots[high]])
        if keeper != other:
            roots[roots == other] = keeper
            taken.append((low, high, weight))
    first, second, weights = np.reshape(taken, (-1, 3)).T
    tree = TreeEdges(first.astype(np.int32), second.astype(np.int32), weights.copy())
    return np.unique(roots, return_inverse=True)[1].astype(np.int32), tree


def group_minima(values: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
    top = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
    minima = [values[labels == group].min(initial=top) for group in range(n_groups)]
    return np.array(minima, values.dtype)


def connected_components(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Both ends of every edge take the lower of their labels, until no edge has two."""
    labels = np.arange(n, dtype=np.int32)
    while (labels[first] != labels[second]).any():
        np.minimum.at(labels, first, labels[second])
        np.minimum.at(labels, second, labels[first])
    return labels
