"""The `KMeansPrimitives` on sparse rows, at the cost of the stored entries. Centres are dense.

Distances to centres are estimated from products. Rows that the estimate cannot decide are measured
against the centres in sparse form. Many rows tie only while the centres are still seeds, and then
that form is small. In k-means++ seeding, a trial reads only the columns in which it has entries.
"""

from functools import cached_property
from typing import Self

import numpy as np

from gpuclust import progress
from gpuclust.backend import summation
from gpuclust.backend.budget import require_room
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.distances import TOLERANCE
from gpuclust.backend.interface.kmeans import CenterSearch
from gpuclust.backend.sparse.loops import (
    UNDERFLOW,
    Inverted,
    SparseDevice,
    SparseLoops,
    invert,
    rounding_error,
)
from gpuclust.backend.sparse.rows import SparseRows, compressed, dense

_ESTIMATE_ERRORS = 64
"""Seeding takes the estimates whose relative error is within this many `rounding_error`."""


def require_room_for_centers(backend: Backend, X: Array, n_centers: int, copies: int = 6) -> None:
    """Refuse the dense centres of sparse rows if they cannot fit.

    `copies` counts the float64 arrays of their size, such as a transpose and the limbs of sums.
    """
    if isinstance(X, SparseRows):
        subject = f"Centres are dense, so {n_centers:,} of them with {X.width:,} columns"
        remedy = (
            "Ask for fewer clusters, drop empty and rare columns, or make the rows narrow with "
            "sklearn.decomposition.TruncatedSVD."
        )
        require_room(backend, 8 * copies * n_centers * X.width, subject, remedy)


class SparseCenterSearch:
    """See `gpuclust.backend.interface.kmeans.CenterSearch`. Labels are those of the dense rows."""

    def __init__(self, device: SparseDevice, X: SparseRows) -> None:
        self._device, self._loops = device, device.loops
        self._X = X.but(angular=False) if X.angular else X
        self._squares = device.loops.powers(X, 2)

    def for_others(self, X: SparseRows) -> Self:
        return type(self)(self._device, X)

    def assign(self, centers: Array) -> Array:
        return self._search(Centers(self._loops, self._X, centers), measured=False)[0]

    def assign_and_measure(self, centers: Array, squares: Array = None) -> tuple[Array, Array]:
        labels, reduced, slack = self._search(Centers(self._loops, self._X, centers, squares))
        loose = self._X.xp.flatnonzero(~(slack < TOLERANCE * reduced))
        if 0 < len(loose) <= 2 * len(centers):  # dense, they cost less than inverting the centres
            offsets = dense(self._X[loose]) - centers[labels[loose]]
            reduced[loose] = (offsets * offsets).sum(axis=1)
        elif len(loose):
            found = center_distances(self._loops, self._X[loose], centers, labels[loose])
            reduced[loose] = found[:, 0]
        return labels, reduced

    def _search(self, prepared: "Centers", measured: bool = True) -> tuple[Array, Array, Array]:
        """Return the labels and, if `measured`, estimates of their distances, and the errors."""
        loops, X, xp = self._loops, self._X, self._X.xp
        with np.errstate(over="ignore", invalid="ignore"):
            labels, first, second = loops.least_excess(
                X, prepared.by_column, prepared.squares, measured
            )
            reduced = first + self._squares
            slack = prepared.slack(self._squares, reduced)
            # A centre whose products overflow would drop out of the ranking.
            sure = (second > first + 2 * slack) & (prepared.squares.max() < 1e300)
        rows = xp.flatnonzero(~sure)
        if len(rows):
            labels[rows], slack[rows] = self._break_ties(X[rows], prepared), np.inf
        return labels, reduced, slack

    def _break_ties(self, X: SparseRows, prepared: "Centers") -> Array:
        index = self._loops.index(prepared.inverted)
        return self._device.dense.search.nearest(index, X, 1).rows[:, 0]


def center_search(device: SparseDevice, X: SparseRows) -> CenterSearch:
    return device.loops.center_search(device, X)


def own_distances(device: SparseDevice, X: SparseRows, centers: Array, labels: Array) -> Array:
    return center_distances(device.loops, X, centers, labels).reshape(-1)


