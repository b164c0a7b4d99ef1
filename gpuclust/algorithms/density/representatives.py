"""One point to stand for a weighted group of points."""

from collections.abc import Callable

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.distances.groups import group_means
from gpuclust.backend.batches import pair_slices
from gpuclust.backend.interface import Array, Backend


def centroid(backend: Backend, points: Array, weights: Array) -> Array:
    """Return the float64 weighted mean."""
    return group_means(backend, points, backend.xp.zeros(len(points), np.int32), 1, weights)[0]


def medoid(
    backend: Backend, points: Array, weights: Array, distances: Callable[[Array, Array], Array]
) -> int:
    """Return the first point whose weighted sum of distances to the others is least.

    `distances` returns the distances between two sets of points.
    """
    sums = backend.xp.empty(len(points))
    for start, stop in pair_slices(backend, "medoids", len(points), points):
        with progress.reporting(None):
            block = distances(points[start:stop], points)
        sums[start:stop] = (block * weights).sum(axis=1)
    return int(sums.argmin())
