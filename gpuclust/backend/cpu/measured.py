"""Points whose distances come from a Python function, one tile at a time."""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.cpu.search import Reducer
from gpuclust.backend.cpu.tiles import Tiles, TileScan, scan_tile
from gpuclust.backend.interface import Array

Measure = Callable[[Array, Array], np.ndarray]
"""Returns a new C-contiguous float64 matrix of the symmetric distances between two sets of rows."""


class Measured(Tiles):
    """A `search.Traversal` and a `length_tiles.Source`. A point is always at 0 from itself."""

    name = "measured"
    symmetric = True

    def __init__(self, X: Array, measure: Measure, cost_of_pair: int) -> None:
        super().__init__(len(X), cost_of_pair)
        self.n, self._X, self._measure = len(X), X, measure

    def tile(self, rows: slice | np.ndarray, columns: slice) -> np.ndarray:
        """Return distances among the points."""
        tile = self._measure(self._X[rows], self._X[columns])
        tile[self.order[rows, None] == self.order[columns]] = 0
        return tile

    def _scanner(self, queries: Array | None) -> TileScan:
        def scan(reducer: Reducer, rows: np.ndarray, columns: slice, mirror: bool) -> None:
            if queries is None:
                tile = self.tile(rows, columns)
            else:
                tile = self._measure(queries[rows], self._X[columns])
            scan_tile(tile, reducer, rows, columns.start, mirror)

        return scan
