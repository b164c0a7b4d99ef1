"""Mini-batch k-means (Sculley 2010), with scikit-learn's reassignment, stopping and draws."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import InMemory
from gpuclust.algorithms.kmeans.fitting import Init
from gpuclust.algorithms.kmeans.lloyd import checked_grid, weight_spread
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.kmeans import CenterSearch, Grid
from gpuclust.backend.sparse.rows import dense
from gpuclust.jit.threads import claim_cores

_ROWS_PER_CENTER_BETWEEN_REASSIGNMENTS = 10


class State(NamedTuple):
    """The model between two steps."""

    centers: Array
    counts: np.ndarray
    """The weight that each centre has seen so far."""
    waited: int = 0
    """The rows seen since the last reassignment."""
    search: CenterSearch | None = None
    """The last batch's search, whose preparation the next batch can reuse."""
    squares: Array = None
    """See `RunningMeans.squares`."""


class Stepper(NamedTuple):
    """Moves centres by batches whose terms `grid` covers, and whose weights are above 0.

    From time to time, centres that have seen less than `ratio` of the busiest one's weight restart
    at random rows. `spherical` scales the centres to length 1 after each step.
    """

    backend: Backend
    grid: Grid
    ratio: float
    rng: np.random.RandomState
    spherical: bool = False

    def step(
        self, state: State, batch: Array, weights: Array | None, overwrite: bool = False
    ) -> tuple[State, float]:
        """Return running means that include the batch, and its inertia under the former centres.

        With `overwrite`, the caller has no more use for those.
        """
        backend, k = self.backend, len(state.counts)
        search = (
            state.search.for_others(batch) if state.search else backend.kmeans.center_search(batch)
        )
        with progress.reporting(None):
            labels, reduced = search.assign_and_measure(state.centers, state.squares)
        before = backend.arrays.total(reduced, weights)
        overwrite &= not self.spherical
        centers, added, squares = backend.kmeans.running_means(
            batch, weights, labels, state.centers, state.counts, self.grid, overwrite
        )
        counts = state.counts + added
        waited = state.waited + len(batch)
        if waited >= _ROWS_PER_CENTER_BETWEEN_REASSIGNMENTS * k or not state.counts.all():
            squares = None if self._reassign(centers, counts, batch) else squares
            waited = 0
        if self.spherical:  # a mean of zero has no direction, and its centre stays
            units = backend.arrays.unit_rows(centers)
            centers = backend.xp.where(backend.xp.isnan(units), state.centers, units)
            squares = None
        return State(centers, counts, waited, search, squares), before

    def _reassign(self, centers: Array, counts: np.ndarray, batch: Array) -> bool:
        """Restart the starved centres in place, and tell whether there were any."""
        starved = counts < min(self.ratio, 1) * counts.max()
        if not starved.any():
            return False
        starved[np.argsort(counts, kind="stable")[len(batch) // 2 :]] = False
        if starved.any():
            rows = self.backend.asarray(self.rng.choice(len(batch), starved.sum(), replace=False))
            centers[self.backend.asarray(np.flatnonzero(starved))] = dense(batch[rows])
            counts[starved] = counts[~starved].min()  # at 0 they would restart again at once
        return bool(starved.any())


def assess(
    backend: Backend, X: Array, weights: Array | None, centers: Array
) -> tuple[Array, float]:
    """Return each point's nearest centre, and the inertia."""
    labels, reduced = backend.kmeans.center_search(X).assign_and_measure(centers)
    return labels, backend.arrays.total(reduced, weights)


class Settings(NamedTuple):
    """The parameters of `MiniBatchKMeans`. `patience` is `max_no_improvement`, or infinity."""

    init: Init
    init_size: int | None
    n_init: int
    batch_size: int
    max_iter: int
    tol: float
    patience: float
    reassignment_ratio: float
    log: Callable[[str], None] | None


class Descent(NamedTuple):
    """The end of a fit. The inertia of all rows is estimated from that of the last batches."""

    state: State
    n_steps: int
    n_iter: int
    inertia: float


def fit_minibatch(blocks: InMemory, settings: Settings) -> Descent:
    """Step through random batches from the best start. Rows are drawn by weight.

    The run ends early when the centres' summed squared shift is at most a positive `tol` times the
    mean variance, or when the smoothed inertia has not improved for `patience` steps.
    """
    backend, rows, rng = blocks.backend, _with_weight(blocks), settings.init.rng
    n, size = rows.n_rows, min(settings.batch_size, rows.n_rows)
    spread = rows.block.spread(backend, variance=settings.tol > 0)
    grid = checked_grid(spread, rows.points.dtype, None)
    stepper = Stepper(backend, grid, settings.reassignment_ratio, rng, settings.init.spherical)
    state, max_steps = _best_start(rows, settings), settings.max_iter * n // size
    memory, smoothed, least, stalled = min(2 * size / (n + 1), 1), math.nan, math.inf, 0
    max_shift = settings.tol * spread.variance
    batches = _batches(backend, rows.points, rows.weights, size, rng)
    with claim_cores():  # once, since that takes as long as a small step
        for _, step in progress.slices("mini-batches", max_steps, 1):
            overwrite = step > 1 and not max_shift  # the start may be the caller's own array
            former, (state, total) = state, stepper.step(state, next(batches), None, overwrite)
            # The first batch only measures the start, so smoothing begins with the second.
            smoothed = (
                total / size if step <= 2 else smoothed * (1 - memory) + total / size * memory
            )
            if settings.log:
                settings.log(f"Minibatch step {step}/{max_steps}: smoothed inertia {smoothed}")
            if step == 1:
                continue
            least, stalled = (smoothed, 0) if smoothed < least else (least, stalled + 1)
            is_still = _stands_still(backend, former, state, max_shift)
            if is_still or stalled >= settings.patience:
                if settings.log:
                    reason = (
                        "small centers change" if is_still else "lack of improvement in inertia"
                    )
                    settings.log(f"Converged ({reason}) at step {step}/{max_steps}")
                break
    progress.report("mini-batches", max_steps, max_steps)
    weight = n if rows.weights is None else backend.arrays.total(rows.weights, None)
    return Descent(state, step, -(-step * size // n), smoothed * weight)


def step_once(batch: InMemory, settings: Settings, state: State | None) -> State:
    """Take one step with all these rows, from a new start if there is no `state` yet."""
    backend, rows = batch.backend, _with_weight(batch)
    spread = rows.block.spread(backend, variance=False)
    grid = checked_grid(spread, rows.points.dtype, weight_spread(backend, rows.weights))
    init = settings.init
    stepper = Stepper(backend, grid, settings.reassignment_ratio, init.rng, init.spherical)
    return stepper.step(state or _start(rows, settings), rows.points, rows.weights)[0]


def _with_weight(rows: InMemory) -> InMemory:
    """Leave out rows of weight 0, which would else count in samples, batch sizes and `tol`."""
    if rows.weights is None or rows.weights.all():
        return rows
    return _subset(rows, rows.backend.xp.flatnonzero(rows.weights))


def _subset(rows: InMemory, chosen: Array) -> InMemory:
    weights = None if rows.weights is None else rows.weights[chosen]
    return InMemory(rows.backend, rows.points[chosen], weights)


def _best_start(rows: InMemory, settings: Settings) -> State:
    held_out = _sample(rows, settings)
    starts = [_start(rows, settings) for _ in range(settings.n_init)]
    if len(starts) == 1:
        return starts[0]
    return min(
        starts, key=lambda s: assess(rows.backend, held_out.points, held_out.weights, s.centers)[1]
    )


def _start(rows: InMemory, settings: Settings) -> State:
    is_few = _sample_size(rows, settings) == rows.n_rows
    centers = settings.init.centers(rows if is_few else _sample(rows, settings))
    return State(centers, np.zeros(len(centers)))


def _sample(rows: InMemory, settings: Settings) -> InMemory:
    """Draw the rows for a start, all with the same chance whatever their weights."""
    drawn = settings.init.rng.randint(0, rows.n_rows, _sample_size(rows, settings))
    return _subset(rows, rows.backend.asarray(drawn))


def _sample_size(rows: InMemory, settings: Settings) -> int:
    n, k = rows.n_rows, settings.init.n_clusters
    size = settings.init_size or 3 * min(settings.batch_size, n)
    return int(min(size if size >= k else 3 * k, n))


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
        yield backend.arrays.take_rows(X, backend.asarray(rows.astype(np.int64)))
