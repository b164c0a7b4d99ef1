"""The basins around the peaks of a density on a graph (Chazal, Guibas, Oudot and Skraba 2013)."""

import numpy as np

from gpuclust.jit.compiler import compiled
from gpuclust.jit.union_find import find, singletons


def basins(
    density: np.ndarray,
    rows: np.ndarray,
    saddles: np.ndarray,
    prominence: float,
    min_size: int,
) -> np.ndarray:
    """Return the basin of each row, numbered from 0.

    Row i has edges to `rows[i]`, at the densities `saddles[i]`. From the densest edge down, two
    basins merge unless both peaks stand `prominence` above it and both have `min_size` rows.
    """
    n = len(rows)
    # Among equal saddles the nearer neighbour is first, so a row joins its nearest denser one.
    places, heads = np.divmod(np.argsort(-saddles.T.ravel(), kind="stable"), n)
    peaks, sizes = density.copy(), np.ones(n, np.int64)
    edges = heads, rows[heads, places].astype(np.int64), saddles[heads, places] + prominence
    roots = singletons(n)
    _flood(*edges, peaks, sizes, min_size, roots)
    return np.unique(roots, return_inverse=True)[1]


@compiled
def _flood(
    heads: np.ndarray,
    tails: np.ndarray,
    bars: np.ndarray,
    peaks: np.ndarray,
    sizes: np.ndarray,
    min_size: int,
    parents: np.ndarray,
) -> None:
    for edge in range(len(heads)):
        a, b = find(parents, heads[edge]), find(parents, tails[edge])
        if a != b and (min(peaks[a], peaks[b]) <= bars[edge] or min(sizes[a], sizes[b]) < min_size):
            parents[max(a, b)] = min(a, b)
            peaks[min(a, b)], sizes[min(a, b)] = max(peaks[a], peaks[b]), sizes[a] + sizes[b]
    for row in range(len(parents)):
        parents[row] = find(parents, row)
