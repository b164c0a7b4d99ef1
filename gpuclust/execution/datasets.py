"""Runs an algorithm on the caller's rows: in memory if they fit, and otherwise streamed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import numpy as np

from gpuclust.algorithms.blocks import InMemory
from gpuclust.backend import budget, host_memory
from gpuclust.backend.interface import Array, Backend
from gpuclust.execution import footprint, selection
from gpuclust.execution.footprint import Footprint
from gpuclust.execution.job import Job, running
from gpuclust.execution.store import Store
from gpuclust.execution.streaming import HostRows, StreamedBlocks
from gpuclust.inputs.arrays import working_dtype
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import checked_points, points_and_spread, to_device
from gpuclust.inputs.weights import Weigher, signed_weights

T = TypeVar("T")

# Some 20 ms on PCIe 5: far more than the host spends on a block, and soon enough for Ctrl-C.
_LARGEST_SWEPT_BLOCK = 1 << 30
_FEWEST_ROWS = 16
_ATTEMPTS = 4


@dataclass(eq=False)
class Dataset:
    """A result of `read_matrix`, and how to make weighted points of it."""

    matrix: Array
    metric: Metric
    sample_weight: Any = None
    weigh: Weigher = signed_weights
    _: KW_ONLY
    name: str = "X"
    variance: bool | None = None
    """The argument with which the algorithm will call `Block.spread`, so that one pass can serve
    both that and the check of the rows."""
    selects: bool = False
    """Whether the algorithm will call `LocalBlocks.select`."""
    is_fitted: bool = False
    """Whether the rows are a fitted model's. Those were checked, and do not choose the device."""

    def load(self, backend: Backend, dtype: Any = None, beside: Array = None) -> InMemory:
        """Move all rows to the device and check them. They will meet the points `beside`."""
        matrix, metric, given, cache = self.matrix, self.metric, None, {}
        if self.is_fitted:
            points = metric.points(backend, to_device(backend, matrix, dtype))
        elif self.selects:
            given = checked_points(backend, matrix, self.name, dtype, metric.powers())
            points = metric.points(backend, given)
        elif self.variance is not None and metric.keeps_rows:
            points, spread = points_and_spread(backend, matrix, self.variance)
            cache["spread", self.variance] = spread
        else:
            points = metric.checked(backend, matrix, self.name, dtype, beside)
        blocks = InMemory(backend, points, self.weigh(backend, self.sample_weight, points), given)
        blocks.cache.update(cache)
        return blocks

    def is_loaded(self, backend: Backend, dtype: Any) -> bool:
        """Tell whether `load` would take no memory, since the points are kept from before."""
        return False

    def on_host(self, host: Backend, dtype: Any) -> HostRows:
        """Return the rows for streaming, with their checked weights."""
        weights = self.weigh(host, self.sample_weight, self.matrix)
        return HostRows(self.matrix, dtype, self.metric, weights, self.name)


class BlockJob(Job, ABC):
    """A job whose algorithm works on blocks of rows."""

    @abstractmethod
    def run(
        self, algorithm: Callable[..., T], *arguments: Any, rng: np.random.RandomState | None = None
    ) -> T:
        """Return `algorithm(*blocks, *arguments)`, with `Blocks` for each of the job's data sets.

        When an allocation fails, the algorithm may start again in smaller blocks. The generator
        that it draws from, `rng`, is then set back.
        """


