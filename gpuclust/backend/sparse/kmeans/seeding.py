"""k-means seeding by greedy k-means++. A trial reads only the columns in which it has entries."""

import numpy as np

from gpuclust import progress
from gpuclust.backend import summation
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.distances import TOLERANCE
from gpuclust.backend.sparse.loops import SparseDevice, invert
from gpuclust.backend.sparse.rows import SparseRows


def greedy_seeds(
    device: SparseDevice, X: SparseRows, weights: Array | None, first: int, uniforms: np.ndarray
) -> Array:
    """See `KMeansPrimitives.greedy_seeds`. The seeds are those of the dense rows."""
    xp, loops, X, to_host = X.xp, device.loops, X.but(angular=False), device.dense.to_host
    inverted, seeds = invert(loops, X, 2), np.full(len(uniforms) + 1, first, np.int32)

    def potentials(reduced: Array) -> Array:
        return reduced if weights is None else weights * reduced

    closest = loops.distances(X[seeds[:1]], inverted, 0.0)[0]
    for step, _ in progress.slices("seeding", len(uniforms), 1):
        scale = summation.potential_scale(float(potentials(closest).max()), len(X))
        running = xp.cumsum((potentials(closest) * scale).astype(np.int64))
        total = int(running[-1])
        targets = np.minimum((uniforms[step] * total).astype(np.int64), total - 1)
        trials = to_host(xp.searchsorted(running, xp.asarray(targets), side="right"))
        # Estimates rule most trials out. Rounding down takes less than 1 from each potential.
        estimates = loops.distances(X[trials], inverted, TOLERANCE, closest)
        left = to_host(potentials(estimates).sum(axis=1))
        trials = trials[left <= left.min() * (1 + 8 * TOLERANCE) + 2 * len(X) / scale]
        tried, best = loops.distances(X[trials], inverted, 0.0, closest), 0
        if len(trials) > 1:
            best = int((potentials(tried) * scale).astype(np.int64).sum(axis=1).argmin())
        seeds[step + 1], closest = trials[best], tried[best]
    return xp.asarray(seeds)
