"""The rows of a data set as an algorithm sees them: in blocks, wherever those are held.

    Blocks                what an algorithm may ask of any rows
      DaskBlocks          on the workers of a cluster (`gpuclust.dask`)
      LocalBlocks         in this process, where single rows can be read too
        StreamedBlocks    on the host, and one block at a time on the device (`gpuclust.execution`)
        InMemory          one block that stays on the device

An algorithm that is written with `map`, `total` and `per_row` runs on all of them. One that has a
faster form for rows in memory, such as Lloyd's iteration, takes it when it is given `InMemory`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.arrays import Spread
from gpuclust.backend.sparse.rows import dense

T = TypeVar("T")
Handle: TypeAlias = Any
"""Stands for a value that may be elsewhere, or not computed yet."""

_FAN_IN = 8
_ONLY_BLOCK = object()


class Block(NamedTuple):
    """At least one point, from row `start` on, and their float64 weights, on a back end.

    `cache` may be found empty by any call, so it only ever saves work.
    """

    start: int
    points: Array
    weights: Array | None
    cache: dict[Any, Any]

    def kept(self, name: Any, make: Callable[[], T]) -> T:
        """Return what is cached under this name, or else make it."""
        if name not in self.cache:
            self.cache[name] = make()
        return self.cache[name]

    def spread(self, backend: Backend, variance: bool) -> Spread:
        """Return `ArrayPrimitives.spread` of its points."""
        return self.kept(("spread", variance), lambda: backend.arrays.spread(self.points, variance))

    @property
    def span(self) -> slice:
        """Where its rows are among all."""
        return slice(self.start, self.start + len(self.points))


class Blocks(ABC):
    """Block i holds the rows from `bounds[i]` to `bounds[i + 1]`, fewer than 2**31 in all.

    `handles[i]` stands for that `Block`. `backend` does the small steps between passes.
    """

    backend: Backend
    bounds: np.ndarray
    handles: Sequence[Handle]

    @abstractmethod
    def submit(self, place: int, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Have `function(backend, *arguments)` called, if possible where block `place` is.

        An argument that is a handle arrives as its value. Results hold host arrays only, and
        nobody writes to them.
        """

    @abstractmethod
    def wait(self, handles: Sequence[Handle]) -> None:
        """Return when these values exist, or raise what one of their functions raised."""

    @abstractmethod
    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        """Return these values."""

    @abstractmethod
    def per_row(
        self, dtype: Any, function: Callable[..., Array], *arguments: Any, stage: str | None = None
    ) -> Array:
        """Like `map`, for a function that gives a value for each row. Return them as one vector."""

    @abstractmethod
    def for_caller(self, give: Callable[[Array], Array]) -> Array:
        """Return all rows for a function of the user's, such that it cannot change them."""

    def __len__(self) -> int:
        return len(self.handles)

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Handle]:
        """Submit `function(backend, block, *arguments)` for every block."""
        return [self.submit(i, function, block, *arguments) for i, block in enumerate(self.handles)]

    def map(self, function: Callable[..., T], *arguments: Any, stage: str | None = None) -> list[T]:
        """Return the results of `each`. Streamed blocks report their progress as `stage`."""
        return self.gather(self.each(function, *arguments))

    def total(
        self,
        add: Callable[[T, T], T],
        function: Callable[..., T],
        *arguments: Any,
        stage: str | None = None,
    ) -> T:
        """Add up the results of `map` in a fixed tree, so that nobody receives them all."""
        handles, span = self.each(function, *arguments), 1
        while len(handles) > _FAN_IN:
            handles = [
                self.submit(first * span, _fold, add, *handles[first : first + _FAN_IN])
                for first in range(0, len(handles), _FAN_IN)
            ]
            span *= _FAN_IN
        return reduce(add, self.gather(handles))


class LocalBlocks(Blocks):
    """Blocks in this process. A mapped function may be a closure, and may write to its results."""

    weights: Array | None
    """The float64 weights of all rows, on the device or the host. They may be replaced."""

    def host_weights(self) -> np.ndarray | None:
        """Return `weights` on the host."""
        is_there = self.weights is None or isinstance(self.weights, np.ndarray)
        return self.weights if is_there else self.backend.to_host(self.weights)

    @abstractmethod
    def points_at(self, rows: Array) -> Array:
        """Return the points of a few rows on the back end, dense and in float64."""

    @abstractmethod
    def select(self, mask: Array) -> tuple[Array, Array]:
        """Return the numbers of the rows in a mask, and a copy of them as the caller gave them.

        The points may be freed to make room, so this must be the last use of the blocks.
        """

    def check(self) -> None:
        """Refuse bad rows now, and not when their block is first read."""

    def wait(self, handles: Sequence[Handle]) -> None:
        """A task runs when it is submitted."""


class InMemory(LocalBlocks):
    """All `points` as one block. `given` are the rows of which a metric made them, for `select`."""

    def __init__(
        self, backend: Backend, points: Array, weights: Array | None = None, given: Array = None
    ) -> None:
        self.backend, self.points, self.weights, self._given = backend, points, weights, given
        self.bounds, self.handles = np.array([0, len(points)]), [_ONLY_BLOCK]
        self.cache: dict[Any, Any] = {}

    @property
    def block(self) -> Block:
        return Block(0, self.points, self.weights, self.cache)

    def submit(self, place: int, function: Callable[..., Any], *arguments: Any) -> Handle:
        return function(self.backend, *self.gather(arguments))

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        return [self.block if handle is _ONLY_BLOCK else handle for handle in handles]

    def per_row(
        self, dtype: Any, function: Callable[..., Array], *arguments: Any, stage: str | None = None
    ) -> Array:
        return function(self.backend, self.block, *arguments).astype(dtype, copy=False)

    def for_caller(self, give: Callable[[Array], Array]) -> Array:
        return give(self.points).copy()

    def points_at(self, rows: Array) -> Array:
        return dense(self.points[self.backend.asarray(rows)]).astype(np.float64)

    def select(self, mask: Array) -> tuple[Array, Array]:
        del self.points
        return self.backend.arrays.select_rows(self._given, mask)


def _fold(backend: Backend, add: Callable[[T, T], T], *values: T) -> T:
    return reduce(add, values)
