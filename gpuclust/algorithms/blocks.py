"""The interface between an algorithm and whatever holds its blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpuclust.backend.interface import Array, Backend

T = TypeVar("T")
Handle: TypeAlias = Any
"""Stands for a value that may be elsewhere, or not computed yet."""

_FAN_IN = 8


class Block(NamedTuple):
    """At least one point, from row `start` on, and their float64 weights, on a back end.

    `cache` may be found empty by any call, so it only ever saves work.
    """

    start: int
    points: Array
    weights: Array | None
    cache: dict[str, Any]

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """Return what is cached under this name, or else make it."""
        if name not in self.cache:
            self.cache[name] = make()
        return self.cache[name]

    @property
    def span(self) -> slice:
        """Where its rows are among all."""
        return slice(self.start, self.start + len(self.points))

    def rows(self) -> np.ndarray:
        """Return the numbers of its rows."""
        return np.arange(self.start, self.start + len(self.points), dtype=np.int32)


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

    def __len__(self) -> int:
        return len(self.handles)

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Handle]:
        """Submit `function(backend, block, *arguments)` for every block."""
        return [self.submit(i, function, block, *arguments) for i, block in enumerate(self.handles)]

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Return the results of `each`."""
        return self.gather(self.each(function, *arguments))

    def total(self, add: Callable[[T, T], T], function: Callable[..., T], *arguments: Any) -> T:
        """Return the sum of the results of `each`."""
        return self.combine(add, self.each(function, *arguments))

    def combine(self, add: Callable[[T, T], T], handles: Sequence[Handle]) -> T:
        """Add up one value for each block in a fixed tree, so that nobody receives them all."""
        span = 1
        while len(handles) > _FAN_IN:
            handles = [
                self.submit(first * span, _fold, add, *handles[first : first + _FAN_IN])
                for first in range(0, len(handles), _FAN_IN)
            ]
            span *= _FAN_IN
        return reduce(add, self.gather(handles))


def _fold(backend: Backend, add: Callable[[T, T], T], *values: T) -> T:
    return reduce(add, values)
