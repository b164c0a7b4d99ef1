"""`Blocks` of a host matrix, of which the device holds one at a time."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.blocks import Block, Blocks, Handle
from gpuclust.backend.interface import Array, Backend
from gpuclust.inputs.job import Job
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import InputError
from gpuclust.streaming.store import Result, Store

T = TypeVar("T")


class Source(NamedTuple):
    """A host matrix, the dtype and metric of its points, and its checked float64 host weights."""

    matrix: np.ndarray
    dtype: Any
    metric: Metric
    weights: np.ndarray | None = None
    name: str = "X"


class _Unread(NamedTuple):
    number: int


class StreamedBlocks(Blocks):
    """See `Blocks`. A task runs when it is submitted, and finds its block's cache empty.

    Blocks have at most `height` rows. `spare` bytes of the device may keep some between passes.
    """

    def __init__(
        self, backend: Backend, source: Source, height: int, spare: int, store: Store
    ) -> None:
        n = len(source.matrix)
        count = -(-n // height)
        self.backend, self.source, self.store, self._height = backend, source, store, height
        self.bounds = np.arange(count + 1) * n // count
        self.handles = [_Unread(number) for number in range(count)]
        self._reader = backend.reader(source.matrix, source.dtype, self.bounds, spare)
        self._unchecked = set(range(count))
        self._others: list[StreamedBlocks] = []

    def submit(self, place: int, function: Callable[..., Any], *arguments: Any) -> Handle:
        if not any(isinstance(argument, _Unread) for argument in arguments):
            self._reader.rest()  # the task needs the room of the block that was read ahead
        with progress.reporting(None):  # one block's progress is not the job's
            return self.store.keep(function(self.backend, *self.gather(arguments)))

    def wait(self, handles: Sequence[Handle]) -> None:
        """Every submitted task has finished."""

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        values = (self._read(h.number) if isinstance(h, _Unread) else h for h in handles)
        return [value.value if isinstance(value, Result) else value for value in values]

    def total(self, add: Callable[[T, T], T], function: Callable[..., T], *arguments: Any) -> T:
        # Added at once, so that memory does not grow with the number of blocks.
        tasks = (self.submit(i, function, h, *arguments) for i, h in enumerate(self.handles))
        return reduce(add, (task.value for task in tasks))

    def visit(self, stage: str | None, function: Callable[[Block], T]) -> list[T]:
        """Call a function for each block in turn. Unlike a task, it may write to results."""
        results = []
        for number in range(len(self)):
            with progress.reporting(None):
                results.append(function(self._read(number)))
            if stage:
                progress.report(stage, number + 1, len(self))
        return results

    def check(self) -> None:
        """Refuse bad rows now, unless every block has been read before."""
        if self._unchecked:
            self.visit("checking", lambda block: None)

    def points_at(self, rows: np.ndarray) -> np.ndarray:
        """Return the points of a few checked rows, in float64 on the host."""
        backend, (matrix, dtype, metric, *_) = self.backend, self.source
        points = metric.points(backend, backend.asarray(np.asarray(matrix[rows], dtype)))
        return backend.to_host(points).astype(np.float64)

    def beside(self, matrix: np.ndarray, name: str) -> "StreamedBlocks":
        """Return like blocks of other rows. They are closed with these."""
        source = self.source._replace(matrix=matrix, weights=None, name=name)
        self._others.append(StreamedBlocks(self.backend, source, self._height, 0, self.store))
        return self._others[-1]

    def close(self) -> None:
        """Wait for copies under way, and give up the device's memory."""
        for other in self._others:
            other.close()
        self._reader.close()
        self.store.close()

    def _read(self, number: int) -> Block:
        start, stop = self.bounds[number : number + 2].tolist()
        points, weights = self._points(number, start), self.source.weights
        own = None if weights is None else self.backend.asarray(weights[start:stop])
        return Block(start, points, own, {})

    def _points(self, number: int, start: int) -> Array:
        backend, source, rows = self.backend, self.source, self._reader.read(number)
        try:
            if number in self._unchecked:
                given = source.matrix[start : start + len(rows)]
                Job(backend, None).check(given, rows, source.name, source.metric.powers())
                self._unchecked.remove(number)
            return source.metric.points(backend, rows, source.name)
        except InputError as error:
            message = re.sub(r"(?<=row )\d+", lambda row: str(int(row[0]) + start), str(error))
            raise InputError(message) from None
