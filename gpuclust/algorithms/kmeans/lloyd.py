"""k-means by Lloyd's (1982) iteration, and its spherical form (Dhillon and Modha 2001)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend import summation
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.interface.kmeans import GroupSummary, GroupSums
from gpuclust.backend.sparse.rows import dense

MAX_MAGNITUDE = 1e95
"""For coordinates and weights: a weighted squared distance must stay finite in long sums."""


class Partition(NamedTuple):
    """float64 centres, each point's nearest, and the weighted sum of squared distances to it.

    `n_used` counts the centres that some point with weight has as its label.
    """

    centers: Array
    labels: Array
    inertia: float
    n_iter: int
    n_used: int


def inertia(
    backend: Backend, X: Array, weights: Array | None, centers: Array, labels: Array
) -> float:
    """Return the weighted sum of squared distances from the points to their own centres."""
    return backend.arrays.total(backend.kmeans.own_distances(X, centers, labels), weights)


def rounded(centers: Array, dtype: Any) -> Array:
    """Return float64 centres that `dtype` holds exactly."""
    return centers.astype(dtype, copy=False).astype(np.float64, copy=False)


def check_magnitude(name: str, largest: float) -> None:
    """Refuse values whose squares could overflow, in Lloyd's iteration or in seeding before it."""
    if largest > MAX_MAGNITUDE:
        raise ValueError(
            f"{name} holds a value of magnitude {largest:g}, and sums of squares could overflow "
            f"above {MAX_MAGNITUDE:g}. Divide {name} by a constant."
        )


def weight_spread(backend: Backend, weights: Array | None) -> Spread | None:
    """Return the extreme magnitudes of the weights, which a grid for exact sums must cover."""
    return None if weights is None else backend.arrays.spread(weights[:, None], variance=False)


def checked_grid(of_points: Spread, dtype: np.dtype, of_weights: Spread | None) -> summation.Grid:
    """Return the grid for exact sums of such points, unless their squares could overflow."""
    check_magnitude("X", of_points.largest)
    if of_weights is not None:
        check_magnitude("sample_weight", of_weights.largest)
    return summation.grid_for(of_points, dtype, of_weights)


class Scatter(NamedTuple):
    """A number of rows, their mean on the host, and the mean variance of their columns."""

    n_rows: int
    mean: np.ndarray
    variance: float


def scatter_of_weighted(backend: Backend, X: Array, weights: Array, spread: Spread) -> Scatter:
    """Measure the rows that have weight, each counted once, without copying them."""
    xp, counted = backend.xp, (weights > 0).astype(np.float64)
    labels, count = xp.zeros(len(X), np.int32), int(backend.arrays.total(counted, None))
    sums = backend.kmeans.group_sums(
        X, counted, 1, checked_grid(spread, X.dtype, Spread(1.0, 1.0, 0.0))
    )
    sums.regroup(labels)
    mean = sums.means(xp.zeros((1, X.shape[1]), np.float64), False).centers
    squares = inertia(backend, X, counted, mean, labels)
    return Scatter(count, backend.to_host(mean)[0], squares / max(count, 1) / X.shape[1])


class Farthest(NamedTuple):
    """The rows farthest from their centres, on the host. `on_center`: even the first is at 0."""

    rows: np.ndarray
    reduced: np.ndarray
    on_center: bool


def farthest_rows(
    backend: Backend, X: Array, weights: Array | None, centers: Array, labels: Array, count: int
) -> Farthest:
    """Return up to `count` rows with weight, of which there must be one. Ties go to the lowest."""
    xp, reduced = backend.xp, backend.kmeans.own_distances(X, centers, labels)
    if weights is not None:
        reduced = xp.where(weights > 0, reduced, -1.0)
    least = max(float(xp.sort(reduced)[-min(count, len(X))]), 0.0)
    rows = xp.concatenate([xp.flatnonzero(reduced > least), xp.flatnonzero(reduced == least)])
    distances, rows = backend.to_host(reduced[rows[:count]]), backend.to_host(rows[:count])
    order = np.argsort(-distances, kind="stable")
    first = int(rows[order[0]])
    point, center = dense(X[first : first + 1])[0], centers[int(labels[first])]
    on_center = np.allclose(backend.to_host(point), backend.to_host(center), 2.0**-48, atol=0)
    return Farthest(rows[order], distances[order], on_center)


