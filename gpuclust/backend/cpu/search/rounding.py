"""Rounds points to float32, with a proven bound on the distances that their products give.

Points are centred, scaled by a power of two and rounded to float32. Let a and b be two of them,
with D columns, and u = 2**-24. The estimate |a|² + |b|² - 2 a.b, with only the product in float32,
differs from the scaled reduced distance by at most these multiples of u (|a|² + |b|²):

- D / (1 - D u) for the product, in any order of summation (Higham, Accuracy and Stability of
  Numerical Algorithms, section 3.1);
- a little over 4 for rounding the points, which moves their distance by u (|a| + |b|) at most;
- far less than 1 for every float64 step, the reduced distance's own included.

So each point carries its own slack, and an outlier loosens only its own pairs. A small absolute
slack covers underflow.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.arrays import rows_per_slice
from gpuclust.backend.cpu.distances.estimates import UNDERFLOW
from gpuclust.backend.cpu.distances.frames import Frame
from gpuclust.jit.compiler import compiled, read_only
from gpuclust.jit.threads import run_slices

MAX_SQUARED_NORM = 2.0**100
"""Beyond this, float32 products could overflow."""


class Rounded(NamedTuple):
    """Points in float32, and their squared norms less and plus their slack, which may be infinite.

    A reduced distance times scale² lies between `lower[i] + lower[j] - 2 points[i].points[j]` and
    the same with `upper`.
    """

    points: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def round_points(X: np.ndarray, frame: Frame) -> Rounded:
    """Round the points, and work out each one's slack."""
    rounded = Rounded(np.empty(X.shape, np.float32), np.empty(len(X)), np.empty(len(X)))
    run_slices(None, len(X), rows_per_slice(X), partial(_round, read_only(X), frame, rounded))
    return rounded


@compiled
def _round(X: np.ndarray, frame: Frame, out: Rounded, start: int, stop: int) -> None:
    columns = X.shape[1]
    roundings = (columns + 8) * 2.0**-24
    relative = roundings / (1 - roundings) if roundings < 0.5 else np.inf
    for i in range(start, stop):
        point, norm = out.points[i], 0.0
        for column in range(columns):
            point[column] = (X[i, column] - frame.origin[column]) * frame.scale
            norm += np.float64(point[column]) * point[column]
        slack = relative * norm + UNDERFLOW * columns
        if not norm + slack < MAX_SQUARED_NORM:
            for column in range(columns):
                point[column] = 0
            norm, slack = 0.0, np.inf
        out.lower[i], out.upper[i] = norm - slack, norm + slack
