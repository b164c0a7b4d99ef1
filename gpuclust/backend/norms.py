"""The definition of distance that every back end and `kernels/common/norms.cuh` follow.

The reduced distance of two points under the p-norm is the float64 sum of `power(abs(difference))`
over the columns from left to right, without fused multiply-adds. For infinite p it is the largest
absolute difference. Radii are raised to the power p; roots are taken only for display.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MAX_WHOLE_POWER = 64


class Magnitudes(NamedTuple):
    """Inclusive bounds on absolute values. Zero is always inside, and infinity never."""

    least: float
    most: float

    def within(self, dtype: Any) -> "Magnitudes":
        """Return the bounds as finite numbers of a float type."""
        top = float(np.finfo(dtype).max)
        return Magnitudes(min(self.least, top), min(self.most, top))


FINITE = Magnitudes(0.0, math.inf)


class Group(NamedTuple):
    """Consecutive columns, their p-norm, and a finite limit on their reduced distance."""

    width: int
    p: float
    limit: float


class Grouped(NamedTuple):
    """A norm whose reduced distance is 0 if every group is within its limit, and else infinite.

    One running sum computes it: after a group's last column the sum becomes 0 or infinity. It never
    falls as a difference grows, so bounds on boxes hold for it as for any p-norm.
    """

    groups: tuple[Group, ...]

    def rules(self) -> list[tuple[float, float, bool]]:
        """Return for each column its finite power, its group's limit, and whether it ends one."""
        return [
            (1.0, limit, True) if p == math.inf else (p, limit, column == width - 1)
            for width, p, limit in self.groups
            for column in range(width)
        ]

    def scales(self) -> list[float]:
        """Return each column's factor into units of its radius, by which trees choose splits."""
        return [1 / (root(limit, p) or 2.0**-30) for p, limit, _ in self.rules()]


Norm: TypeAlias = float | Grouped
"""The p of a p-norm, or groups of columns."""


class Custom(NamedTuple):
    """A symmetric distance that is no norm, and counts as reduced. Only the host can search by it.

    `measure` returns a new C-contiguous float64 matrix for two sets of rows, and `cost` estimates
    the work of one pair in coordinate differences. A point is always at 0 from itself.
    """

    measure: Callable[[Any, Any], Any]
    cost: int


def is_whole(p: float) -> bool:
    """Tell whether powers are repeated products, which every device rounds alike."""
    return 1 <= p <= MAX_WHOLE_POWER and p == int(p)


def power(distance: Any, p: float) -> Any:
    """Turn a distance, or an array of them, into a reduced distance."""
    if p == math.inf:
        return distance
    if not is_whole(p):
        try:
            return distance**p
        except OverflowError:  # Python floats raise where arrays give infinity
            return math.inf
    product = distance
    for _ in range(int(p) - 1):
        product = product * distance
    return product


def root(reduced: Any, p: float) -> Any:
    """Turn a reduced distance, or an array of them, into a distance."""
    return reduced if p in (1, math.inf) else reduced ** (1 / p)


class Form(IntEnum):
    """How to get a metric's distance from the reduced one. `dissimilarities.cuh` mirrors it."""

    REDUCED = 0  # as it is, as for squared Euclidean distance
    ROOT = 1  # its p-th root
    HALF = 2  # half of it: the cosine distance of unit rows
    ARC = 3  # the angle of which it is the squared chord, on the unit sphere
    GIVEN = 4  # none is computed: distances are read from a matrix


def from_reduced(xp: ModuleType, reduced: Any, p: float, form: Form, out: Any = None) -> Any:
    """Return reduced distances as distances. The result may be `out`, or `reduced` itself."""
    if form == Form.HALF:
        return xp.minimum(xp.divide(reduced, 2, out=out), 2.0, out=out)
    if form == Form.ARC:
        return 2 * xp.arcsin(xp.minimum(xp.sqrt(reduced) / 2, 1.0))
    if form != Form.ROOT:
        return reduced
    # A GPU rounds a square root as the host does, but not a power of one half.
    return xp.sqrt(reduced, out=out) if p == 2 else root(reduced, p)
