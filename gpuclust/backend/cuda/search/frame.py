"""Chooses, from a sample, how points are centred and scaled for fp16, or that they should not be.

`kernels/search/product_bound.cuh` holds in any frame. A poor one only costs more rechecks.
"""

import math
from typing import NamedTuple

import numpy as np

PANEL_WIDTH = 64
SAMPLE_ROWS = 64
# A typical point's largest coordinate lands here, 1,000 times below where values are clamped.
_TYPICAL = 32.0
_CLAMP = 32768.0
# An exact recheck costs some twenty times a pair's share of a difference tile.
_MOST_UNRESOLVED = 0.03


class Frame(NamedTuple):
    """Points become (x - center) * scale. `slack` is the bound's allowance for accumulation."""

    center: np.ndarray
    scale: float
    slack: float


def panel_count(width: int) -> int:
    """Return the number of panels that hold a point."""
    return -(-width // PANEL_WIDTH)


def fit_frame(sample: np.ndarray) -> Frame | None:
    """Return the frame of a sample, or None where the bound's own arithmetic would not hold."""
    slack = 2.25 * (panel_count(sample.shape[1]) * PANEL_WIDTH + 32) * 2.0**-23
    # An order statistic ignores outliers, and is a value that the points' dtype can hold.
    center = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(over="ignore"):
        extents = np.sort(np.abs(sample - center).max(axis=1))
    extents = extents[extents > 0]
    spread = extents[len(extents) // 2] if len(extents) else 1.0
    if not 1e-30 < spread < 1e30 or slack > 0.02:
        return None
    return Frame(center, math.ldexp(_TYPICAL, -math.frexp(spread)[1]), slack)


def resolves(frame: Frame, sample: np.ndarray) -> bool:
    """Tell whether fp16 products can tell nearly all the sample's pairs apart.

    They cannot when distances are tiny beside the distance from the centre, as with timestamps or
    tight groups far apart, nor for points that are clamped.
    """

    def unresolved_share(points: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            scaled = np.clip((points - frame.center) * frame.scale, -_CLAMP, _CLAMP)
        products = scaled @ scaled.T
        sums = np.add.outer(products.diagonal(), products.diagonal())
        unresolved = sums - 2 * products <= 16 * frame.slack * sums
        unresolved[np.abs(scaled).max(axis=1) == _CLAMP] = True
        return float(unresolved.sum() - len(points)) / len(points) ** 2

    if unresolved_share(sample) <= _MOST_UNRESOLVED:
        return True
    # Exact duplicates do no harm: they are certain hits, and surplus copies are left out.
    return unresolved_share(np.unique(sample, axis=0)) <= _MOST_UNRESOLVED
