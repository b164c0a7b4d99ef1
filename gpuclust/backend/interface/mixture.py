"""The E-step of Gaussian mixtures, and the sums for the M-step.

Parameters and sums are float64, on the host.

Densities
    Each of k components gives a point a log-density, in one of two ways. `Gaussians` starts from
    coordinate differences, so it is accurate wherever the points lie. `Quadratics` is one matrix
    product, and so faster, but cancels when a narrow component lies far from the origin.
Responsibilities
    A point's densities divided by their sum. In `Moments`, those below exp(NEGLIGIBLE) of the
    point's largest count as 0, which lets a back end skip most pairs of separated components.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from gpuclust.backend.interface.device import Array

NEGLIGIBLE = -46.0
"""About log(1e-20)."""


class Gaussians(NamedTuple):
    """Component j gives x the log-density constants[j] - |(x - means[j]) factors[j]|² / 2.

    `factors` are upper triangular matrices, of shape (k, d, d), or diagonals, of shape (k, d).
    """

    constants: np.ndarray
    means: np.ndarray
    factors: np.ndarray


class Quadratics(NamedTuple):
    """With y = x - origin, the log-density is constants[j] + linear[j].y + squares[j].y²."""

    constants: np.ndarray
    origin: np.ndarray
    linear: np.ndarray
    squares: np.ndarray


Densities: TypeAlias = Gaussians | Quadratics


class Anchors(NamedTuple):
    """The points from which moments are measured, and whether to multiply all pairs of columns.

    `points` has the shape (k, d). Unless `full`, one point of shape (d,) may serve all components,
    which is faster.
    """

    points: np.ndarray
    full: bool


class Moments(NamedTuple):
    """Sums over rows, for each component, of r, r y and r y² (or r y yᵀ, if the anchors are full).

    r is a row's weight times its responsibility, and y its offset from the component's anchor.
    `log_likelihood` is the weighted sum of the logarithms of the rows' summed densities.
    """

    counts: np.ndarray
    first: np.ndarray
    second: np.ndarray
    log_likelihood: float

    def plus(self, other: "Moments") -> "Moments":
        """Return the moments of two sets of rows together. They must share their anchors."""
        return Moments._make(map(operator.add, self, other))


MomentSource: TypeAlias = Callable[[Densities | Array, Anchors], Moments]
"""Sums the moments of fixed rows, in one pass and in an order that is fixed for each device.

The first argument gives the responsibilities, or is their (n, k) matrix: then the likelihood is 0.
"""


class MixturePrimitives(Protocol):
    """`backend.mixture`."""

    def posteriors(self, X: Array, densities: Densities) -> tuple[Array, Array]:
        """Return each point's log-likelihood, and the (n, k) responsibilities, in float64."""

    def moments(self, X: Array, weights: Array | None) -> MomentSource:
        """Prepare passes over these points. The result may hold scratch memory between them."""
