"""Decides between all rows at once and blocks, and sizes the blocks."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuclust.algorithms.blocks import Block
from gpuclust.backend import budget, host_memory, selection
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.arrays import Spread
from gpuclust.inputs import footprint
from gpuclust.inputs.arrays import working_dtype
from gpuclust.inputs.footprint import Cost
from gpuclust.inputs.job import Job, running
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.weights import point_weights, read_weights
from gpuclust.streaming.blocks import Source, StreamedBlocks
from gpuclust.streaming.store import Store

T = TypeVar("T")

# Some 20 ms on PCIe 5: far more than the host spends on a block, and soon enough for Ctrl-C.
_LARGEST_SWEPT_BLOCK = 1 << 30
_FEWEST_ROWS = 16
_ATTEMPTS = 4


class Plan(NamedTuple):
    """One call on its device. `matrices` are its rows, then any others that they are compared to.

    With `pairs`, two blocks meet on the device. `streams` tells whether this input can stream.
    """

    job: Job
    matrices: tuple[Array, ...]
    metric: Metric
    cost: Cost
    pairs: bool
    streams: bool

    def run(
        self,
        whole: Callable[[], T],
        streamed: Callable[[StreamedBlocks], T],
        weights: Callable[[Job], Array | None] | None = None,
        random_state: Any = None,
    ) -> T:
        """Return `whole()` if that fits, and else `streamed(blocks)` with these host `weights`.

        When an allocation fails, the work starts again in smaller blocks, and from the same
        `random_state`.
        """
        if not self.streams:
            return whole()
        backend, matrix = self.job.backend, self.matrices[0]
        needed = self.cost.total(sum(map(len, self.matrices)), self._point_bytes())
        allowed = footprint.shortfall(backend, matrix, needed)
        state = isinstance(random_state, np.random.RandomState) and random_state.get_state(False)
        if allowed is None:
            try:
                return whole()
            except MemoryError:
                allowed = needed  # leaving this clause frees what the attempt still holds
        host_weights = weights(Job(selection.host_of(backend), None)) if weights else None
        source = Source(matrix, working_dtype(*self.matrices), self.metric, host_weights)
        attempts = 0
        while True:
            allowed, attempts = min(allowed, footprint.usable_bytes(backend)), attempts + 1
            if state:
                random_state.set_state(state)
            blocks = self._blocks(source, allowed)
            try:
                with closing(blocks), budget.memory_budget(allowed):
                    return streamed(blocks)
            except MemoryError:
                if attempts == _ATTEMPTS:
                    raise
            allowed //= 2

    def by_rows(self, function: Callable[[Block], T], sample_weight: Any = None) -> list[T]:
        """Call a function, which may be repeated, for the rows as one block or as many."""
        job, matrix = self.job, self.matrices[0]

        def whole() -> list[T]:
            points = self.points()
            return [function(Block(0, points, point_weights(job, sample_weight, points), {}))]

        return self.run(
            whole,
            lambda blocks: blocks.visit("rows", function),
            lambda host: read_weights(host, sample_weight, len(matrix)),
        )

    def points(self) -> Array:
        """Return all rows as checked points on the device."""
        return self.metric.checked(self.job, self.matrices[0])

    def measured(self, variance: bool) -> tuple[Array, Spread]:
        """Return `points` and their `ArrayPrimitives.spread`."""
        if self.metric.keeps_rows:
            return self.job.measured(self.matrices[0], variance)
        points = self.points()
        return points, self.job.backend.arrays.spread(points, variance)

    def _row_bytes(self) -> int:
        return max(map(footprint.row_bytes, self.matrices))

    def _point_bytes(self) -> int:
        # Other metrics make float64 points, and haversine three columns of two.
        return self._row_bytes() if self.metric.keeps_rows else 8 * (self.matrices[0].shape[1] + 1)

    def _blocks(self, source: Source, allowed: int) -> StreamedBlocks:
        backend, cost, row = self.job.backend, self.cost, self._row_bytes()
        # The next block is on its way, and a transformed one lies beside its rows.
        per_row = cost.row_bytes(self._point_bytes()) + cost.per_tile_row
        per_row = (per_row + row * (1 if self.metric.keeps_rows else 2)) * (1 + self.pairs)
        room = allowed - allowed // budget.SCRATCH_SHARE - cost.fixed
        height = int(room / per_row)
        if height < _FEWEST_ROWS:
            least = footprint.in_budget_terms(cost.fixed + _FEWEST_ROWS * per_row)
            raise MemoryError(
                f"{backend.name} ran out of memory: even the smallest blocks need {least}, and the "
                f"memory budget, or what is free, is {budget.in_words(allowed)}. Raise the budget, "
                "free what other arrays and programs hold there, or choose the device 'cpu'."
            )
        if not self.pairs:
            height = min(height, max(_LARGEST_SWEPT_BLOCK // row, 1))
        # On the CPU results share the budget. Beside a GPU they have the host to themselves.
        kept = allowed // 8 if backend.xp is np else host_memory.free_bytes() // 4
        spare = int(room - height * per_row)
        return StreamedBlocks(backend, source, height, spare, Store(source.matrix, kept))


@contextmanager
def planned(
    device: str,
    work: float,
    metric: Metric,
    cost: Cost,
    *matrices: Array,
    pairs: bool = False,
    others: tuple[Array, ...] = (),
    streams: bool = True,
) -> Iterator[Plan]:
    """Like `running` on `matrices` and `others`, for a method that can stream."""
    streams = streams and metric.is_norm
    streams = streams and all(isinstance(array, np.ndarray) for array in (*matrices, *others))
    with running(device, work, *matrices, *others, streams=streams) as job:
        yield Plan(job, matrices, metric, cost, pairs, streams)
