"""Mini-batch k-means (Sculley 2010), with scikit-learn's reassignment, stopping and draws."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.kmeans import CenterSearch, Grid
from gpuclust.backend.sparse.rows import dense

_ROWS_PER_CENTER_BETWEEN_REASSIGNMENTS = 10


class State(NamedTuple):
    """float64 centres; on the host, the weight each has seen; rows since the last reassignment."""

    centers: Array
    counts: np.ndarray
    waited: int = 0
    search: CenterSearch | None = None
    """That of the last batch, which the next one is like."""


class Stepper(NamedTuple):
    """Moves centres by batches whose terms `grid` covers, and whose weights are above 0.

    From time to time, centres that have seen less than `ratio` of the busiest one's weight restart
    at random rows.
    """

    backend: Backend
    grid: Grid
    ratio: float
    rng: np.random.RandomState

    def step(self, state: State, batch: Array, weights: Array | None) -> tuple[State, float]:
        """Return running means that include the batch, and its inertia under the former centres."""
        backend, k = self.backend, len(state.counts)
        search = (
            state.search.for_others(batch) if state.search else backend.kmeans.center_search(batch)
        )
        with progress.reporting(None):
            labels, before = assess(backend, batch, weights, state.centers, search)
        centers, added = backend.kmeans.running_means(
            batch, weights, labels, state.centers, state.counts, self.grid
        )
        counts = state.counts + added
        waited = state.waited + len(batch)
        if waited < _ROWS_PER_CENTER_BETWEEN_REASSIGNMENTS * k and state.counts.all():
            return State(centers, counts, waited, search), before
        self._reassign(centers, counts, batch)
        return State(centers, counts, 0, search), before

    def _reassign(self, centers: Array, counts: np.ndarray, batch: Array) -> None:
        starved = counts < min(self.ratio, 1) * counts.max()
        if not starved.any():
            return
        starved[np.argsort(counts, kind="stable")[len(batch) // 2 :]] = False
        if starved.any():
            rows = self.backend.asarray(self.rng.choice(len(batch), starved.sum(), replace=False))
            centers[self.backend.asarray(np.flatnonzero(starved))] = dense(batch[rows])
            counts[starved] = counts[~starved].min()  # at 0 they would restart again at once


def assess(
    backend: Backend,
    X: Array,
    weights: Array | None,
    centers: Array,
    search: CenterSearch | None = None,
) -> tuple[Array, float]:
    """Return each point's nearest centre, and the inertia."""
    search = search or backend.kmeans.center_search(X)
    labels, reduced = search.assign_and_measure(centers)
    return labels, backend.arrays.total(reduced, weights)


class Descent(NamedTuple):
    """The end of a run, with the smoothed inertia of one row."""

    state: State
    n_steps: int
    mean_inertia: float


class Schedule(NamedTuple):
    """How long a run lasts.

    It ends early when the centres' summed squared shift is at most a positive `max_shift`, or when
    the smoothed inertia has not improved for `patience` steps.
    """

    batch_size: int
    max_steps: int
    max_shift: float
    patience: float


def descend(
    stepper: Stepper,
    X: Array,
    weights: Array | None,
    centers: Array,
    schedule: Schedule,
    log: Callable[[str], None] | None = None,
) -> Descent:
    """Step through random batches. Rows are drawn by weight, and then count alike."""
    backend, size = stepper.backend, schedule.batch_size
    state, memory = State(centers, np.zeros(len(centers))), min(2 * size / (len(X) + 1), 1)
    smoothed, least, stalled = math.nan, math.inf, 0
    batches = _batches(backend, X, weights, size, stepper.rng)
    for _, step in progress.slices("mini-batches", schedule.max_steps, 1):
        former, (state, total) = state, stepper.step(state, next(batches), None)
        # The first batch only measures the start, so smoothing begins with the second.
        smoothed = total / size if step <= 2 else smoothed * (1 - memory) + total / size * memory
        if log:
            log(f"Minibatch step {step}/{schedule.max_steps}: smoothed inertia {smoothed}")
        if step == 1:
            continue
        least, stalled = (smoothed, 0) if smoothed < least else (least, stalled + 1)
        if stalled >= schedule.patience or _stands_still(
            backend, former, state, schedule.max_shift
        ):
            break
    progress.report("mini-batches", schedule.max_steps, schedule.max_steps)
    return Descent(state, step, smoothed)


def _stands_still(backend: Backend, former: State, state: State, max_shift: float) -> bool:
    if max_shift == 0:
        return False
    return bool(np.square(backend.to_host(state.centers - former.centers)).sum() <= max_shift)


def _batches(
    backend: Backend, X: Array, weights: Array | None, size: int, rng: np.random.RandomState
) -> Iterator[Array]:
    """Yield the rows that `rng.choice` would draw, without its pass over the weights each time."""
    if weights is not None:
        running = backend.to_host(weights).cumsum()
        running /= running[-1]
    while True:
        uniforms = rng.random_sample(size)
        rows = uniforms * len(X) if weights is None else running.searchsorted(uniforms, "right")
        yield X[backend.asarray(rows.astype(np.int64))]
