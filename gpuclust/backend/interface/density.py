"""Neighbourhoods of one radius for DBSCAN and its relatives, and the ordering of OPTICS."""

from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array
from gpuclust.backend.interface.search import Index
from gpuclust.backend.norms import Custom, Grouped


class Neighborhoods(Protocol):
    """For each indexed point, the points within one limit of it, itself always included.

    The pairs are never stored. An instance may remember what `core_points` saw, so that
    `components` of the very array that it returned needs no second search.
    """

    def core_points(self, weights: Array | None, enough: int) -> Array:
        """Return a mask of the points whose neighbours weigh at least `enough` together.

        `weights` are int64, may be zero or negative, and their magnitudes sum to less than 2**62.
        None gives every point the weight 1.
        """

    def components(self, members: Array) -> Array:
        """Join the `members` (a mask) that are neighbours, and label every point.

        A member gets the lowest row of its connected component. DBSCAN's border rule labels the
        others: each gets the lowest label among the members in its neighbourhood, or -1.
        """


class Ordering(NamedTuple):
    """The rows in the order taken; by row, the reduced reachability and the row that gave it."""

    rows: Array
    reach: Array
    predecessors: Array


class DensityPrimitives(Protocol):
    """`backend.density`."""

    def neighborhoods(self, index: Index, limit: float) -> Neighborhoods:
        """Return the neighbourhoods of reduced distance <= `limit`, which may be infinite."""

    def weigh_within(
        self, index: Index, queries: Array, limit: float, weights: Array | None, cap: int
    ) -> Array:
        """Return the int64 weight of the points within `limit` of each query, or `cap` if less.

        `weights` are as in `Neighborhoods.core_points`. With a negative one, `cap` must be 2**62.
        """

    def lowest_within(self, index: Index, queries: Array, limit: float, values: Array) -> Array:
        """Return each query's lowest value among the points within `limit`, or -1.

        `values` holds one int32 for each point. Points with a negative value are ignored.
        """

    def number_components(self, roots: Array) -> Array:
        """Turn the labels of `Neighborhoods.components` into int64 numbers from 0, in order."""

    def reachability_order(
        self, X: Array, norm: float | Custom | None, core: Array, limit: float
    ) -> Ordering:
        """Take every row in turn, the one of least (reachability, row) first.

        Reachability starts infinite, without a predecessor. A row that is taken offers the others
        the greater of their reduced distance and its `core`; an offer counts if it is lower and at
        most `limit`. A `norm` of None makes `X` a matrix of distances.
        """

    def expand_by_value(
        self, X: Array, norm: Grouped, core: Array, values: Array, tolerance: float
    ) -> Array:
        """Return each point's ST-DBSCAN cluster as its lowest core row, or -1. Host only.

        Core rows that are in no cluster begin one, in ascending order. A cluster's core points
        offer their neighbours in the order in which they joined, each by ascending row. A
        neighbour joins if its float64 value is within `tolerance` of the cluster's mean so far.
        """
