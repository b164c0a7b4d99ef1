"""First parameters for EM. Each way draws from the generator as scikit-learn does."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.kmeans.lloyd import Lloyd, check_magnitude
from gpuclust.algorithms.kmeans.seeding import draw_rows, greedy_kmeans_plusplus
from gpuclust.algorithms.mixture.em import (
    MATRIX_KINDS,
    Mixture,
    covariance_shape,
    estimate,
    maximize,
    with_covariances,
)
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.interface.mixture import Anchors, Moments

METHODS = ("kmeans", "k-means++", "random", "random_from_data")

_BLOCK_VALUES = 2**22


class Starts(NamedTuple):
    """Makes mixtures of `k` components from weighted points."""

    backend: Backend
    X: Array
    weights: Array | None
    k: int
    kind: str
    reg_covar: float

    def draw(self, method: str, rng: np.random.RandomState) -> Mixture:
        """Return a start by one of `METHODS`."""
        if method == "random":
            return self._random(rng)
        if method == "random_from_data":
            host = None if self.weights is None else self.backend.to_host(self.weights)
            return self._from_rows(self.backend.asarray(data_rows(len(self.X), self.k, host, rng)))
        spread = self.backend.arrays.spread(self.X, variance=method == "kmeans")
        check_magnitude("X", spread.largest)
        rows = greedy_kmeans_plusplus(self.backend, self.X, self.k, self.weights, rng)
        return self._kmeans(rows, spread) if method == "kmeans" else self._from_rows(rows)

    def _from_rows(self, rows: Array) -> Mixture:
        means = self.backend.to_host(self.X[rows].astype(np.float64))
        return from_points(means, len(self.X), self.kind, self.reg_covar)

    def _kmeans(self, rows: Array, spread: Spread) -> Mixture:
        lloyd = Lloyd(self.backend, self.X, self.weights, spread, max_iter=300, tol=1e-4)
        found = lloyd.run(self.X[rows].astype(np.float64))
        numbers = self.backend.xp.arange(self.k)
        return self._from_members(
            lambda start, stop: (found.labels[start:stop, None] == numbers).astype(np.float64),
            self.backend.to_host(found.centers),
        )

    def _random(self, rng: np.random.RandomState) -> Mixture:
        members = random_members(self.backend, self.k, rng)
        first = self.backend.to_host(self.X[:1]).astype(np.float64)
        return self._from_members(members, first.repeat(self.k, axis=0))

    def _from_members(self, members: Callable[[int, int], Array], near: np.ndarray) -> Mixture:
        about = partial(member_moments, self.backend, self.X, self.weights, self.k, members)
        return from_moments(about, near, self.kind, self.reg_covar)


def data_rows(n: int, k: int, weights: np.ndarray | None, rng: np.random.RandomState) -> np.ndarray:
    """Return the rows of "random_from_data"."""
    return rng.choice(n, k, replace=False) if weights is None else draw_rows(n, k, weights, rng)


def random_members(
    backend: Backend, k: int, rng: np.random.RandomState
) -> Callable[[int, int], Array]:
    """Return a function that gives random responsibilities to consecutive spans of rows."""
    state = rng.get_state()

    def members(start: int, stop: int) -> Array:
        if start == 0:
            rng.set_state(state)  # a repeated pass needs the same numbers
        shares = rng.uniform(size=(stop - start, k))
        return backend.asarray(shares / shares.sum(axis=1, keepdims=True))

    return members


def from_points(means: np.ndarray, n_rows: int, kind: str, reg_covar: float) -> Mixture:
    """Give each component one row, whose share of all rows is its weight."""
    weights, shape = np.full(len(means), 1 / n_rows), covariance_shape(kind, *means.shape)
    return with_covariances(kind, weights, means, np.zeros(shape), reg_covar)


def from_moments(
    moments_about: Callable[[Anchors], Moments], near: np.ndarray, kind: str, reg_covar: float
) -> Mixture:
    """Take an M-step. `near` has a point for each component, not far from its mean."""
    points = near if kind in MATRIX_KINDS else near.mean(axis=0)
    return maximize(kind, estimate(moments_about, kind, points, near, reg_covar), reg_covar)


def member_moments(
    backend: Backend,
    X: Array,
    weights: Array | None,
    k: int,
    members: Callable[[int, int], Array],
    anchors: Anchors,
) -> Moments:
    """Return the moments under responsibilities that are made a span of rows at a time."""

    def of_span(start: int, stop: int) -> Moments:
        own = None if weights is None else weights[start:stop]
        return backend.mixture.moments(X[start:stop], own)(members(start, stop), anchors)

    spans = progress.slices("first moments", len(X), max(_BLOCK_VALUES // k, 1))
    return reduce(Moments.plus, (of_span(*span) for span in spans))
