"""The CPU's loops over sparse rows."""

import numpy as np

from gpuclust.backend import budget, stepping
from gpuclust.backend.cpu import sparse_pairs, sparse_rows
from gpuclust.backend.cpu.index import CpuIndex
from gpuclust.backend.interface import Grid, GroupSums, Ordering
from gpuclust.backend.sparse.interface import Inverted, Least
from gpuclust.backend.sparse.rows import SparseRows

# A block of distances and its transpose, which stay in the last-level cache.
_BLOCK_BYTES, _BYTES_PER_PAIR = 1 << 25, 16


class CpuSparseLoops:
    """See `gpuclust.backend.sparse.interface.SparseLoops`."""

    @property
    def block_pairs(self) -> int:
        return budget.scratch(_BLOCK_BYTES) // _BYTES_PER_PAIR + 1

    def powers(self, X: SparseRows, p: float) -> np.ndarray:
        return sparse_rows.powers(X, p)

    def unit_values(self, X: SparseRows) -> np.ndarray:
        return sparse_rows.unit_values(X)

    def transposed(self, X: SparseRows) -> SparseRows:
        T = X.as_scipy.tocsc()
        rows, bounds = T.indices.astype(np.int32, copy=False), T.indptr.astype(np.int64)
        return X.but(values=T.data, columns=rows, bounds=bounds, width=len(X), longest=len(X))

    def index(self, inverted: Inverted) -> CpuIndex:
        return CpuIndex(sparse_pairs.SparseProduct(inverted))

    def distances(
        self,
        queries: SparseRows,
        inverted: Inverted,
        tolerance: float,
        caps: np.ndarray | None = None,
    ) -> np.ndarray:
        return sparse_pairs.distances(queries, inverted, tolerance, caps)

    def reachability_order(
        self, X: SparseRows, inverted: Inverted | None, core: np.ndarray, limit: float
    ) -> Ordering:
        def distances_from(row: int, caps: np.ndarray) -> np.ndarray:
            query = X[row : row + 1]
            if inverted is not None:
                return self.distances(query, inverted, 0.0, caps)[0]
            reduced = caps.copy()
            reduced[query.columns] = query.values
            return reduced

        return stepping.reachability_order(distances_from, core, limit)

    def products(
        self, X: SparseRows, by_column: np.ndarray, labels: np.ndarray | None
    ) -> np.ndarray:
        return sparse_rows.products(X, by_column, labels)

    def least_excess(self, X: SparseRows, by_column: np.ndarray, squares: np.ndarray) -> Least:
        return sparse_rows.least_excess(X, by_column, squares)

    def center_squares(self, by_column: np.ndarray) -> np.ndarray:
        return sparse_rows.center_squares(by_column)

    def blend(
        self,
        X: SparseRows,
        weights: np.ndarray | None,
        labels: np.ndarray,
        previous: np.ndarray,
        rates: np.ndarray,
        grid: Grid,
    ) -> np.ndarray:
        return sparse_rows.blend(X, weights, labels, previous, rates, grid)

    def group_sums(
        self, X: SparseRows, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> GroupSums:
        return sparse_rows.SparseGroupSums(X, weights, n_groups, grid)
