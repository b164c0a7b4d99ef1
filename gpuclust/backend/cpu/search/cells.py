"""Nearest neighbours within cells: the tiles of an ordinary search, on another schedule.

The points are sorted by cell. A tile holds the members of one cell and some of the rows that probe
it, and serves both its sides. So that threads never share a query, the cells are put in a few
groups, which meet in rounds as the runs of `tiles` do.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.arrays import rows_per_slice
from gpuclust.backend.cpu.search.choice import fastest_tiles
from gpuclust.backend.cpu.search.neighbors import nearest
from gpuclust.backend.cpu.search.tiles import rounds_of_pairs
from gpuclust.backend.cpu.search.traversal import ABSENT, DONE
from gpuclust.backend.interface.search import Neighbors
from gpuclust.jit.threads import run_slices, thread_count

_MOST_GROUPS, _VISITORS_PER_TILE = 33, 512
"""More would let more threads work, but on tiles too small to repay their calls."""
_POINTS_PER_LIVE_ONE = 64
"""Where fewer of a cell's points are still searching, each gets a tile of its own."""


def nearest_in_cells(X: np.ndarray, probes: np.ndarray, k: int) -> Neighbors:
    """See `SearchPrimitives.nearest_in_cells`."""
    probes = probes.astype(np.min_scalar_type(probes.max()))  # NumPy sorts 16 bits by radix
    order, points = probes[:, 0].argsort(kind="stable").astype(np.int32), np.empty_like(X)

    def gather(start: int, stop: int) -> None:
        X.take(order[start:stop], axis=0, out=points[start:stop], mode="clip")

    run_slices(None, len(X), rows_per_slice(X), gather)
    tiles = fastest_tiles(points, 2)
    tiles.order, tiles.repeats, tiles.schedule = order, True, _Cells(probes[order], tiles.max_side)
    found = nearest(tiles, None, k)
    found.rows[found.rows == ABSENT] = -1
    return found


class _Cells:
    """A `tiles.Schedule` for points whose `probes` are sorted by their first column."""

    def __init__(self, probes: np.ndarray, side: int) -> None:
        numbers, others = np.arange(int(probes.max()) + 2), probes[:, 1:].ravel()
        by_cell = others.argsort(kind="stable")
        self._side, self._starts = side, probes[:, 0].searchsorted(numbers)
        self._visitors = by_cell // max(probes.shape[1] - 1, 1)
        self._first_visitors = others[by_cell].searchsorted(numbers)
        # An odd number of groups fills every round. Tiles of many visitors can be cut finer.
        pairs = thread_count() * (1 + len(others) // len(numbers) // _VISITORS_PER_TILE // 4)
        shares = np.linspace(0, len(probes), min(2 * pairs + 1, _MOST_GROUPS) + 1)
        self._groups = self._starts.searchsorted(shares)

    def __call__(self, stage: str, scan: Callable[..., None], radii: np.ndarray) -> None:
        def own_cell(cell: int, _: int) -> None:
            self._scan(scan, radii, np.arange(*self._starts[cell : cell + 2]), cell, False)

        def meet(pairs: list[tuple[int, int]], number: int, _: int) -> None:
            for visiting, visited in {pairs[number], pairs[number][::-1]}:
                positions = self._starts[self._groups[visiting : visiting + 2]]
                for cell in range(*self._groups[visited : visited + 2]):
                    visitors = self._visitors[slice(*self._first_visitors[cell : cell + 2])]
                    own = visitors[slice(*visitors.searchsorted(positions))]
                    self._scan(scan, radii, own, cell, True)

        run_slices(None, len(self._starts) - 1, 1, own_cell)
        rounds = list(rounds_of_pairs(len(self._groups) - 1))
        for done, pairs in enumerate(rounds, 1):
            run_slices(None, len(pairs), 1, partial(meet, pairs))
            progress.report(stage, done, len(rounds))

    def _scan(
        self,
        scan: Callable[..., None],
        radii: np.ndarray,
        rows: np.ndarray,
        cell: int,
        mirror: bool,
    ) -> None:
        start, stop = self._starts[cell : cell + 2].tolist()
        live = np.flatnonzero(radii[start:stop] != DONE).tolist() if mirror else []
        if len(live) * _POINTS_PER_LIVE_ONE < stop - start:
            for point in live:
                self._scan_tiles(scan, rows, start + point, start + point + 1, True)
            rows, mirror = rows[radii[rows] != DONE], False
        self._scan_tiles(scan, rows, start, stop, mirror)

    def _scan_tiles(
        self, scan: Callable[..., None], rows: np.ndarray, start: int, stop: int, mirror: bool
    ) -> None:
        for top in range(0, len(rows), self._side):
            for left in range(start, stop, self._side):
                columns = slice(left, min(left + self._side, stop))
                scan(rows[top : top + self._side], columns, mirror)
