"""OPTICS' ordering by reachability, over a tree of boxes.

Each node knows the greatest reachability among its waiting points, so a step passes over the nodes
that it cannot improve, and the least, so the root names the next point.

Along a line, every step would improve every point ahead of it. So a point offers itself only to
the nodes within a horizon, and defers the others. It returns to them, with a wider horizon, once
the nearest of them could hold the next point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.distances.exact import LANES, block_distances, pair_cost
from gpuclust.backend.cpu.search.boxes import Boxes, build_boxes
from gpuclust.backend.cpu.search.traversal import ABSENT
from gpuclust.backend.cpu.search.tree import ROOT, box_reach
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.norms import Custom
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.threads import SLICE_TERMS
from gpuclust.jit.tournament import Tournament, empty_tournament, first_slot, set_key

TAKEN = -1.0
"""The reachability of a point that has had its turn. Nothing improves on it."""
HORIZON = 4.0
"""A point's offers go this many times as far as its core distance, or its nearest deferred node."""
_UNREACHED = float(np.finfo(np.float64).max)


class _Space(NamedTuple):
    boxes: Boxes
    matrix: np.ndarray
    """The distances if they are given, and otherwise empty."""
    p: float
    limit: float
    widening: float
    """`HORIZON` as a factor on reduced distances."""
    core: np.ndarray
    """By position."""
    positions: np.ndarray


class _Frontier(NamedTuple):
    """Offers are compared by (reachability, step), so that the first predecessor wins a tie."""

    reach: np.ndarray
    steps: np.ndarray
    """The step that made the best offer, or -1. These two go by position, the next four by node."""
    highest: np.ndarray
    highest_steps: np.ndarray
    lowest: np.ndarray
    rows: np.ndarray
    """The lowest row that has the lowest reachability."""
    deferred: Tournament
    """For each step, the reduced distance from its point to the nearest node that it deferred."""


def reachability_order(
    X: np.ndarray, norm: float | Custom | None, core: np.ndarray, limit: float
) -> Ordering:
    """See `DensityPrimitives.reachability_order`."""
    if isinstance(norm, Custom):
        return _custom_order(X, norm, core, limit)
    n, p = len(X), norm
    # A matrix gets the tree of n equal points, which rules nothing out by distance.
    boxes = build_boxes(np.zeros((n, 1)) if p is None else X)
    matrix, p = read_only(X if p is None else np.empty((0, 0))), float(p or 1)
    widening, positions = HORIZON ** (p if p < 100 else 1.0), np.argsort(boxes.order)
    space = _Space(boxes, matrix, p, float(limit), widening, core[boxes.order], positions)
    nodes = len(boxes.spans)
    frontier = _Frontier(
        reach=np.full(n, np.inf),
        steps=np.full(n, -1, np.int32),
        highest=np.empty(nodes),
        highest_steps=np.empty(nodes, np.int32),
        lowest=np.empty(nodes),
        rows=np.empty(nodes, np.int32),
        deferred=empty_tournament(n),
    )
    rows, reach = np.empty(n, np.int32), np.empty(n)
    scratch = np.empty(nodes, np.int64), np.empty(LANES)
    budget = 1 + 4 * SLICE_TERMS // (LANES * pair_cost(boxes.points.shape[1], p))
    done = 0
    while done < n:
        done = _take_steps(space, frontier, rows, reach, done, budget, *scratch)
        progress.report("ordering", done, n)
    steps = frontier.steps[positions]
    return Ordering(rows, reach, np.where(steps < 0, steps, rows[steps]))


def _custom_order(X: np.ndarray, custom: Custom, core: np.ndarray, limit: float) -> Ordering:
    def distances_from(row: int, caps: np.ndarray) -> np.ndarray:
        reduced, waiting = caps.copy(), np.flatnonzero(caps > core[row])
        reduced[waiting] = custom.measure(X[row : row + 1], X[waiting])[0]
        return reduced

    return order_row_by_row(distances_from, core, limit)


def order_row_by_row(
    distances_from: Callable[[int, np.ndarray], np.ndarray], core: np.ndarray, limit: float
) -> Ordering:
    """Compute the ordering without a tree, for custom distances and sparse rows.

    `distances_from(row, caps)` returns reduced distances, or the point's cap where that is less.
    """
    n, cores = len(core), core.tolist()
    ordering = Ordering(np.empty(n, np.int32), np.full(n, np.inf), np.full(n, -1, np.int32))
    caps, turns = np.full(n, np.nextafter(limit, np.inf)), np.full(n, _UNREACHED)
    for step, _ in progress.slices("ordering", n, 1):
        row = int(turns.argmin())
        ordering.rows[step], turns[row], caps[row] = row, np.inf, 0.0
        if cores[row] < np.inf:
            offers = np.maximum(distances_from(row, caps), cores[row])
            better = np.flatnonzero(offers < caps)
            ordering.reach[better] = caps[better] = turns[better] = offers[better]
            ordering.predecessors[better] = row
    return ordering


