"""A back end whose primitives also take `SparseRows` wherever they take points."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.batches import length_batches, values_per_row
from gpuclust.backend.counting import count_labels
from gpuclust.backend.interface import (
    Array,
    Backend,
    CenterSearch,
    Grid,
    GroupSums,
    Index,
    Ordering,
    RunDistances,
    Spread,
)
from gpuclust.backend.norms import FINITE, Magnitudes
from gpuclust.backend.pairs import TOLERANCE, Form, TakeTile, lengths_of
from gpuclust.backend.sparse import seeding
from gpuclust.backend.sparse.centers import SparseCenterSearch, center_distances
from gpuclust.backend.sparse.graph import GraphIndex
from gpuclust.backend.sparse.interface import Inverted, SparseLoops, invert
from gpuclust.backend.sparse.room import require_room
from gpuclust.backend.sparse.rows import SparseRows, compressed
from gpuclust.backend.sparse.runs import SparseRuns

# The peak of a search for each column, whether or not that has entries.
_COLUMN_BYTES = 24


class SparseBackend:
    """See `gpuclust.backend.interface.Backend`. Dense arrays go to the back end inside.

    Results are those for the dense rows, except that a Euclidean distance to a dense centre is
    only within `pairs.TOLERANCE`, and for what `interface` says of angular rows.
    """

    def __init__(self, backend: Backend) -> None:
        self._dense, self.loops = backend, backend.sparse_loops()
        self._latest: tuple[Array, Inverted] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dense, name)

    def first_nonfinite_row(self, X: Array, bounds: Magnitudes = FINITE) -> int | None:
        if not isinstance(X, SparseRows):
            return self._dense.first_nonfinite_row(X, bounds)
        entry = self._dense.first_nonfinite_row(X.values[:, None], bounds) if X.size else None
        return None if entry is None else int(X.owners()[entry])

    def unit_rows(self, X: Array) -> Array:
        if not isinstance(X, SparseRows):
            return self._dense.unit_rows(X)
        return X.but(values=self.loops.unit_values(X), dtype=np.dtype(np.float64), angular=True)

    def distances(self, X: Array, Y: Array, p: float, tolerance: float = 0.0) -> Array:
        xp, sparse = self._dense.xp, (isinstance(X, SparseRows), isinstance(Y, SparseRows))
        if not any(sparse):
            return self._dense.distances(X, Y, p)
        if all(sparse) or p != 2:
            return self.loops.distances(compressed(xp, X), self._inverted(Y, p), tolerance)
        if sparse[0]:
            return center_distances(self.loops, X, Y)
        return xp.ascontiguousarray(center_distances(self.loops, Y, X).T)

    def length_tiles(self, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile) -> None:
        if not (isinstance(X, SparseRows) or isinstance(Y, SparseRows)):
            self._dense.length_tiles(X, Y, p, form, take)
            return

        def measure(some: Array, others: Array) -> Array:
            reduced = self.distances(some, others, p, TOLERANCE)
            return lengths_of(self._dense.xp, reduced, p, form, out=reduced)

        length_batches(self._dense, measure, X, Y, values_per_row(X), take)

    def near(self, X: SparseRows, Y: SparseRows, p: float, limit: float) -> Array:
        """Return the mask of pairs within the reduced `limit`, measuring only the doubtful ones."""
        caps = X.xp.full(len(Y), math.nextafter(limit, math.inf))
        return self.loops.distances(X, self._inverted(Y, p), 0.0, caps) <= limit

    def build_index(self, X: Array, p: float, traversal: str | None = None) -> Index:
        if not isinstance(X, SparseRows):
            return self._dense.build_index(X, p, traversal)
        return self.loops.index(self._inverted(X, p))

    def matrix_index(self, D: Array) -> Index:
        if not isinstance(D, SparseRows):
            return self._dense.matrix_index(D)
        return GraphIndex(self._dense, D)

    def run_distances(self, X: Array, order: Array, p: float, form: Form) -> RunDistances:
        if not isinstance(X, SparseRows):
            return self._dense.run_distances(X, order, p, form)
        return SparseRuns(self._dense, self.loops, X[order], p, form)

    def select_rows(self, X: Array, mask: Array) -> tuple[Array, Array]:
        if not isinstance(X, SparseRows):
            return self._dense.select_rows(X, mask)
        chosen = X.xp.flatnonzero(mask)
        return chosen, X[chosen]

    def center_search(self, X: Array) -> CenterSearch:
        if not isinstance(X, SparseRows):
            return self._dense.center_search(X)
        return SparseCenterSearch(self.loops, X)

    def spread(self, X: Array, variance: bool) -> Spread:
        if not isinstance(X, SparseRows):
            return self._dense.spread(X, variance)
        if X.size == 0:
            return Spread(math.inf, 0.0, 0.0)
        extremes = self._dense.spread(X.values[:, None], False)
        return extremes._replace(variance=_mean_variance(self.loops, X) if variance else 0.0)

    def group_sums(self, X: Array, weights: Array | None, n_groups: int, grid: Grid) -> GroupSums:
        source = self.loops if isinstance(X, SparseRows) else self._dense
        return source.group_sums(X, weights, n_groups, grid)

    def own_distances(self, X: Array, centers: Array, labels: Array) -> Array:
        if not isinstance(X, SparseRows):
            return self._dense.own_distances(X, centers, labels)
        return center_distances(self.loops, X, centers, labels).reshape(-1)

    def greedy_seeds(self, X: Array, weights: Array | None, first: int, uniforms: Array) -> Array:
        if not isinstance(X, SparseRows):
            return self._dense.greedy_seeds(X, weights, first, uniforms)
        return seeding.greedy_seeds(self._dense, self.loops, X, weights, first, uniforms)

    def reachability_order(self, X: Array, p: float | None, core: Array, limit: float) -> Ordering:
        if not isinstance(X, SparseRows):
            return self._dense.reachability_order(X, p, core, limit)
        inverted = None if p is None else self._inverted(X, p)
        return self.loops.reachability_order(X, inverted, core, limit)

    def _inverted(self, Y: Array, p: float) -> Inverted:
        """Invert points, unless they are the last ones again: callers work in batches."""
        if self._latest is None or self._latest[0] is not Y or self._latest[1].p != p:
            subject = f"The lists of rows for {Y.shape[1]:,} sparse columns"
            remedy = "Drop the empty columns, as in X[:, numpy.unique(X.indices)]."
            require_room(self._dense, _COLUMN_BYTES * Y.shape[1], subject, remedy)
            self._latest = Y, invert(self.loops, compressed(self._dense.xp, Y), p)
        return self._latest[1]


def _mean_variance(loops: SparseLoops, X: SparseRows) -> float:
    xp, n, columns = X.xp, len(X), X.columns.astype(np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        means = xp.bincount(columns, X.values, X.width) / n
        squares = float(loops.powers(X, 2).sum()) / n
        excess = squares - float((means * means).sum())
        if excess > squares / 16:  # sparse columns seldom lie so far from zero that this cancels
            return excess / X.width
        offsets = means[columns]
        offsets -= X.values
        offsets *= offsets
        absent = (n - count_labels(xp, columns, X.width)) * means * means
        return float(offsets.sum() + absent.sum()) / n / X.width
