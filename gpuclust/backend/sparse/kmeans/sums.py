"""Exact sums of sparse rows by cluster, at the cost of the stored entries."""

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.kmeans import Grid, GroupSums
from gpuclust.backend.sparse.loops import SparseDevice
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.backend.summation import learning_rates


def group_sums(
    device: SparseDevice, X: SparseRows, weights: Array | None, n_groups: int, grid: Grid
) -> GroupSums:
    return device.loops.group_sums(X, weights, n_groups, grid)


def running_means(
    device: SparseDevice,
    X: SparseRows,
    weights: Array | None,
    labels: Array,
    previous: Array,
    counts: np.ndarray,
    grid: Grid,
) -> tuple[Array, np.ndarray]:
    xp, k = device.xp, len(previous)
    # A column of ones gives each centre's weight without limbs for all the columns.
    sums = device.dense.kmeans.group_sums(xp.ones((len(X), 1)), weights, k, grid)
    sums.regroup(labels)
    added = sums.means(xp.zeros((k, 1)), False).summary().weights
    rates = xp.asarray(learning_rates(counts, added))
    return device.loops.blend(X, weights, labels, previous, rates, grid), added
