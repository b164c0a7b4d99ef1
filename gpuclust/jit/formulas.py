"""The compiled formulas that the CPU back end and the passes over trees must round alike."""

import numpy as np

from gpuclust.jit.compiler import inlined


@inlined
def squared_distance(X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    """Return the reduced Euclidean distance of X[i] and Y[j]."""
    total = 0.0
    for column in range(X.shape[1]):
        difference = np.float64(X[i, column]) - np.float64(Y[j, column])
        total += difference * difference
    return total


@inlined
def precedes(reduced: float, row: int, other_reduced: float, other_row: int) -> bool:
    """Compare two neighbours by (reduced distance, row)."""
    return (reduced < other_reduced) | ((reduced == other_reduced) & (row < other_row))


@inlined
def ward_weight(a: float, b: float) -> float:
    """Return the factor between the squared distance of two centroids and Ward's cost."""
    return 2 * a * b / (a + b)