def relabeled(backend: Backend, labels: Array, rows: np.ndarray, groups: np.ndarray) -> Array:
    """Return a copy of `labels` in which the `rows` have these `groups`."""
    moved = labels.copy()
    moved[backend.asarray(rows)] = backend.asarray(groups, np.int32)
    return moved


def label_weights(backend: Backend, labels: Array, weights: Array | None, count: int) -> np.ndarray:
    """Return on the host the weight of the rows that have each of `count` labels."""
    host = None if weights is None else backend.to_host(weights)
    return np.bincount(backend.to_host(labels), host, count)


def renumbering(ours: np.ndarray, theirs: np.ndarray, n_groups: int) -> np.ndarray | None:
    """Return their label for each of ours, or -1 if it is unused. None if one has several."""
    numbers = np.full(n_groups, -1, np.int32)
    numbers[ours] = theirs
    return numbers if np.array_equal(numbers[ours], theirs) else None


class LloydLoop(ABC):
    """The iteration, over rows that a subclass holds. Only the subclass looks inside labels.

    `tol` is relative to the mean variance of the columns, over the rows that have weight.
    `spherical` keeps centres at length 1. `log`, if given, receives a line for each iteration.
    """

    def __init__(
        self,
        backend: Backend,
        dtype: np.dtype,
        of_points: Spread,
        of_weights: Spread | None,
        max_iter: int,
        tol: float,
        spherical: bool,
        log: Callable[[str], None] | None,
    ) -> None:
        self._backend = backend
        self._max_iter, self._spherical, self._log = max_iter, spherical, log
        self._max_shift = tol * of_points.variance
        self._grid = checked_grid(of_points, dtype, of_weights)

    def best(self, starts: Iterable[Array], dtype: Any = np.float64) -> Partition:
        """Return the run of least inertia. A run that only renumbers the best does not count."""
        runs = (self.run(start, dtype) for start in starts)
        best = next(runs)
        for run in runs:
            if run.inertia < best.inertia and not self._renumbers(run, best):
                best = run
        return best

    def run(self, centers: Array, dtype: Any = np.float64) -> Partition:
        """Iterate from float64 `centers` until labels repeat or the centres nearly stand still.

        The last centres are rounded to values of `dtype`, and the labels are theirs.
        """
        if self._log:
            self._log("Initialization complete")
        sums = self._sums(len(centers))
        with progress.reporting(None):
            labels = self._assign(centers)
        for iteration in range(self._max_iter):
            if self._log:
                self._log(f"Iteration {iteration}, inertia {self._inertia(centers, labels)}.")
            with progress.reporting(None):
                centers, labels, summary = self._iterate(sums, centers, labels)
            if self._has_converged(iteration, summary):
                break
            progress.report("k-means", min(iteration + 1, self._max_iter - 1), self._max_iter)
        if dtype != np.float64:
            centers = rounded(centers, dtype)
            with progress.reporting(None):
                labels = self._assign(centers)
        progress.report("k-means", self._max_iter, self._max_iter)
        return self._conclude(sums, centers, labels, iteration + 1)

    def _iterate(
        self, sums: GroupSums, previous: Array, labels: Array
    ) -> tuple[Array, Array, GroupSummary]:
        """Return the means of `labels`, the labels that these give, and what changed."""
        sums.regroup(labels)
        centers, wait_for_summary = sums.means(previous, self._spherical)
        # Asked for before the summary is known, so that a device never waits for the host.
        following = self._assign(centers)
        summary = wait_for_summary()
        if not summary.weights.all():
            centers, shift = self._fill_empty(sums, previous, labels, summary.weights == 0)
            following, summary = self._assign(centers), summary._replace(shift=shift)
        return centers, following, summary

    def _fill_empty(
        self, sums: GroupSums, previous: Array, labels: Array, empty: np.ndarray
    ) -> tuple[Array, float]:
        """Return means, and their shift, after each empty cluster took one of the farthest rows."""
        backend = self._backend
        far = self._farthest(previous, labels, int(empty.sum()))
        # The mean of equal rows can miss them by rounding, and moving those would never end.
        rows = far.rows[:0] if far.on_center else far.rows
        sums.regroup(self._relabeled(labels, rows, np.flatnonzero(empty)[: len(rows)]))
        means = sums.means(previous, self._spherical)
        centers, weights = backend.to_host(means.centers), means.summary().weights
        centers[weights == 0] = centers[weights.argmax()]
        # The next iteration counts its changes from the labels that the search gave.
        sums.regroup(labels)
        sums.means(previous, self._spherical).summary()
        return backend.asarray(centers), float(np.square(centers - backend.to_host(previous)).sum())

    def _has_converged(self, iteration: int, summary: GroupSummary) -> bool:
        if summary.changed == 0:
            reason = "strict convergence"
        elif summary.shift <= self._max_shift:
            reason = f"center shift {summary.shift} within tolerance {self._max_shift}"
        else:
            return False
        if self._log:
            self._log(f"Converged at iteration {iteration}: {reason}.")
        return True

    def _conclude(self, sums: GroupSums, centers: Array, labels: Array, n_iter: int) -> Partition:
        # The sums show which labels are in use with far less work than a pass over the labels.
        sums.regroup(labels)
        wait_for_summary = sums.means(centers, self._spherical).summary
        objective, n_used = self._inertia(centers, labels), len(centers)  # one wait serves both
        if not wait_for_summary().weights.all():
            n_used = int(np.count_nonzero(self._sizes(labels, n_used)))
        return Partition(centers, labels, objective, n_iter, n_used)

    @abstractmethod
    def _assign(self, centers: Array) -> Array: ...

    @abstractmethod
    def _sums(self, n_groups: int) -> GroupSums: ...

    @abstractmethod
    def _inertia(self, centers: Array, labels: Array) -> float: ...

    @abstractmethod
    def _sizes(self, labels: Array, n_groups: int) -> np.ndarray: ...

    @abstractmethod
    def _farthest(self, centers: Array, labels: Array, count: int) -> Farthest: ...

    @abstractmethod
    def _relabeled(self, labels: Array, rows: np.ndarray, groups: np.ndarray) -> Array: ...

    @abstractmethod
    def _renumbers(self, run: Partition, other: Partition) -> bool: ...