def center_distances(
    loops: SparseLoops, X: SparseRows, centers: Array, labels: Array | None = None
) -> Array:
    """Return reduced distances within `TOLERANCE`: to all centres, or to each row's own."""
    xp, prepared = X.xp, Centers(loops, X, centers)
    squares = loops.powers(X, 2)[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        reduced = prepared.excess(X, labels)
        reduced += squares
        sure = (reduced > prepared.floor(squares)) & (reduced < np.inf)
    loose = xp.unique(xp.flatnonzero(~sure) // reduced.shape[1])
    for start in range(0, len(loose), prepared.rows_at_once):
        rows = loose[start : start + prepared.rows_at_once]
        found = loops.distances(X[rows], prepared.inverted, TOLERANCE)
        own = None if labels is None else labels[rows][:, None]
        reduced[rows] = found if own is None else xp.take_along_axis(found, own, 1)
    return reduced + (squares == 0) if X.angular else reduced


class Centers:
    """Dense centres, arranged for products with sparse rows."""

    def __init__(
        self, loops: SparseLoops, X: SparseRows, centers: Array, squares: Array = None
    ) -> None:
        self._loops, self._xp = loops, X.xp
        self.by_column = X.xp.ascontiguousarray(centers.T, np.float64)
        self.squares = loops.center_squares(self.by_column) if squares is None else squares
        self._error = rounding_error(X.width)
        self.rows_at_once = max(loops.block_pairs() // len(centers), 1)

    def excess(self, X: SparseRows, labels: Array | None) -> Array:
        """Estimate by how much each reduced distance exceeds the row's squared length."""
        excess = self._loops.products(X, self.by_column, labels)
        excess *= -2
        excess += self.squares if labels is None else self.squares[labels][:, None]
        return excess

    def slack(self, squares: Array, reduced: Array) -> Array:
        """Bound an estimate's error. A centre is no longer than the row and the distance are."""
        return 2 * self._error * (squares + self._xp.abs(reduced)) + UNDERFLOW

    def floor(self, squares: Array) -> Array:
        """Return the estimate above which `slack` is within `TOLERANCE`."""
        room = TOLERANCE - 2 * self._error
        return (2 * self._error * squares + UNDERFLOW) * (1 / room if room > 0 else np.inf)

    @cached_property
    def inverted(self) -> Inverted:
        postings = compressed(self._xp, self.by_column)
        centers = self._loops.transposed(postings)
        centers = centers.but(longest=int(self._xp.diff(centers.bounds).max()))
        return Inverted(centers, postings, self._loops.powers(centers, 2), 2)


def greedy_seeds(
    device: SparseDevice, X: SparseRows, weights: Array | None, first: int, uniforms: np.ndarray
) -> Array:
    """See `KMeansPrimitives.greedy_seeds`. The seeds are those of the dense rows."""
    loops, X = device.loops, X.but(angular=False)
    inverted, seeds = invert(loops, X, 2), np.full(len(uniforms) + 1, first, np.int32)
    # Close estimates settle nearly every step. Exact distances catch up when they do not.
    error = min(_ESTIMATE_ERRORS * rounding_error(2 * X.longest), TOLERANCE)
    closest, exact, measured = loops.distances(X[seeds[:1]], inverted, error)[0], None, 0
    for step, _ in progress.slices("seeding", len(uniforms), 1):
        seed = _next_seed(device, inverted, weights, uniforms[step], closest, error)
        while seed is None:
            exact = loops.distances(X[seeds[measured : measured + 1]], inverted, 0.0, exact)[0]
            if (measured := measured + 1) > step:
                seed = _next_seed(device, inverted, weights, uniforms[step], exact, 0.0)
        seeds[step + 1], closest = seed
    return X.xp.asarray(seeds)


def _next_seed(
    device: SparseDevice,
    inverted: Inverted,
    weights: Array | None,
    uniforms: np.ndarray,
    closest: Array,
    error: float,
) -> tuple[int, Array] | None:
    """Return the best trial, and `closest` with it. None if a relative `error` leaves a doubt."""
    xp, loops, X, to_host = device.xp, device.loops, inverted.points, device.dense.to_host

    def potentials(reduced: Array) -> Array:
        return reduced if weights is None else weights * reduced

    scale = summation.potential_scale(float(potentials(closest).max()), len(X))
    running = xp.cumsum((potentials(closest) * scale).astype(np.int64))
    total = int(running[-1])
    # Rounding down takes less than 1 from each potential, on a scale that may be off by two.
    slack = int(8 * error * total) + 8 * len(X) if error else 0
    targets = np.minimum((uniforms * total).astype(np.int64), total - 1)
    ends = xp.asarray(np.concatenate([targets - slack, targets + slack]))
    trials, highest = to_host(xp.searchsorted(running, ends, side="right")).reshape(2, -1)
    if (trials != highest).any():
        return None
    # Rough estimates rule most trials out.
    estimates = loops.distances(X[trials], inverted, TOLERANCE, closest)
    left = to_host(potentials(estimates).sum(axis=1))
    trials = trials[left <= left.min() * (1 + 8 * TOLERANCE) + 4 * len(X) / scale]
    tried, best = loops.distances(X[trials], inverted, error, closest), 0
    if len(trials) > 1:
        left = to_host((potentials(tried) * scale).astype(np.int64).sum(axis=1))
        best = int(left.argmin())
        if error and (trials[left <= left[best] + slack] != trials[best]).any():
            return None
    return trials[best], tried[best]
