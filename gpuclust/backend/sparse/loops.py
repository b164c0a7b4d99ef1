"""The loops over sparse rows that each tuned back end provides, and their estimate of distance.

Estimate
    A row's power is its reduced distance from the origin. Each column that two rows share adds
    (|a|^p + |b|^p - |a - b|^p) / 2 to their overlap, from left to right; for p = 2 that is taken as
    a b. The two powers less twice the overlap are within `error` times the sum of that result's
    magnitude and the powers, plus `UNDERFLOW`, of the reduced distance.
Angular rows
    Their reduced distance is 2 - 2 u.v, at most 4, so rows that share no column tie exactly. Below
    `NEAR` it comes from differences instead, which puts equal rows at 0. A zero row is at 2 from
    the others, as if it had a column of its own. A search puts it at 4, so it joins no clusters.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from gpuclust.backend.budget import require_room
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.interface.kmeans import CenterSearch, Grid, GroupSums, RunningMeans
from gpuclust.backend.interface.search import Index
from gpuclust.backend.sparse.rows import SparseRows, compressed

UNDERFLOW = 1e-300
NEAR = 2.0**-26
# The peak of a search for each column, whether or not that has entries.
_COLUMN_BYTES = 24


class Inverted(NamedTuple):
    """Points, their transpose, and their powers under the p-norm."""

    points: SparseRows
    postings: SparseRows
    powers: Array
    p: float

    def sides(
        self,
        queries: SparseRows | None,
        searching: bool,
        powers: Callable[[SparseRows, float], Array],
        as_csr: Callable[[SparseRows], Any],
    ) -> dict[str, Any]:
        """Return the members of a back end's `Sides`, by its own `powers` and in its own rows."""
        asked = self.points if queries is None else queries
        terms = math.inf if self.p == math.inf else self.points.longest + asked.longest
        return {
            "queries": as_csr(asked),
            "query_powers": self.powers if queries is None else powers(queries, self.p),
            "points": as_csr(self.points),
            "point_powers": self.powers,
            "postings": as_csr(self.postings),
            "error": rounding_error(terms),  # infinite under Chebyshev's norm
            "empty_distance": (4.0 if searching else 2.0) if self.points.angular else 0.0,
            "own": queries is None,
        }


class Least(NamedTuple):
    """For each row: the int32 place of a least value, that value, and the least of the others."""

    places: Array
    first: Array
    second: Array


class SparseLoops(Protocol):
    """The loops over entries."""

    def block_pairs(self) -> int:
        """Return the most distances worth holding at once."""

    def powers(self, X: SparseRows, p: float) -> Array:
        """Return each row's reduced distance from the origin."""

    def unit_values(self, X: SparseRows) -> Array:
        """Return the values of `ArrayPrimitives.unit_rows`. A zero row stays as it is."""

    def take_rows(self, X: SparseRows, rows: Array) -> SparseRows:
        """See `ArrayPrimitives.take_rows`."""

    def transposed(self, X: SparseRows) -> SparseRows:
        """Return the columns as rows."""

    def index(self, inverted: Inverted) -> Index:
        """Index the points. Queries are sparse as well."""

    def distances(
        self, queries: SparseRows, inverted: Inverted, tolerance: float, caps: Array | None = None
    ) -> Array:
        """Return reduced distances of shape (query, point), each at most its point's cap.

        With `caps`, an angular zero row is at 4 from the others, as in a search.
        """

    def reachability_order(
        self, X: SparseRows, inverted: Inverted | None, core: Array, limit: float
    ) -> Ordering:
        """See `DensityPrimitives.reachability_order`. Without `inverted`, `X` is a graph."""

    def products(self, X: SparseRows, by_column: Array, labels: Array | None) -> Array:
        """Multiply rows by a float64 (column, centre) matrix, summing from left to right.

        Given int32 `labels`, the result has one column: each row's product with its own centre.
        """

    def center_search(self, device: "SparseDevice", X: SparseRows) -> CenterSearch:
        """Return a `kmeans.SparseCenterSearch`, or a subclass with shortcuts."""

    def least_excess(
        self, X: SparseRows, by_column: Array, squares: Array, measured: bool
    ) -> Least:
        """Rank the centres of such a matrix by their `squares` less twice their products.

        `second` may be a lower bound and, unless it is to be `measured`, `first` an upper one.
        """

    def center_squares(self, by_column: Array) -> Array:
        """Return the squared norms of the centres in such a matrix, summed in any order."""

    def running_means(self, *batch: Any) -> RunningMeans:
        """See `KMeansPrimitives.running_means`, whose arguments these are."""

    def group_sums(
        self, X: SparseRows, weights: Array | None, n_groups: int, grid: Grid
    ) -> GroupSums:
        """See `KMeansPrimitives.group_sums`."""


def rounding_error(terms: float) -> float:
    """Bound the relative error of sums of this many terms, eight times over."""
    return (terms + 80) * 2.0**-50


def invert(loops: SparseLoops, X: SparseRows, p: float) -> Inverted:
    """Prepare points for `SparseLoops.index` and `SparseLoops.distances`."""
    return Inverted(X, loops.transposed(X), loops.powers(X, p), p)


class SparseDevice:
    """The first argument of every sparse primitive: the dense back end, and its loops."""

    def __init__(self, dense: Backend, loops: SparseLoops) -> None:
        self.dense, self.loops, self.xp = dense, loops, dense.xp
        self._latest: tuple[Array, Inverted] | None = None

    def inverted(self, Y: Array, p: float) -> Inverted:
        """Invert points, unless they are the last ones again: callers work in batches."""
        if self._latest is None or self._latest[0] is not Y or self._latest[1].p != p:
            subject = f"The lists of rows for {Y.shape[1]:,} sparse columns"
            remedy = "Drop the empty columns, as in X[:, numpy.unique(X.indices)]."
            require_room(self.dense, _COLUMN_BYTES * Y.shape[1], subject, remedy)
            self._latest = Y, invert(self.loops, compressed(self.xp, Y), p)
        return self._latest[1]