@dataclass
class _LocalJob(BlockJob):
    datasets: tuple[Dataset, ...]
    needs: Footprint
    streams: bool

    def run(
        self, algorithm: Callable[..., T], *arguments: Any, rng: np.random.RandomState | None = None
    ) -> T:
        backend, matrices = self.backend, [data.matrix for data in dict.fromkeys(self.datasets)]
        dtype = working_dtype(*matrices)
        if not self.streams:
            return algorithm(*self._in_memory(dtype), *arguments)
        new = [d.matrix for d in dict.fromkeys(self.datasets) if not d.is_loaded(backend, dtype)]
        point_bytes, matrices = (self._point_bytes(), new) if new else (0, matrices)
        needed = self.needs.total(sum(map(len, matrices)), point_bytes)
        allowed = footprint.shortfall(backend, matrices[0], needed)
        state = None if rng is None else rng.get_state(False)
        if allowed is None:
            try:
                return algorithm(*self._in_memory(dtype), *arguments)
            except MemoryError:
                allowed = needed  # leaving this clause frees what the attempt still holds
        on_host = [data.on_host(selection.host_of(backend), dtype) for data in self.datasets]
        attempts = 0
        while True:
            allowed, attempts = min(allowed, footprint.usable_bytes(backend)), attempts + 1
            if rng is not None and state is not None:
                rng.set_state(state)
            blocks = self._streamed(on_host, allowed)
            try:
                with ExitStack() as stack:
                    for each in blocks:
                        stack.enter_context(closing(each))
                    with budget.memory_budget(allowed):
                        return algorithm(*blocks, *arguments)
            except MemoryError:
                if attempts == _ATTEMPTS:
                    raise
            allowed //= 2

    def _in_memory(self, dtype: Any) -> list[InMemory]:
        head, *rest = self.datasets
        first = head.load(self.backend, dtype)
        others = (first if d is head else d.load(self.backend, dtype, first.points) for d in rest)
        return [first, *others]

    def _streamed(self, on_host: list[HostRows], allowed: int) -> list[StreamedBlocks]:
        backend, needs, row = self.backend, self.needs, self._row_bytes()
        # The next block is on its way, and a transformed one lies beside its rows.
        per_row = needs.row_bytes(self._point_bytes()) + needs.per_tile_row
        per_row = (per_row + row * (1 if on_host[0].metric.keeps_rows else 2)) * (1 + needs.pairs)
        room = allowed - allowed // budget.SCRATCH_SHARE - needs.fixed
        height = int(room / per_row)
        if height < _FEWEST_ROWS:
            least = footprint.in_budget_terms(needs.fixed + _FEWEST_ROWS * per_row)
            raise MemoryError(
                f"{backend.name} ran out of memory: even the smallest blocks need {least}, and the "
                f"memory budget, or what is free, is {budget.in_words(allowed)}. Raise the budget, "
                "free what other arrays and programs hold there, or choose the device 'cpu'."
            )
        if not needs.pairs:
            height = min(height, max(_LARGEST_SWEPT_BLOCK // row, 1))
        # On the CPU results share the budget. Beside a GPU they have the host to themselves.
        kept = allowed // 8 if backend.xp is np else host_memory.free_bytes() // 4
        store, spare = Store(on_host[0].matrix, kept), int(room - height * per_row)
        return [
            StreamedBlocks(backend, rows, height, 0 if i else spare, store)
            for i, rows in enumerate(on_host)
        ]

    def _row_bytes(self) -> int:
        return max(footprint.row_bytes(data.matrix) for data in self.datasets)

    def _point_bytes(self) -> int:
        # Other metrics make float64 points, and haversine three columns of two.
        first = self.datasets[0]
        return self._row_bytes() if first.metric.keeps_rows else 8 * (first.matrix.shape[1] + 1)


@contextmanager
def running_on(
    device: str,
    work: float,
    needs: Footprint,
    *datasets: Dataset,
    others: tuple[Array, ...] = (),
    streams: bool = True,
) -> Iterator[BlockJob]:
    """Like `running`, on data sets under one metric and on `others` of the caller's arrays.

    A data set that is named twice lies in memory once. Only dense host rows under a norm stream.
    """
    on_host = [isinstance(data.matrix, np.ndarray) for data in datasets]
    arrays = [
        d.matrix for d, host in zip(datasets, on_host, strict=True) if host or not d.is_fitted
    ]
    streams = streams and datasets[0].metric.is_norm and all(on_host)
    streams = streams and all(isinstance(array, np.ndarray) for array in others)
    with running(device, work, *arrays, *others, streams=streams) as job:
        yield _LocalJob(job.backend, job.home, datasets, needs, streams)
