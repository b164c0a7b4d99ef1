"""DBSCAN (Ester, Kriegel, Sander and Xu 1996) over any neighbourhoods."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.density import Neighborhoods


class DensityClusters(NamedTuple):
    """int64 labels with -1 for noise, and the mask of core points."""

    labels: Array
    core: Array


def dbscan(
    backend: Backend, neighborhoods: Neighborhoods, min_weight: float, weights: Array | None = None
) -> DensityClusters:
    """Cluster the points whose neighbourhoods weigh at least `min_weight`.

    Clusters are numbered by their lowest core row, and a border point takes the lowest-numbered
    cluster among its core neighbours. `weights` are float64.
    """
    if weights is None:
        core = neighborhoods.core_points(None, math.ceil(min_weight))
    else:
        core = neighborhoods.core_points(*whole_weights(backend, weights, min_weight))
    return DensityClusters(backend.density.number_components(neighborhoods.components(core)), core)


def whole_weights(backend: Backend, weights: Array, min_weight: float) -> tuple[Array, int]:
    """Scale weights to integers, whose sums do not depend on the order of addition.

    They are rounded up, by at most 2**-60 of their total, so ten weights of 0.1 reach 1.
    """
    scale = weight_scale(min_weight, partial(clipped_magnitude, backend, weights))
    return scale.whole(backend, weights), scale.enough


class WeightScale(NamedTuple):
    """Weights are lowered to `most` and multiplied by `factor`. Then `enough` make a core point."""

    most: float
    factor: float
    enough: int
    has_negative: bool

    def whole(self, backend: Backend, weights: Array) -> Array:
        xp = backend.xp
        return xp.ceil(xp.minimum(weights, self.most) * self.factor).astype(np.int64)


def weight_scale(min_weight: float, magnitude: Callable[[float], float]) -> WeightScale:
    """Return the scale of the weights whose `clipped_magnitude` the function gives."""
    negative = magnitude(0.0)
    # More weight than this decides nothing, and one huge weight would cost the others their bits.
    decisive = min_weight + negative
    factor = 2.0 ** (61 - math.frexp(magnitude(decisive) + min_weight)[1])
    return WeightScale(decisive, factor, math.ceil(min_weight * factor), negative > 0)


def clipped_magnitude(backend: Backend, weights: Array, most: float) -> float:
    """Return the sum of the weights' magnitudes, after lowering them to `most`."""
    return float(backend.xp.abs(backend.xp.minimum(weights, most)).sum())
