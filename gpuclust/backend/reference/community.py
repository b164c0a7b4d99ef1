"""The steps of the Leiden method, one vertex at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gpuclust.backend.interface.community import Graph, sub_round


def move_vertices(
    graph: Graph, labels: np.ndarray, penalty: float, seed: int, sweeps: int
) -> np.ndarray:
    n, labels = len(labels), labels.copy()
    disturbed = np.ones(n, np.bool_)
    for sweep in range(sweeps):
        for vertices in _sub_rounds(np.flatnonzero(disturbed), seed + sweep):
            disturbed[vertices] = False
            totals, chosen = _totals(graph, labels, 2 * n), labels.copy()
            for v in vertices:
                links = Counter({n + v: 0})
                for u, weight in _edges(graph, v):
                    links[labels[u]] += weight
                chosen[v] = _best(links, labels[v], graph.degrees[v], totals, penalty)
                if chosen[v] != labels[v]:
                    outside = [u for u, _ in _edges(graph, v) if labels[u] != chosen[v]]
                    disturbed[[v, *outside]] = True
            labels = chosen
    return labels


def refine(graph: Graph, labels: np.ndarray, penalty: float, seed: int) -> np.ndarray:
    n = len(labels)
    parts = np.arange(n, dtype=np.int32)
    for vertices in _sub_rounds(np.arange(n), seed):
        totals, sizes, chosen = _totals(graph, parts, n), np.bincount(parts), parts.copy()
        for v in vertices[sizes[vertices] == 1]:
            links: Counter[int] = Counter()
            for u, weight in _edges(graph, v):
                if labels[u] == labels[v]:
                    links[parts[u]] += weight
            chosen[v] = _best(links, v, graph.degrees[v], totals, penalty)
        for v, founder in zip(vertices, chosen[vertices], strict=True):
            if chosen[founder] == founder or (chosen[founder] == v and founder < v):
                parts[v] = founder
    return parts


def aggregate(graph: Graph, groups: np.ndarray, count: int) -> Graph:
    between: Counter[tuple[int, int]] = Counter()
    for v, group in enumerate(groups):
        for u, weight in _edges(graph, v):
            if groups[u] != group:
                between[group, groups[u]] += weight
    entries = [(*ends, weight) for ends, weight in sorted(between.items())]
    sources, targets, weights = np.array(entries, np.int64).reshape(-1, 3).T.copy()
    offsets = sources.searchsorted(np.arange(count + 1))
    return Graph(offsets, targets.astype(np.int32), weights, _totals(graph, groups, count))


def _sub_rounds(vertices: np.ndarray, seed: int) -> list[np.ndarray]:
    turns = sub_round(vertices, seed)
    return [vertices[turns == turn] for turn in np.unique(turns)]


def _edges(graph: Graph, v: int) -> Iterator[tuple[int, int]]:
    row = slice(graph.offsets[v], graph.offsets[v + 1])
    return zip(graph.targets[row].tolist(), graph.weights[row].tolist(), strict=True)


def _totals(graph: Graph, labels: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, labels, graph.degrees)
    return totals


def _best(links: Counter[int], own: int, degree: int, totals: np.ndarray, penalty: float) -> int:
    def gain(label: int) -> float:
        others = totals[label] - (degree if label == own else 0)
        return float(links[label]) - penalty * (float(degree) * float(others))

    return max([own, *sorted(links)], key=gain)
