"""The `ArrayPrimitives` on sparse rows."""

import math

import numpy as np

from gpuclust.backend.counting import count_labels
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.norms import FINITE, Magnitudes
from gpuclust.backend.sparse.loops import SparseDevice, SparseLoops
from gpuclust.backend.sparse.rows import SparseRows


def first_row_outside(
    device: SparseDevice, X: SparseRows, bounds: Magnitudes = FINITE
) -> int | None:
    entry = device.dense.arrays.first_row_outside(X.values[:, None], bounds) if X.size else None
    return None if entry is None else int(X.owners()[entry])


def unit_rows(device: SparseDevice, X: SparseRows) -> SparseRows:
    return X.but(values=device.loops.unit_values(X), dtype=np.dtype(np.float64), angular=True)


def select_rows(device: SparseDevice, X: SparseRows, mask: Array) -> tuple[Array, SparseRows]:
    chosen = X.xp.flatnonzero(mask)
    return chosen, X[chosen]


def spread(device: SparseDevice, X: SparseRows, variance: bool) -> Spread:
    if X.size == 0:
        return Spread(math.inf, 0.0, 0.0)
    extremes = device.dense.arrays.spread(X.values[:, None], False)
    return extremes._replace(variance=_mean_variance(device.loops, X) if variance else 0.0)


def _mean_variance(loops: SparseLoops, X: SparseRows) -> float:
    xp, n, columns = X.xp, len(X), X.columns.astype(np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        means = xp.bincount(columns, X.values, X.width) / n
        squares = float(loops.powers(X, 2).sum()) / n
        excess = squares - float((means * means).sum())
        if excess > squares / 16:  # sparse columns seldom lie so far from zero that this cancels
            return excess / X.width
        offsets = means[columns]
        offsets -= X.values
        offsets *= offsets
        absent = (n - count_labels(xp, columns, X.width)) * means * means
        return float(offsets.sum() + absent.sum()) / n / X.width
