"""The objective of UMAP, and the schedule by which a layout descends it.

Places have the shape (n_components, n), in the unit of length at which the curve's `a` is 1.

The paper samples edges by weight and updates in place. Here every row averages the same number of
its own edges, drawn by weight. That divides its gradient by its degree, which leaves the minima
where they are, and keeps a hub from taking longer steps than other rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import curve_fit

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.layout import EDGES_PER_EPOCH, Forces

# These were chosen with `benchmarks.umap_quality`.
_FIRST_RATE, _MOMENTUM = 0.1, 0.8
_REPULSION = 0.5
_FADING_FROM_COLUMNS, _FADING, _FADING_REPULSION = 4, 0.5, 1.0
"""With room to spare, far rows need not push. Left alone, they keep more of their distances."""


class Descent(NamedTuple):
    """UMAP's parameters of the same names. `fitted_curve` gives the first two."""

    a: float
    b: float
    learning_rate: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: int = 5
    clumps: bool = False
    """Whether `min_dist` is 0, as for a density method, whose gaps far repulsion widens."""

    @property
    def unit(self) -> float:
        """The distance at which two rows are half alike."""
        return _rounded(self.a ** (-0.5 / self.b))

    def run(
        self, backend: Backend, places: Array, edges: Array, epochs: int, rng: np.random.RandomState
    ) -> Array:
        """Return the places after so many epochs, over which the rate falls evenly to 0."""
        rates = _FIRST_RATE * self.learning_rate * (np.arange(epochs, 0, -1) / max(epochs, 1))
        negatives = self.negative_sample_rate * EDGES_PER_EPOCH
        fades = len(places) >= _FADING_FROM_COLUMNS and not self.clumps
        repulsion = self.repulsion_strength * (_FADING_REPULSION if fades else _REPULSION)
        forces = Forces(self.b, repulsion, _FADING * fades, negatives, _MOMENTUM)
        return backend.layout.descend(places, edges, forces, rates, draw_seed(rng))


def draw_seed(rng: np.random.RandomState) -> int:
    """Return a seed for the hashes of a primitive."""
    return int(rng.randint(2**31 - 1))


def fitted_curve(min_dist: float, spread: float = 1.0) -> tuple[float, float]:
    """Return the a and b that fit 1 / (1 + a d^2b) to min(1, e^((min_dist - d) / spread))."""
    d = np.linspace(0, 3, 300)
    target = np.minimum(np.exp(min_dist / spread - d), 1)
    a, b = map(_rounded, curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, target)[0])
    return _rounded(a / spread ** (2 * b)), b


def _rounded(number: float) -> float:
    """Keep four digits, so that no library's last bits reach the layout."""
    return float(f"{number:.4g}")
