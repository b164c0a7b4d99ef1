"""`Blocks` of a host matrix, of which the device holds one at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, Handle, LocalBlocks
from gpuclust.backend.interface import Array, Backend
from gpuclust.execution.store import Result, Store
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import RowError
from gpuclust.inputs.points import check_points

T = TypeVar("T")


class HostRows(NamedTuple):
    """A host matrix, the dtype and metric of its points, and its checked float64 host weights."""

    matrix: np.ndarray
    dtype: Any
    metric: Metric
    weights: np.ndarray | None = None
    name: str = "X"


class _Unread(NamedTuple):
    number: int


class StreamedBlocks(LocalBlocks):
    """See `LocalBlocks`. Each function finds its block's cache empty.

    Blocks have at most `height` rows. `spare` bytes of the device may keep some between passes.
    """

    def __init__(
        self, backend: Backend, rows: HostRows, height: int, spare: int, store: Store
    ) -> None:
        n = len(rows.matrix)
        count = -(-n // height)
        self.backend, self.weights, self._rows, self._store = backend, rows.weights, rows, store
        self.bounds = np.arange(count + 1) * n // count
        self.handles = [_Unread(number) for number in range(count)]
        self._reader = backend.reader(rows.matrix, rows.dtype, self.bounds, spare)
        self._unchecked = set(range(count))

    def submit(self, place: int, function: Callable[..., Any], *arguments: Any) -> Handle:
        if not any(isinstance(argument, _Unread) for argument in arguments):
            self._reader.rest()  # the task needs the room of the block that was read ahead
        return self._store.keep(self._call(function, *arguments))

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        values = (self._read(h.number) if isinstance(h, _Unread) else h for h in handles)
        return [value.value if isinstance(value, Result) else value for value in values]

    def map(self, function: Callable[..., T], *arguments: Any, stage: str | None = None) -> list[T]:
        return list(self._scan(function, arguments, stage))

    def total(
        self,
        add: Callable[[T, T], T],
        function: Callable[..., T],
        *arguments: Any,
        stage: str | None = None,
    ) -> T:
        return reduce(add, self._scan(function, arguments, stage))

    def per_row(
        self, dtype: Any, function: Callable[..., Array], *arguments: Any, stage: str | None = None
    ) -> np.ndarray:
        values = np.empty(self.n_rows, dtype)

        def fill(backend: Backend, block: Block) -> None:
            values[block.span] = backend.to_host(function(backend, block, *arguments))

        self.map(fill, stage=stage)
        return values

    def for_caller(self, give: Callable[[Array], Array]) -> np.ndarray:
        matrix = self._rows.matrix
        return np.broadcast_to(matrix, matrix.shape)  # read-only, as a copy might not fit

    def points_at(self, rows: np.ndarray) -> Array:
        backend, (matrix, dtype, metric, *_) = self.backend, self._rows
        points = metric.points(backend, backend.asarray(np.asarray(matrix[rows], dtype)))
        return points.astype(np.float64, copy=False)

    def select(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The copy lies in a temporary file if the host has no room for it."""
        (matrix, dtype, *_), chosen = self._rows, np.flatnonzero(mask)
        pieces = (matrix[rows] for rows in np.array_split(chosen, len(self)))
        return chosen, self._store.stack((len(chosen), matrix.shape[1]), dtype, pieces)

    def check(self) -> None:
        if self._unchecked:
            self.map(lambda backend, block: None, stage="checking")

    def close(self) -> None:
        """Wait for copies under way, and give up the device's memory."""
        self._reader.close()
        self._store.close()

    def _scan(self, function: Callable[..., T], arguments: Any, stage: str | None) -> Iterator[T]:
        for number, handle in enumerate(self.handles):
            yield self._call(function, handle, *arguments)
            if stage:
                progress.report(stage, number + 1, len(self))

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        with progress.reporting(None):  # one block's progress is not the job's
            return function(self.backend, *self.gather(arguments))

    def _read(self, number: int) -> Block:
        backend, (matrix, _, metric, _, name) = self.backend, self._rows
        start, stop = self.bounds[number : number + 2].tolist()
        rows = self._reader.read(number)
        try:
            if number in self._unchecked:
                check_points(backend, matrix[start:stop], rows, name, metric.powers())
                self._unchecked.remove(number)
            rows = metric.points(backend, rows, name)
        except RowError as error:
            raise error.shifted(start) from None
        weights = None if self.weights is None else backend.asarray(self.weights[start:stop])
        return Block(start, rows, weights, {})