@compiled
def _take_steps(
    space: _Space,
    frontier: _Frontier,
    rows: np.ndarray,
    reach: np.ndarray,
    done: int,
    budget: int,
    queue: np.ndarray,
    reduced: np.ndarray,
) -> int:
    """Take points until `budget` nodes have been met, and return the number taken so far."""
    while done < len(rows) and budget >= 0:
        step = first_slot(frontier.deferred)
        radius = frontier.deferred.keys[step]
        is_new = radius == np.inf or radius > frontier.lowest[ROOT]
        if is_new:
            step, row = done, frontier.rows[ROOT] if done else 0
            i = space.positions[row]
            rows[step], reach[row], radius = row, frontier.reach[i], space.core[i]
            frontier.reach[i] = TAKEN
            done += 1
        horizon = radius * space.widening
        budget -= _offer(space, frontier, rows[step], step, is_new, horizon, queue, reduced)
    return done


@inlined
def _offer(
    space: _Space,
    frontier: _Frontier,
    row: int,
    step: int,
    is_new: bool,
    horizon: float,
    queue: np.ndarray,
    reduced: np.ndarray,
) -> int:
    """Offer the `row` taken at `step` to the nodes within `horizon`, and count the nodes met."""
    boxes, i, deferred = space.boxes, space.positions[row], np.inf
    queue[0], head, tail = ROOT, 0, 1
    while head < tail:
        node = queue[head]
        first, stop = boxes.spans[node, 0], boxes.spans[node, 1]
        # The first step sets every node up, and the taken point's nodes always change.
        changed = step == 0 or (is_new and first <= i < stop)
        least = 0.0 if changed else _least_offer(space, frontier, i, step, node)
        if least == np.inf or least > horizon:
            deferred = min(deferred, least)
        elif stop - first > LANES:
            queue[tail], queue[tail + 1], tail, changed = 2 * node, 2 * node + 1, tail + 2, True
        else:
            if len(space.matrix):
                for j in range(first, stop):
                    reduced[j - first] = space.matrix[row, boxes.order[j]]
            else:
                block_distances(boxes.points, i, boxes.blocks, first // LANES, space.p, reduced)
            for j in range(first, stop):
                reach = max(reduced[j - first], space.core[i])
                if reach > frontier.reach[j] or reach > space.limit:
                    continue
                if reach < frontier.reach[j] or step < frontier.steps[j]:
                    frontier.reach[j], frontier.steps[j], changed = reach, step, True
        if not changed:
            queue[head] = 0
        head += 1
    for slot in range(tail - 1, -1, -1):
        if queue[slot]:
            _sum_up(boxes, frontier, queue[slot])
    set_key(frontier.deferred, step, deferred)
    return tail


@inlined
def _least_offer(space: _Space, frontier: _Frontier, i: int, step: int, node: int) -> float:
    """Bound what the point at `i` offers a node. Infinity means that it can improve nothing."""
    worst = frontier.highest[node], frontier.highest_steps[node]
    if (space.core[i], step) >= worst:
        return np.inf
    gap = box_reach(space.boxes, space.p, space.boxes.points, i, node)[0]
    return np.inf if gap > space.limit or (gap, step) >= worst else gap


@inlined
def _sum_up(boxes: Boxes, frontier: _Frontier, node: int) -> None:
    first, stop = boxes.spans[node, 0], boxes.spans[node, 1]
    worst, least = (TAKEN, np.int32(-1)), (np.inf, np.int32(ABSENT))
    if stop - first > LANES:
        for child in range(2 * node, 2 * node + 2):
            if (frontier.highest[child], frontier.highest_steps[child]) > worst:
                worst = frontier.highest[child], frontier.highest_steps[child]
            if (frontier.lowest[child], frontier.rows[child]) < least:
                least = frontier.lowest[child], frontier.rows[child]
    else:
        for j in range(first, stop):
            if frontier.reach[j] == TAKEN:
                continue
            if (frontier.reach[j], frontier.steps[j]) > worst:
                worst = frontier.reach[j], frontier.steps[j]
            if (frontier.reach[j], boxes.order[j]) < least:
                least = frontier.reach[j], boxes.order[j]
    frontier.highest[node], frontier.highest_steps[node] = worst
    frontier.lowest[node], frontier.rows[node] = least
