"""The Euclidean traversal for high dimension: tiles of a float32 matrix product.

`rounding` bounds each pair's distance. Pairs that it does not decide are computed from differences.
"""

from functools import cached_property

import numpy as np

from gpuclust.backend.cpu.arrays import sample_rows
from gpuclust.backend.cpu.distances.frames import fit_frame
from gpuclust.backend.cpu.search.rounding import Rounded, round_points
from gpuclust.backend.cpu.search.tiles import Differences, TileScan, offer
from gpuclust.backend.cpu.search.traversal import DONE, Reducer, Screening
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.formulas import squared_distance
from gpuclust.jit.masks import MASK_LANES, pop_lane
from gpuclust.jit.ordered_sums import GROUP, squared_distances
from gpuclust.jit.threads import claim_cores, run_slices, slice_size

RECHECK_COST = 5
"""A pair computed alone costs about as much as this many in a tile of differences."""
FEW_QUERIES = 32
"""Up to this many queries make one row of wide tiles, whose products the threads share."""


class Product(Differences, Screening):
    """Rules pairs in or out by a matrix product. Where that fails, it falls back on differences."""

    name = "product"

    def __init__(self, X: np.ndarray) -> None:
        super().__init__(X, 2)
        self.columns = X.shape[1]
        self._frame = fit_frame(X)

    @cached_property
    def _rounded(self) -> Rounded:
        return round_points(self._X, self._frame)

    def prunes_well(self) -> bool:
        """Tell from a sample whether the bound separates near neighbours from the rest."""
        sample = sample_rows(self.order, 256)
        points, lower, upper = (array[sample] for array in self._rounded)
        with claim_cores():
            estimate = -2 * (points[:16] @ points.T)
        # The nearest is the point itself.
        reach = np.partition(estimate + upper[:16, None] + upper, 1, axis=1)[:, 1:2]
        undecided = estimate + lower[:16, None] + lower <= reach
        return bool(undecided.mean() * RECHECK_COST < 0.25)

    def search_lower_bounds(self, stage: str, reducer: Reducer, queries: np.ndarray | None) -> None:
        self._search(stage, reducer, queries is None, self._scanner(queries, bounds_only=True))

    def search_apart(self, stage: str, reducer: Reducer, labels: np.ndarray) -> None:
        self._search(stage, reducer, True, self._scanner(None, labels=labels))

    def search_listed(
        self,
        reducer: Reducer,
        queries: np.ndarray | None,
        listed: np.ndarray,
        counts: np.ndarray,
        rows: np.ndarray | None = None,
    ) -> None:
        """With `rows`, query i is `queries[rows[i]]`."""
        exact = *self._exact(queries), np.arange(len(listed), dtype="i4") if rows is None else rows

        def recheck(start: int, stop: int) -> None:
            scratch = np.zeros(2 * GROUP, np.int64), np.empty(GROUP)
            _recheck_listed(*exact, listed, counts, reducer, start, stop, *scratch)

        step = slice_size(len(listed), RECHECK_COST * self.columns * int(counts.max()))
        run_slices(None, len(listed), step, recheck)

    def _point_runs(self, n_queries: int) -> list[slice]:
        runs = super()._point_runs(n_queries)
        if not 0 < n_queries <= FEW_QUERIES:
            return runs
        # As many pairs as in a square tile, so that Python's share of the time stays small.
        joined = max(self.max_side // n_queries, 1)
        firsts = range(0, len(runs), joined)
        return [slice(runs[i].start, runs[i : i + joined][-1].stop) for i in firsts]

    def _exact(self, queries: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        points = read_only(np.ascontiguousarray(self._X))
        return points if queries is None else read_only(np.ascontiguousarray(queries)), points

    def _scanner(
        self,
        queries: np.ndarray | None,
        bounds_only: bool = False,
        labels: np.ndarray | None = None,
    ) -> TileScan:
        from_differences = super()._scanner(queries)
        b = self._rounded
        a = b if queries is None else round_points(queries, self._frame)
        fixed = a, b, self._frame.scale**2, *self._exact(queries), bounds_only

        def scan(reducer: Reducer, rows: np.ndarray, columns: slice, mirror: bool) -> None:
            products = _multiply(a.points[rows], b.points[columns], self.max_side)
            if labels is not None:
                _hide_alike(labels[rows], labels[columns], products)
            served = _scan(*fixed, products, reducer, rows, columns.start, mirror)
            if served < len(rows):
                from_differences(reducer, rows[served:], columns, mirror)

        return scan


def _multiply(queries: np.ndarray, points: np.ndarray, side: int) -> np.ndarray:
    """Return `queries @ points.T`. A tile wider than `side` is shared among the threads."""
    if len(points) <= side:
        return queries @ points.T
    products = np.empty((len(queries), len(points)), np.float32)

    def multiply(start: int, stop: int) -> None:
        np.matmul(queries, points[start:stop].T, out=products[:, start:stop])

    run_slices(None, len(points), slice_size(len(points), points.shape[1]), multiply)
    return products


@compiled
def _hide_alike(row_labels: np.ndarray, column_labels: np.ndarray, products: np.ndarray) -> None:
    """NaN fails every comparison, even with an infinite radius."""
    for row in range(len(row_labels)):
        for column in range(len(column_labels)):
            alike = row_labels[row] == column_labels[column]
            products[row, column] = np.float32(np.nan) if alike else products[row, column]


@compiled
def _recheck_listed(
    queries: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
    reducer: Reducer,
    start: int,
    stop: int,
    chosen: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`chosen` has room for a group of points and the next, and holds rows of `points`."""
    for i in range(start, stop):
        for first in range(0, counts[i], GROUP):
            ahead, left = (i, first + GROUP) if first + GROUP < counts[i] else (i + 1, 0)
            for slot in range(GROUP):
                chosen[slot] = listed[i, min(first + slot, counts[i] - 1)]
                if ahead < stop and left + slot < counts[ahead]:
                    chosen[GROUP + slot] = listed[ahead, left + slot]
            squared_distances(queries[rows[i]], points, chosen, sums)
            for slot in range(min(GROUP, counts[i] - first)):
                offer(reducer, i, chosen[slot], sums[slot], False)


@compiled
def _scan(
    a: Rounded,
    b: Rounded,
    scale: float,
    queries: np.ndarray,
    points: np.ndarray,
    bounds_only: bool,
    products: np.ndarray,
    reducer: Reducer,
    rows: np.ndarray,
    left: int,
    mirror: bool,
) -> int:
    """Serve rows until a tile of differences would be cheaper, and return how many were served."""
    radii, width, rechecks = reducer.radii, products.shape[1], 0
    for row in range(len(rows)):
        if rechecks * RECHECK_COST > (row + 8) * width:
            return row
        i = rows[row]
        for start in range(0, width, MASK_LANES):
            chunk, first = products[row, start : start + MASK_LANES], left + start
            candidates = _candidates(chunk, a.lower[i], b.lower, scale, radii, i, first, mirror)
            while candidates:
                lane, candidates = pop_lane(candidates)
                j, twice = first + lane, 2.0 * chunk[lane]
                radius = max(radii[i], radii[j]) if mirror else radii[i]
                least = a.lower[i] + b.lower[j] - twice
                if least > radius * scale or radius == DONE:
                    continue
                if bounds_only:
                    reduced = max(least / scale, 0.0)
                elif a.upper[i] + b.upper[j] - twice < reducer.sure * scale:
                    reduced = 0.0
                else:
                    reduced = squared_distance(queries, i, points, j)
                    rechecks += 1
                offer(reducer, i, j, reduced, mirror)
    return len(rows)


@inlined
def _candidates(
    products: np.ndarray,
    lower: float,
    lowers: np.ndarray,
    scale: float,
    radii: np.ndarray,
    i: int,
    first: int,
    mirror: bool,
) -> int:
    """Return the lanes whose lower bound is within the radius of either end that is served."""
    mask, reach = 0, radii[i] * scale
    lowers, others = lowers[first:], radii[first:]
    if mirror:
        for lane in range(len(products)):
            least = lower + lowers[lane] - 2.0 * products[lane]
            mask |= (least <= max(reach, others[lane] * scale)) << lane
    else:
        for lane in range(len(products)):
            mask |= (lower + lowers[lane] - 2.0 * products[lane] <= reach) << lane
    return mask