class Lloyd(LloydLoop):
    """Points on one device, prepared for runs from any number of starts.

    `spread` is that of `X`, if the caller has it.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        weights: Array | None,
        spread: Spread | None = None,
        *,
        max_iter: int,
        tol: float,
        spherical: bool = False,
        log: Callable[[str], None] | None = None,
    ) -> None:
        of_points = spread or backend.arrays.spread(X, variance=tol > 0)
        of_weights = weight_spread(backend, weights)
        if tol > 0 and weights is not None and not weights.all():
            variance = scatter_of_weighted(backend, X, weights, of_points).variance
            of_points = of_points._replace(variance=variance)
        super().__init__(backend, X.dtype, of_points, of_weights, max_iter, tol, spherical, log)
        self._X, self._weights = X, weights
        self._search = backend.kmeans.center_search(X)

    def _assign(self, centers: Array) -> Array:
        return self._search.assign(centers)

    def _sums(self, n_groups: int) -> GroupSums:
        return self._backend.kmeans.group_sums(self._X, self._weights, n_groups, self._grid)

    def _inertia(self, centers: Array, labels: Array) -> float:
        return inertia(self._backend, self._X, self._weights, centers, labels)

    def _sizes(self, labels: Array, n_groups: int) -> np.ndarray:
        return label_weights(self._backend, labels, self._weights, n_groups)

    def _farthest(self, centers: Array, labels: Array, count: int) -> Farthest:
        return farthest_rows(self._backend, self._X, self._weights, centers, labels, count)

    def _relabeled(self, labels: Array, rows: np.ndarray, groups: np.ndarray) -> Array:
        return relabeled(self._backend, labels, rows, groups)

    def _renumbers(self, run: Partition, other: Partition) -> bool:
        # Most runs differ within the first rows, and then the rest stays on the device.
        for rows in (slice(4096), slice(None)):
            ours, theirs = (self._backend.to_host(p.labels[rows]) for p in (run, other))
            if renumbering(ours, theirs, len(run.centers)) is None:
                return False
        return True
