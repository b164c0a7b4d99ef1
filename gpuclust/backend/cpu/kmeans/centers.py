"""The assignment step of k-means, and the choice among its forms.

`narrow_centers` and `wide_centers` keep bounds, and the latter a rounded copy of the points.
`boxed_centers` keeps a sorted copy. One search among few centres, as in `predict` or for a
mini-batch, repays none of these. Such a first search measures all pairs, here or in
`lane_centers`, and the others prepare themselves only when they are needed.
"""

import math

import numpy as np

from gpuclust.backend import host_memory
from gpuclust.backend.cpu.distances.estimates import UNDERFLOW, relative_error
from gpuclust.backend.cpu.distances.exact import LANES, Four, as_queries, fill_squares, four_from
from gpuclust.backend.cpu.distances.frames import Frame, fit_frame
from gpuclust.backend.cpu.kmeans.boxed_centers import BoxedCenterSearch
from gpuclust.backend.cpu.kmeans.inertia import own_distances
from gpuclust.backend.cpu.kmeans.lane_centers import lane_centers, nearest_by_lanes
from gpuclust.backend.cpu.kmeans.narrow_centers import MAX_NARROW_COLUMNS, NarrowCenterSearch
from gpuclust.backend.cpu.kmeans.wide_centers import WideCenterSearch, nearest_among
from gpuclust.jit.compiler import compiled, read_only, reordered
from gpuclust.jit.teams import Team
from gpuclust.jit.vectors import (
    WIDTH,
    aligned_zeros,
    lesser,
    load,
    prefetch_row,
    splat_double,
    store,
    where_less,
)

FEW_CENTERS = 16
"""Beyond about this many, rounding wide points pays within one search."""
_MIN_COLUMNS_BY_ROW = 40
"""From here on a row fills vectors by itself, which saves putting rows side by side."""
MAX_BOXED_COLUMNS, MIN_BOXED_ROWS = 4, 8192
_FEW_CENTERS_FOR_BOXES = 40
"""Beyond about this many, sorting points into boxes pays within one search."""
MIN_CENTERS_TO_ROUND, MIN_PAIRS_TO_ROUND = 32, 1 << 19
"""From these on, the int16 products of `wide_centers` are faster for narrow points too."""
_ROUNDED_BYTES = 76
"""Of a narrow point, which is padded to a whole vector."""

_Prepared = BoxedCenterSearch | NarrowCenterSearch | WideCenterSearch


