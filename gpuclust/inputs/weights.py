"""Reads `sample_weight`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import read_array
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.points import checked_points

Weigher = Callable[[Backend, Any, Array], Array | None]
"""Reads `sample_weight` for some points, as `point_weights` and `signed_weights` do."""


def read_weights(
    backend: Backend, sample_weight: Any, n_samples: int, *, negative: bool = False
) -> Array | None:
    """Return finite float64 weights on the back end, or None for none.

    A single number weighs every row. Weights below zero are refused unless `negative`.
    """
    if sample_weight is None:
        return None
    given = read_array(sample_weight, "sample_weight")
    if given.ndim == 0:
        given = np.full(n_samples, float(given))
    if given.shape != (n_samples,):
        raise InputError(
            f"sample_weight must have the shape ({n_samples},), one weight for each row of X, "
            f"got {tuple(given.shape)}."
        )
    weights = checked_points(backend, given.reshape(-1, 1), "sample_weight", np.float64).reshape(-1)
    if not negative and float(weights.min()) < 0:
        row = int(weights.argmin())
        raise RowError(
            f"Negative values in sample_weight are not allowed: row {{row}} has "
            f"{float(weights[row])}. A weight of 0 leaves a row out.",
            row,
        )
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give at least one row a weight.")
    return weights


def signed_weights(backend: Backend, sample_weight: Any, points: Array) -> Array | None:
    """Return `read_weights` for these points, with negative ones allowed."""
    return read_weights(backend, sample_weight, len(points), negative=True)


def point_weights(backend: Backend, sample_weight: Any, points: Array) -> Array | None:
    """Like `read_weights`, but a zero row under cosine weighs nothing: it can move no centre."""
    weights = read_weights(backend, sample_weight, len(points))
    if not (isinstance(points, SparseRows) and points.angular):
        return weights
    directed = ~points.empty_rows()
    if directed.all():
        return weights
    weights = directed.astype(np.float64) if weights is None else weights * directed
    if not weights.any():
        raise InputError(
            "Every row of X that has a weight is all zeros, and so has no cosine distance. "
            "Check the step that made X, or choose another metric."
        )
    return weights
