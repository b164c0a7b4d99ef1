"""ST-DBSCAN's expansion: a cluster admits only points whose value is near its mean.

Each admission moves the mean, so the steps depend on each other and one thread takes them all.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.distances.exact import LANES, Rules, as_queries, as_rules, pair_cost
from gpuclust.backend.cpu.search.boxes import Boxes, build_boxes
from gpuclust.backend.cpu.search.traversal import Node
from gpuclust.backend.cpu.search.tree import MAX_DEPTH, ROOT, descend
from gpuclust.backend.norms import Group, Grouped
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import SLICE_TERMS

_SEED, _HEAD, _TAIL, _FOUND = range(4)
_TOTAL, _ANCHOR, _WINDOW = range(3)
_ADMISSIONS_PER_SEARCH = 16
"""A search allows for this many moves of the mean, each as long as can be."""


class _Expansion(NamedTuple):
    """A `search.traversal.Reducer` that lists a point's neighbours that are in no cluster yet.

    It passes over values beyond `_WINDOW` of `_ANCHOR`. Otherwise every member of a group of
    duplicates would list all the others that its cluster refuses.
    """

    radii: np.ndarray
    sure: float
    order: np.ndarray
    positions: np.ndarray
    seeds: np.ndarray
    """For each row, the row that began its cluster, or -1."""
    free: np.ndarray
    """For each node, how many of its points are in no cluster."""
    queue: np.ndarray
    """The rows of the cluster being grown, and from `_TAIL` on those just found."""
    cursors: np.ndarray
    levels: np.ndarray
    values: np.ndarray
    least: np.ndarray
    """For each node, the least value of its points."""
    greatest: np.ndarray

    def visit(self, i: int, j: int, reduced: float) -> None:
        row, levels = self.order[j], self.levels
        if self.seeds[row] < 0 and abs(self.values[row] - levels[_ANCHOR]) <= levels[_WINDOW]:
            self.queue[self.cursors[_FOUND]] = row
            self.cursors[_FOUND] += 1

    def settles_node(self, i: int, node: Node) -> bool:
        number, anchor = node.number, self.levels[_ANCHOR]
        gap = max(self.least[number] - anchor, anchor - self.greatest[number])
        return self.free[number] == 0 or gap > self.levels[_WINDOW]

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        return False


def expand_by_value(
    X: np.ndarray, norm: Grouped, core: np.ndarray, values: np.ndarray, tolerance: float
) -> np.ndarray:
    """See `DensityPrimitives.expand_by_value`."""
    (boxes, least, greatest), n = _split_by_value_too(X, norm, values, tolerance), len(X)
    positions = np.empty(n, np.int32)
    positions[boxes.order] = np.arange(n, dtype=np.int32)
    expansion = _Expansion(
        radii=np.zeros(n),
        sure=0.0,
        order=boxes.order,
        positions=positions,
        seeds=np.full(n, -1, np.int32),
        free=boxes.spans[:, 1] - boxes.spans[:, 0],
        queue=np.empty(n, np.int32),
        cursors=np.zeros(4, np.int64),
        levels=np.zeros(3),
        values=values,
        least=least,
        greatest=greatest,
    )
    rules, budget = as_rules(norm), 1 + SLICE_TERMS // (LANES * pair_cost(X.shape[1], norm))
    scratch = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, 2)), np.empty(LANES)
    while expansion.cursors[_SEED] < n:
        _expand(boxes, rules, expansion, core, tolerance, budget, *scratch)
        progress.report("growing clusters", int(expansion.cursors[_SEED]), n)
    return expansion.seeds


def _split_by_value_too(
    X: np.ndarray, norm: Grouped, values: np.ndarray, tolerance: float
) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """Return a tree over `X` whose nodes hold similar values, and their least and greatest."""
    scales = Grouped((*norm.groups, Group(1, 1.0, tolerance))).scales()
    both = build_boxes(np.column_stack([X, values]), scales)
    boxes = both._replace(
        points=as_queries(both.points[:, :-1]),
        blocks=both.blocks[:, :-1].copy(),
        lows=both.lows[:, :-1].copy(),
        highs=both.highs[:, :-1].copy(),
    )
    return boxes, both.lows[:, -1].copy(), both.highs[:, -1].copy()


@compiled
def _expand(
    boxes: Boxes,
    rules: Rules,
    expansion: _Expansion,
    core: np.ndarray,
    tolerance: float,
    budget: int,
    stack: np.ndarray,
    bounds: np.ndarray,
    reduced: np.ndarray,
) -> None:
    cursors, queue, levels = expansion.cursors, expansion.queue, expansion.levels
    while budget > 0:
        if cursors[_HEAD] == cursors[_TAIL]:
            seed = cursors[_SEED]
            while seed < len(core) and (not core[seed] or expansion.seeds[seed] >= 0):
                seed += 1
            cursors[_SEED], cursors[_HEAD], cursors[_TAIL], levels[_TOTAL] = seed, 0, 0, 0.0
            if seed == len(core):
                return
            _admit(boxes, expansion, seed)
        row = queue[cursors[_HEAD]]
        cursors[_HEAD] += 1
        if not core[row]:
            continue
        i, offered = expansion.positions[row], 0
        slack = tolerance * min(_ADMISSIONS_PER_SEARCH / cursors[_TAIL], 1.0)
        while offered < len(core):
            cursors[_FOUND], levels[_ANCHOR] = cursors[_TAIL], levels[_TOTAL] / cursors[_TAIL]
            levels[_WINDOW] = (tolerance + slack) * (1 + 1e-12)  # for rounding
            budget -= descend(
                boxes, rules, expansion, boxes.points, i, ROOT, stack, bounds, reduced
            )
            offered = _offer_found(boxes, expansion, offered, tolerance, slack)
            slack = 4 * abs(levels[_TOTAL] / cursors[_TAIL] - levels[_ANCHOR])


@inlined
def _offer_found(
    boxes: Boxes, expansion: _Expansion, first: int, tolerance: float, slack: float
) -> int:
    """Offer the rows found, from row `first` on, and return the row at which to search again.

    That is needed once the mean has moved by more than `slack`: it may reach unlisted values.
    """
    cursors, levels = expansion.cursors, expansion.levels
    found, mean = expansion.queue[cursors[_TAIL] : cursors[_FOUND]], levels[_ANCHOR]
    _sort(found)
    for row in found:  # admissions overwrite only the places already read
        if row >= first and abs(mean - expansion.values[row]) <= tolerance:
            _admit(boxes, expansion, row)
            mean = levels[_TOTAL] / cursors[_TAIL]
            if abs(mean - levels[_ANCHOR]) > slack:
                return row + 1
    return len(expansion.seeds)


@inlined
def _admit(boxes: Boxes, expansion: _Expansion, row: int) -> None:
    expansion.seeds[row] = expansion.cursors[_SEED]
    expansion.queue[expansion.cursors[_TAIL]] = row
    expansion.cursors[_TAIL] += 1
    expansion.levels[_TOTAL] += expansion.values[row]
    node = boxes.leaves[expansion.positions[row] // LANES]
    while node >= ROOT:
        expansion.free[node] -= 1
        node //= 2


@inlined
def _sort(rows: np.ndarray) -> None:
    """Shell's sort, because Numba's own allocates."""
    gap = len(rows)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for last in range(gap, len(rows)):
            row, place = rows[last], last
            while place >= gap and rows[place - gap] > row:
                rows[place] = rows[place - gap]
                place -= gap
            rows[place] = row
