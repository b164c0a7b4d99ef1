"""Fast distances, summed in any order, and their errors.

They may rule a pair out. Only `gpuclust.backend.cpu.distances.exact` decides between close ones.
"""

import math

import numpy as np

from gpuclust.jit.compiler import reordered

UNDERFLOW = 2.0**-100
"""More than all that a float32 sum of squares or products can lose to underflow."""


def relative_error(n_columns: int) -> float:
    """Bound the relative error of `estimate_squared`, with room for a few more roundings."""
    return math.expm1((n_columns + 16) * 2.0**-23)


@reordered
def estimate_squared(X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """Estimate the squared distance of X[i] and Y[j]. It may overflow to infinity."""
    total = np.float32(0)
    for column in range(X.shape[1]):
        difference = X[i, column] - Y[j, column]
        total += difference * difference
    return float(total)


@reordered
def reordered_squared(X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """Return the float64 squared distance of X[i] and Y[j], summed in any order."""
    total = 0.0
    for column in range(X.shape[1]):
        difference = np.float64(X[i, column]) - Y[j, column]
        total += difference * difference
    return total