class CpuCenterSearch:
    """See `gpuclust.backend.interface.kmeans.CenterSearch`."""

    def __init__(self, X: np.ndarray, frame: Frame | None = None) -> None:
        self._X, self._frame, self._is_first = read_only(X), frame, True
        self._prepared: _Prepared | None = None

    def _prepare(self, k: int) -> _Prepared:
        if self._suits_boxes(k):
            return BoxedCenterSearch(self._X)
        if self._X.shape[1] <= MAX_NARROW_COLUMNS and not self._rounding_pays(k):
            return NarrowCenterSearch(self._X)
        self._frame = self._frame or fit_frame(self._X)
        return WideCenterSearch(self._X, self._frame)

    def _suits_boxes(self, k: int) -> bool:
        """Tell whether a centre's cell holds enough rows for most boxes to lie within few."""
        n, d = self._X.shape
        return d <= MAX_BOXED_COLUMNS and n >= max(MIN_BOXED_ROWS, k << d + 2)

    def _rounding_pays(self, k: int) -> bool:
        n = len(self._X)
        many = k >= MIN_CENTERS_TO_ROUND and n * k >= MIN_PAIRS_TO_ROUND
        return many and n * _ROUNDED_BYTES <= host_memory.scratch_bytes()

    def for_others(self, X: np.ndarray) -> "CpuCenterSearch":
        return CpuCenterSearch(X, self._frame)

    def assign(self, centers: np.ndarray) -> np.ndarray:
        return self._search(centers, None)

    def assign_and_measure(
        self, centers: np.ndarray, squares: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        reduced = np.empty(len(self._X))
        return self._search(centers, reduced), reduced

    def _search(self, centers: np.ndarray, reduced: np.ndarray | None) -> np.ndarray:
        is_first, self._is_first, k = self._is_first, False, len(centers)
        by_row = k <= 4 and self._X.shape[1] >= _MIN_COLUMNS_BY_ROW  # one pass, and no copy
        if is_first and not by_row and (in_lanes := lane_centers(self._X, as_queries(centers))):
            labels = nearest_by_lanes(self._X, in_lanes)
        elif is_first and k <= (_FEW_CENTERS_FOR_BOXES if self._suits_boxes(k) else FEW_CENTERS):
            labels = _nearest_of_few(self._X, as_queries(centers))
        else:
            self._prepared = self._prepared or self._prepare(k)
            if isinstance(self._prepared, WideCenterSearch):
                return self._prepared.assign(centers, reduced)
            labels = self._prepared.assign(centers)
        if reduced is not None:
            reduced[:] = own_distances(self._X, centers, labels)
        return labels


center_search = CpuCenterSearch


def _nearest_of_few(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    (n, d), k, labels = X.shape, len(centers), np.empty(len(X), np.int32)
    team = Team(n, (k + 8) * (d + 2) // 4, LANES)
    if d >= _MIN_COLUMNS_BY_ROW:
        with np.errstate(over="ignore"):  # the centres of a fit have the type of its points
            alike = read_only(centers.astype(X.dtype))
        both = centers, alike if np.array_equal(alike, centers) else centers
        team.run("nearest centres", _search_rows, X, *both, np.arange(k), relative_error(d), labels)
    else:
        blocks, tiles = (aligned_zeros(team.size * size, LANES, np.float64) for size in (d, k))
        scratch = blocks.reshape(-1, 1, d, LANES), tiles.reshape(-1, k, 1, LANES)
        team.run("nearest centres", _search_blocks, X, centers, *scratch, labels)
    return labels


@compiled
def _search_rows(
    X: np.ndarray,
    centers: np.ndarray,
    alike: np.ndarray,
    every: np.ndarray,
    error: float,
    labels: np.ndarray,
    _: int,
    start: int,
    stop: int,
) -> None:
    """Estimate from `alike`, which equal the centres and may be float32, and recheck doubts."""
    for row in range(start, stop):
        prefetch_row(X, min(row + 2, len(X) - 1))
        best, lowest, second = 0, math.inf, math.inf
        for first in range(0, len(centers), 4):
            found = _four_estimates(X[row], alike, four_from(first, len(centers)))
            for place in range(4):
                estimate = found[place] if first + place < len(centers) else math.inf
                best = first + place if estimate < lowest else best
                lowest, second = min(lowest, estimate), min(second, max(lowest, estimate))
        sure = min(second, 1e38) * (1 - error) > lowest * (1 + error) + 2 * UNDERFLOW
        labels[row] = best if sure else nearest_among(X, row, centers, every)


@reordered
def _four_estimates(x: np.ndarray, Y: np.ndarray, j: Four) -> tuple[float, float, float, float]:
    """Return `estimate_squared` for four rows of `Y`."""
    a = b = c = d = np.float32(0)
    y0, y1, y2, y3 = Y[j[0]], Y[j[1]], Y[j[2]], Y[j[3]]
    for i in range(len(x)):
        a, b = a + (x[i] - y0[i]) * (x[i] - y0[i]), b + (x[i] - y1[i]) * (x[i] - y1[i])
        c, d = c + (x[i] - y2[i]) * (x[i] - y2[i]), d + (x[i] - y3[i]) * (x[i] - y3[i])
    return float(a), float(b), float(c), float(d)


@compiled
def _search_blocks(
    X: np.ndarray,
    centers: np.ndarray,
    blocks: np.ndarray,
    tiles: np.ndarray,
    labels: np.ndarray,
    member: int,
    start: int,
    stop: int,
) -> None:
    """Put the rows side by side, a block at a time, and take the least of their distances."""
    block, tile = blocks[member], tiles[member]
    for first in range(start, stop, LANES):
        rows = X[first : first + LANES]
        for top in range(0, len(rows), 4):
            a, b, c, d = four_from(top, len(rows))
            x0, x1, x2, x3, out = rows[a], rows[b], rows[c], rows[d], block[0, :, top:]
            for column in range(X.shape[1]):
                out[column, 0], out[column, 1] = x0[column], x1[column]
                out[column, 2], out[column, 3] = x2[column], x3[column]
        fill_squares(centers, block, tile)
        for half in range(0, LANES, WIDTH):
            best, nearest = load(tile, half), splat_double(0.0)
            for center in range(1, len(centers)):
                reduced = load(tile, center * LANES + half)
                nearest = where_less(reduced, best, splat_double(center), nearest)
                best = lesser(reduced, best)
            store(tile, half, nearest)
        own = labels[first:]
        for lane in range(len(rows)):
            own[lane] = tile[0, 0, lane]
