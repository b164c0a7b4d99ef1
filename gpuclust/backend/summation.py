"""The definition of the sums that all back ends round alike, whatever the order of their threads.

Limbs
    A term is the float64 product of a weight and a coordinate. Limb j counts units of
    2**(32 j - 1074), a grid that holds every float64 and does not depend on the data. From the
    top limb down, what is left of a term is rounded to a whole number of units, which is added
    to an int64. Nothing is lost, so sums can be merged or undone in any order, and 2**31 terms
    cannot overflow. To read a sum, carries bring each limb into [-2**31, 2**31), which makes the
    limbs unique, and they are added in float64 from the lowest up.
Lane sums
    Term i goes to lane i % 32, in order. Then the upper half of the lanes is added to the lower
    until one is left, as a warp does it.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.interface.kmeans import Grid, GroupSummary, GroupSums, RunningMeans

LIMB_BITS = 32
LANES = 32
_LOWEST_EXPONENT = -1074


class OffsetSums(NamedTuple):
    """Sums of the offsets from the first row: for each column, and of all their squares."""

    columns: np.ndarray
    squares: float

    def variance(self, n_rows: int) -> float:
        """Return the mean of the columns' variances."""
        with np.errstate(over="ignore", invalid="ignore"):
            excess = self.squares / n_rows - float(np.square(self.columns / n_rows).sum())
        return max(excess, 0.0) / len(self.columns)


def grid_for(values: Spread, dtype: np.dtype, weights: Spread | None) -> Grid:
    """Return the limbs that terms below 2**973 need. A weight is the term of coordinate 1."""
    smallest, largest = min(values.smallest, 1.0), max(values.largest, 1.0)
    if weights is not None:
        smallest, largest = smallest * weights.smallest, largest * weights.largest
    digits = np.finfo(dtype if weights is None else np.float64).nmant + 1
    low = math.frexp(smallest)[1] - digits if smallest else _LOWEST_EXPONENT
    first = max(low - _LOWEST_EXPONENT, 0) // LIMB_BITS
    last = (math.frexp(largest)[1] - 1 - _LOWEST_EXPONENT) // LIMB_BITS
    return Grid(math.ldexp(1.0, LIMB_BITS * first + _LOWEST_EXPONENT), last - first + 1)


def top_rounder(grid: Grid) -> float:
    """Return the number r for which (term + r) - r is the term's share of the top limb.

    The last bit of r is worth one unit, so the bits of term + r less those of r count the units.
    """
    return 1.5 * math.ldexp(grid.unit, 52 + LIMB_BITS * (grid.limbs - 1))


def summarize(changed: int, shifts: np.ndarray, weights: np.ndarray) -> GroupSummary:
    """Total the squared shifts of the groups, on the host so that all back ends round alike."""
    return GroupSummary(changed, float(shifts.sum()), weights)


def running_means(
    xp: ModuleType,
    group_sums: Callable[..., GroupSums],
    X: Array,
    weights: Array | None,
    labels: Array,
    previous: Array,
    counts: np.ndarray,
    grid: Grid,
    overwrite: bool = False,
) -> RunningMeans:
    """Compute `KMeansPrimitives.running_means` with a back end's `group_sums`."""
    sums = group_sums(X, weights, len(previous), grid)
    sums.regroup(labels)
    means, summary = sums.means(previous, False)
    added = summary().weights
    rates = xp.asarray(learning_rates(counts, added))[:, None]
    return RunningMeans(previous * (1 - rates) + means * rates, added)


def learning_rates(counts: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Return the share of the way to its batch's mean that each centre moves."""
    return added / np.where(counts + added > 0, counts + added, 1)


def slot_count(size: int) -> int:
    """Return the slots of a `total`: value i joins slot i % count, and 32 slots form a lane sum."""
    return min(-(-size // LANES), 1024) * LANES


def potential_scale(largest: float, n_rows: int) -> float:
    """Return the power of two that gives the largest of this many potentials its bits."""
    exponent = max(math.frexp(largest)[1], -1022)
    return math.ldexp(1.0, min(potential_bits(n_rows) - exponent, 1023))


def potential_bits(n_rows: int) -> int:
    """Return the bits that each of this many potentials may take, so that their sum fits."""
    return 62 - n_rows.bit_length()
