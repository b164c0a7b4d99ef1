"""The steps of the Leiden method. Threads share the choices of a sub-round, and one applies them.

The loops see vertices and labels as unsigned, which spares every look-up a test for a negative
index.
"""

import threading
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust.backend.interface import community
from gpuclust.backend.interface.community import SUB_ROUNDS, Graph
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import claim_cores, run_slices

_FEWEST_ENTRIES = 1 << 14
"""A slice with fewer takes no longer than waking a thread."""
_MOST_ENTRIES = 1 << 20
_sub_round = inlined(community.sub_round)


class Links(NamedTuple):
    """One thread's sums of edge weights by label, all 0 between vertices, and the labels met."""

    sums: np.ndarray
    met: np.ndarray


class Partition(NamedTuple):
    """Communities while their vertices move."""

    labels: np.ndarray
    chosen: np.ndarray
    """The labels as they would be if the current sub-round's choices were all applied."""
    totals: np.ndarray
    penalty: float


class _ThreadLinks(threading.local):
    def __init__(self, labels: int) -> None:
        self.links = Links(np.zeros(labels, np.int64), np.empty(labels + 1, np.uint32))


def move_vertices(
    graph: Graph, labels: np.ndarray, penalty: float, seed: int, sweeps: int
) -> np.ndarray:
    """See `CommunityPrimitives.move_vertices`."""
    graph, n, labels = _unsigned(graph), len(labels), labels.astype(np.uint32)
    state = Partition(labels, labels.copy(), np.zeros(2 * n, np.int64), penalty)
    _add_degrees(graph, labels, state.totals)
    # The last step, counted over all sweeps, in which each vertex was visited and was disturbed.
    visited, disturbed = np.zeros((2, n), np.uint16)
    local = _ThreadLinks(2 * n)

    def choose(step: int, vertices: np.ndarray) -> None:
        _choose_moves(graph, state, local.links, vertices, step, visited, disturbed)

    with claim_cores() as threads:
        for sweep in range(sweeps):
            due = np.flatnonzero(disturbed >= visited)
            if len(due) == 0:
                break
            order, bounds = _deal(due, seed + sweep)
            first = sweep * SUB_ROUNDS + 1
            if _slice_count(graph, len(due) // SUB_ROUNDS, threads) == 1:
                _sweep(graph, state, local.links, order, bounds, first, visited, disturbed)
                continue
            for step, (start, stop) in enumerate(pairwise(bounds), first):
                _share(graph, order[start:stop], threads, partial(choose, step))
                _apply_moves(graph, state, order[start:stop])
    return labels.view(np.int32)


def refine(graph: Graph, labels: np.ndarray, penalty: float, seed: int) -> np.ndarray:
    """See `CommunityPrimitives.refine`."""
    graph, n, labels = _unsigned(graph), len(labels), labels.view(np.uint32)
    parts, local = np.arange(n, dtype=np.uint32), _ThreadLinks(n)
    state = Partition(parts, parts.copy(), graph.degrees.copy(), penalty)
    order, bounds = _deal(np.arange(n), seed)

    def choose(vertices: np.ndarray) -> None:
        _choose_parts(graph, state, local.links, vertices, labels)

    with claim_cores() as threads:
        for start, stop in pairwise(bounds):
            _share(graph, order[start:stop], threads, choose)
            _join_parts(graph, state, order[start:stop])
    return parts.view(np.int32)


def aggregate(graph: Graph, groups: np.ndarray, count: int) -> Graph:
    """See `CommunityPrimitives.aggregate`."""
    graph, groups, local = _unsigned(graph), groups.view(np.uint32), _ThreadLinks(count)
    members, bounds = np.empty(len(groups), np.uint32), np.zeros(count + 2, np.int64)
    _sort_by_key(np.arange(len(groups)), groups, members, bounds)
    offsets, degrees = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    _add_degrees(graph, groups, degrees)
    pieces = {}

    def merge(start: int, stop: int) -> None:
        room = _entries(graph, members[bounds[start] : bounds[stop]])
        targets, weights = np.empty(room, np.uint32), np.empty(room, np.int64)
        merged = Graph(offsets, targets, weights, degrees)
        used = _merge_rows(graph, groups, members, bounds, local.links, start, stop, merged)
        pieces[start] = targets[:used].view(np.int32), weights[:used]

    with claim_cores() as threads:
        run_slices(None, count, -(-count // _slice_count(graph, len(groups), 4 * threads)), merge)
    targets, weights = zip(*(pieces[start] for start in sorted(pieces)), strict=True)
    return Graph(offsets.cumsum(), np.concatenate(targets), np.concatenate(weights), degrees)


def _unsigned(graph: Graph) -> Graph:
    return graph._replace(targets=graph.targets.view(np.uint32))


def _slice_count(graph: Graph, vertices: int, threads: int) -> int:
    entries = vertices * len(graph.targets) // len(graph.degrees)
    return max(min(entries // _FEWEST_ENTRIES, threads), entries // _MOST_ENTRIES, 1)


def _share(
    graph: Graph, vertices: np.ndarray, threads: int, work: Callable[[np.ndarray], None]
) -> None:
    slices = _slice_count(graph, len(vertices), threads)
    if slices == 1:
        work(vertices)
    else:
        step = -(-len(vertices) // slices)
        run_slices(None, len(vertices), step, lambda start, stop: work(vertices[start:stop]))


def _deal(vertices: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices in the order of their sub-rounds, and the bounds of those."""
    turns, order = np.empty((2, len(vertices)), np.uint32)
    bounds = np.zeros(SUB_ROUNDS + 2, np.int64)
    _find_sub_rounds(vertices, seed, turns)
    _sort_by_key(vertices, turns, order, bounds)
    return order, bounds[:-1]


@compiled
def _find_sub_rounds(vertices: np.ndarray, seed: int, turns: np.ndarray) -> None:
    for i in range(len(vertices)):
        turns[i] = _sub_round(vertices[i], seed)


@compiled
def _sort_by_key(
    items: np.ndarray, keys: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> None:
    """Sort by counting. `bounds` starts as zeros, with one spare place at its end."""
    for key in keys:
        bounds[key + 2] += 1
    for key in range(2, len(bounds)):
        bounds[key] += bounds[key - 1]
    for i in range(len(items)):
        order[bounds[keys[i] + 1]] = items[i]
        bounds[keys[i] + 1] += 1


@compiled
def _add_degrees(graph: Graph, labels: np.ndarray, totals: np.ndarray) -> None:
    for v in range(len(labels)):
        totals[labels[v]] += graph.degrees[v]


@compiled
def _entries(graph: Graph, vertices: np.ndarray) -> int:
    count = 0
    for v in vertices:
        count += graph.offsets[v + 1] - graph.offsets[v]
    return count


@inlined
def _row(graph: Graph, v: int) -> tuple[np.ndarray, np.ndarray]:
    start, stop = graph.offsets[v], graph.offsets[v + 1]
    return graph.targets[start:stop], graph.weights[start:stop]


@inlined
def _add_link(links: Links, met: int, label: int, weight: int) -> int:
    """Return the new number of labels met. A branch here would be mispredicted often."""
    before = links.sums[label]
    links.met[np.uint64(met)] = label
    links.sums[label] = before + weight
    return met + ((before == 0) & (weight != 0))


@inlined
def _best(state: Partition, links: Links, met: int, own: int, degree: int) -> np.int64:
    """Return the label with the greatest gain, and clear the links."""
    size, best = np.float64(degree), np.int64(-1)
    most = links.sums[own] - state.penalty * (size * (state.totals[own] - degree))
    # The own label does no better in the loop, where its total includes the vertex.
    for label in links.met[:met]:
        gain = links.sums[label] - state.penalty * (size * state.totals[label])
        links.sums[label] = 0
        if gain > most or (gain == most and label < best):
            most, best = gain, np.int64(label)
    return np.int64(own) if best < 0 else best


@compiled
def _choose_moves(
    graph: Graph,
    state: Partition,
    links: Links,
    vertices: np.ndarray,
    step: int,
    visited: np.ndarray,
    disturbed: np.ndarray,
) -> None:
    labels = state.labels
    for v in vertices:
        (targets, weights), met = _row(graph, v), 0
        for i in range(len(targets)):
            met = _add_link(links, met, labels[targets[i]], weights[i])
        links.met[met] = len(labels) + v
        best = _best(state, links, met + 1, labels[v], graph.degrees[v])
        visited[v] = step
        if best != labels[v]:
            # Threads that race here all write the same step.
            state.chosen[v], disturbed[v] = best, step
            for u in targets:
                disturbed[u if labels[u] != best else v] = step


@inlined
def _move(graph: Graph, state: Partition, v: int) -> None:
    state.totals[state.labels[v]] -= graph.degrees[v]
    state.totals[state.chosen[v]] += graph.degrees[v]
    state.labels[v] = state.chosen[v]


@compiled
def _apply_moves(graph: Graph, state: Partition, vertices: np.ndarray) -> None:
    for v in vertices:
        if state.chosen[v] != state.labels[v]:
            _move(graph, state, v)


@compiled
def _sweep(
    graph: Graph,
    state: Partition,
    links: Links,
    order: np.ndarray,
    bounds: np.ndarray,
    first_step: int,
    visited: np.ndarray,
    disturbed: np.ndarray,
) -> None:
    for turn in range(SUB_ROUNDS):
        vertices = order[bounds[turn] : bounds[turn + 1]]
        _choose_moves(graph, state, links, vertices, first_step + turn, visited, disturbed)
        _apply_moves(graph, state, vertices)


@compiled
def _choose_parts(
    graph: Graph, state: Partition, links: Links, vertices: np.ndarray, labels: np.ndarray
) -> None:
    for v in vertices:
        if state.totals[v] == graph.degrees[v]:
            (targets, weights), met, own = _row(graph, v), 0, labels[v]
            for i in range(len(targets)):
                u = targets[i]
                met = _add_link(links, met, state.labels[u], weights[i] * (labels[u] == own))
            state.chosen[v] = _best(state, links, met, v, graph.degrees[v])


@compiled
def _join_parts(graph: Graph, state: Partition, vertices: np.ndarray) -> None:
    chosen = state.chosen
    for v in vertices:
        founder = chosen[v]
        if chosen[founder] == founder or (chosen[founder] == v and founder < v):
            _move(graph, state, v)
    for v in vertices:
        chosen[v] = state.labels[v]


@compiled
def _merge_rows(
    graph: Graph,
    groups: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    links: Links,
    start: int,
    stop: int,
    merged: Graph,
) -> int:
    """Write these groups' rows one after another, and their lengths in place of the offsets."""
    used = 0
    for group in range(start, stop):
        met, first = 0, used
        for v in members[bounds[group] : bounds[group + 1]]:
            targets, weights = _row(graph, v)
            for i in range(len(targets)):
                met = _add_link(links, met, groups[targets[i]], weights[i])
        for other in links.met[:met]:
            merged.targets[used], merged.weights[used] = other, links.sums[other]
            used += other != group
            links.sums[other] = 0
        merged.offsets[group + 1] = used - first
    return used
