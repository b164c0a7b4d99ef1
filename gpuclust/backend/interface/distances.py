"""Matrices of distances, and their sums over segments of consecutive points."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array
from gpuclust.backend.norms import Custom, Form

TOLERANCE = 1e-7
"""The relative error allowed in a reduced distance that is reported and decides nothing."""

TakeTile = Callable[[slice, slice, Array], None]
"""Receives rows, columns and their float64 distances, perhaps on several threads at once."""


class Band(NamedTuple):
    """Distances from the points `start` to `stop` to each segment: float64 (segment, point)."""

    start: int
    stop: int
    sums: Array
    least: Array | None
    most: Array | None


class SegmentDistances(Protocol):
    """Distances among points in a fixed order, reduced over segments of consecutive points.

    Results are within 1e-6 relative of the exact ones, and the same bits on every call.
    """

    @property
    def stride(self) -> int:
        """A new segment must start at every multiple of this."""

    def bands(self, bounds: Array, extremes: bool) -> Iterator[Band]:
        """Cover the points with bands that fit the budget. Only `extremes` gives more than sums.

        Segment s holds the points from `bounds[s]` to `bounds[s + 1]`, which is a host array. If
        the segments end before the last point, only the points after them are covered.
        """


class DistancePrimitives(Protocol):
    """`backend.distances`."""

    def reduced(self, X: Array, Y: Array, p: float) -> Array:
        """Return the float64 matrix of reduced distances, exact. The dtypes may differ."""

    def within(self, X: Array, Y: Array, p: float, limit: float) -> Array:
        """Return the mask of the pairs that a search within the reduced `limit` would find."""

    def in_tiles(self, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile) -> None:
        """Hand over the matrix of distances, within `TOLERANCE`, in tiles that fit the budget.

        A `Y` of None means `X`, and makes the matrix symmetric to the bit, with a zero diagonal.
        """

    def by_segment(
        self, X: Array, order: Array, norm: float | Custom, form: Form
    ) -> SegmentDistances:
        """Prepare the points `X[order]`. `order` is int64."""

    def matrix_by_segment(self, D: Array, order: Array) -> SegmentDistances:
        """Prepare the points `order` of a square matrix, whose row i holds the distances from i."""

    def sum_segments(self, values: Array, members: Array, bounds: Array) -> Array:
        """Return in row s the sum of the float64 rows `values[members[bounds[s]:bounds[s + 1]]]`.

        `members` and `bounds` are host arrays.
        """
