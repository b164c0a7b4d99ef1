"""The order of reachability, over a tree of boxes.

Each node knows the greatest reachability among its waiting points, so a step passes over the nodes
that it cannot improve, and the least, so the root names the next point.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backend import progress
from gpuclust.backend.cpu.boxes import Boxes, build_boxes
from gpuclust.backend.cpu.distance import LANES, add_term, block_distances, pair_cost
from gpuclust.backend.cpu.jit import compiled, inlined, read_only
from gpuclust.backend.cpu.search import ABSENT
from gpuclust.backend.cpu.threads import SLICE_TERMS
from gpuclust.backend.cpu.tree import ROOT
from gpuclust.backend.interface import Ordering

TAKEN = -1.0
"""The reachability of a point that has had its turn. Nothing improves on it."""


class _Frontier(NamedTuple):
    core: np.ndarray
    reach: np.ndarray
    """By position, like `core`. The other arrays go by node."""
    highest: np.ndarray
    lowest: np.ndarray
    rows: np.ndarray
    """The lowest row that has the lowest reachability."""


def reachability_order(X: np.ndarray, p: float | None, core: np.ndarray, limit: float) -> Ordering:
    """See `Backend.reachability_order`."""
    n = len(X)
    # A matrix gets the tree of n equal points, which rules nothing out by distance.
    boxes = build_boxes(np.zeros((n, 1)) if p is None else X)
    matrix, p = read_only(X if p is None else np.empty((0, 0))), float(p or 1)
    nodes = len(boxes.spans)
    frontier = _Frontier(
        core[boxes.order],
        np.full(n, np.inf),
        np.empty(nodes),
        np.empty(nodes),
        np.empty(nodes, np.int32),
    )
    ordering = Ordering(np.empty(n, np.int32), np.empty(n), np.full(n, -1, np.int32))
    positions = np.argsort(boxes.order)
    scratch = np.empty(nodes, np.int64), np.empty(LANES)
    budget = 1 + 4 * SLICE_TERMS // (LANES * pair_cost(boxes.points.shape[1], p))
    done = 0
    while done < n:
        done = _take_steps(
            boxes, matrix, p, limit, positions, frontier, ordering, done, budget, *scratch
        )
        progress.report("ordering", done, n)
    return ordering


@compiled
def _take_steps(
    boxes: Boxes,
    matrix: np.ndarray,
    p: float,
    limit: float,
    positions: np.ndarray,
    frontier: _Frontier,
    ordering: Ordering,
    start: int,
    budget: int,
    queue: np.ndarray,
    reduced: np.ndarray,
) -> int:
    """Take points until `budget` nodes have been met, and return the number taken so far."""
    for step in range(start, len(positions)):
        if budget < 0:
            return step
        row = frontier.rows[ROOT] if step else 0
        i = positions[row]
        ordering.rows[step], ordering.reach[row] = row, frontier.reach[i]
        frontier.reach[i] = TAKEN
        queue[0], head, tail = ROOT, 0, 1
        while head < tail:
            node = queue[head]
            first, stop = boxes.spans[node, 0], boxes.spans[node, 1]
            # The first step sets every node up, and the taken point's nodes always change.
            if step and not first <= i < stop and _is_beyond(boxes, p, limit, frontier, i, node):
                queue[head] = 0
            elif stop - first > LANES:
                queue[tail], queue[tail + 1], tail = 2 * node, 2 * node + 1, tail + 2
            else:
                if len(matrix):
                    for j in range(first, stop):
                        reduced[j - first] = matrix[row, boxes.order[j]]
                else:
                    block_distances(boxes.points, i, boxes.blocks, first // LANES, p, reduced)
                changed = step == 0 or first <= i < stop
                for j in range(first, stop):
                    reach = max(reduced[j - first], frontier.core[i])
                    if reach < frontier.reach[j] and reach <= limit:
                        frontier.reach[j], ordering.predecessors[boxes.order[j]] = reach, row
                        changed = True
                if not changed:
                    queue[head] = 0
            head += 1
        budget -= tail
        for slot in range(tail - 1, -1, -1):
            if queue[slot]:
                _sum_up(boxes, frontier, queue[slot])
    return len(positions)


@inlined
def _is_beyond(
    boxes: Boxes, p: float, limit: float, frontier: _Frontier, i: int, node: int
) -> bool:
    """Tell whether the point at `i` can improve none of a node's points."""
    if frontier.core[i] >= frontier.highest[node]:
        return True
    gap = 0.0
    for column in range(boxes.points.shape[1]):
        x = boxes.points[i, column]
        gap = add_term(
            gap, max(boxes.lows[node, column] - x, x - boxes.highs[node, column], 0.0), p
        )
    return gap > limit or gap >= frontier.highest[node]


@inlined
def _sum_up(boxes: Boxes, frontier: _Frontier, node: int) -> None:
    first, stop = boxes.spans[node, 0], boxes.spans[node, 1]
    highest, least = TAKEN, (np.inf, np.int32(ABSENT))
    if stop - first > LANES:
        for child in range(2 * node, 2 * node + 2):
            highest = max(highest, frontier.highest[child])
            if (frontier.lowest[child], frontier.rows[child]) < least:
                least = frontier.lowest[child], frontier.rows[child]
    else:
        for j in range(first, stop):
            highest = max(highest, frontier.reach[j])
            if frontier.reach[j] != TAKEN and (frontier.reach[j], boxes.order[j]) < least:
                least = frontier.reach[j], boxes.order[j]
    frontier.highest[node] = highest
    frontier.lowest[node], frontier.rows[node] = least
