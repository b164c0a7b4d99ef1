"""Input for the methods that need every distance: points, or a square or condensed matrix."""

import math
import warnings
from types import ModuleType
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from gpuclust.backend import norms
from gpuclust.backend.batches import pair_slices, values_per_row
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.norms import Form
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import read_array, to_host
from gpuclust.inputs.metrics import Metric, Precomputed, require_every_pair, require_square
from gpuclust.inputs.parameters import InputError

_MIRRORED_ROWS = 256


def read_condensed(values: Any, name: str) -> np.ndarray:
    """Return the square matrix of distances listed as `scipy.spatial.distance.pdist` lists them."""
    listed = to_host(read_array(values, name))
    n = math.isqrt(2 * len(listed)) + 1
    if n * (n - 1) != 2 * len(listed) or n == 1:
        raise InputError(
            f"A 1D {name} must be a condensed matrix of n (n - 1) / 2 distances, but it has "
            f"{len(listed)}. For points with one feature, pass {name}.reshape(-1, 1)."
        )
    return squareform(listed)


def warn_of_distances_as_points(metric: Metric, matrix: Array) -> None:
    """Warn, as SciPy does, of points that look like a square matrix of distances."""
    n, width = matrix.shape
    if n != width or n == 1 or metric.form == Form.GIVEN or isinstance(matrix, SparseRows):
        return
    corner = to_host(matrix[:_MIRRORED_ROWS, :_MIRRORED_ROWS]).astype(np.float64)
    rounding = 1e-6 * corner.max()
    if not (0 < rounding < math.inf and corner.min() >= -rounding):
        return
    if max(corner.diagonal().max(), np.abs(corner - corner.T).max()) <= rounding:
        from scipy.cluster.hierarchy import ClusterWarning  # slow to import, and seldom needed

        warnings.warn(
            "X is square and symmetric with a zero diagonal, like a matrix of distances, but its "
            "rows are clustered as points. If it holds distances, pass metric='precomputed'.",
            ClusterWarning,
            stacklevel=3,
        )


def paired(
    backend: Backend, metric: Metric, matrix: Array, squared: bool = False
) -> tuple[Array, Form]:
    """Return `summable_points` and their form, or the matrix of points without a dense norm."""
    points = summable_points(backend, metric, matrix, squared)
    if metric.form == Form.GIVEN or metric.has_coordinates(points):
        return points, metric.form
    n = len(points)
    if 8 * n * n > (budget := backend.scratch_bytes()):
        raise MemoryError(
            f"With sparse input or a metric that is no p-norm, this method needs a matrix of "
            f"{8e-9 * n * n:.3g} GB, and {backend.name} can spare {1e-9 * budget:.3g} GB. Choose "
            "single linkage or HDBSCAN, which need none, or dense rows from TruncatedSVD."
        )
    distances = backend.xp.empty((n, n), np.float64)
    cost = metric.pair_cost(values_per_row(points))
    for start, stop in pair_slices(backend, "distances", n, points, cost):
        distances[start:stop] = metric.distances(backend, points[start:stop], points)
    return _mirror(backend.xp, distances), Form.GIVEN


def summable_points(
    backend: Backend, metric: Metric, matrix: Array, squared: bool = False
) -> Array:
    """Return the metric's points, whose distances, or their squares, can be summed in float64.

    Precomputed distances come back as a new symmetric float64 matrix made of the upper triangle.
    """
    points = metric.checked(backend, matrix)
    n, width = points.shape
    low, high = float(points.min()), float(points.max())
    if not math.isfinite(4.0 * n * width * norms.power(high - low, 2 if squared else metric.p)):
        raise InputError(
            f"X ranges from {low:g} to {high:g}, so sums of its distances overflow float64. "
            "Divide X by a constant, which scales the heights and leaves the tree as it is."
        )
    if not isinstance(metric, Precomputed):
        return points
    return _mirror(backend.xp, require_square(require_every_pair(points)).astype(np.float64))


def _mirror(xp: ModuleType, mirrored: Array) -> Array:
    """Overwrite the lower triangle with the upper, and the diagonal with zeros."""
    n = len(mirrored)
    for start in range(0, n, _MIRRORED_ROWS):
        stop = min(start + _MIRRORED_ROWS, n)
        below = xp.arange(start, stop)[:, None] > xp.arange(stop)
        band = mirrored[start:stop, :stop]
        band[...] = xp.where(below, mirrored[:stop, start:stop].T, band)
    xp.fill_diagonal(mirrored, 0)
    return mirrored
