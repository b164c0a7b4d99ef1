"""Regroups the rows of the blocks into as many parts, and sends results back to the blocks.

Parts are host arrays, and reach a device only while a task works on them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks, Handle
from gpuclust.backend.interface import Backend


class Part(NamedTuple):
    """Ascending int32 row numbers, their points, and a value for each or None."""

    rows: np.ndarray
    points: np.ndarray
    values: Any

    def select(self, chosen: np.ndarray) -> "Part":
        """Return the rows of a mask."""
        return self if chosen.all() else self.take(np.flatnonzero(chosen))

    def take(self, places: np.ndarray) -> "Part":
        """Return a copy of the rows at these places."""
        return Part._make(None if field is None else field.take(places, axis=0) for field in self)


def as_part(backend: Backend, block: Block, values: np.ndarray | None) -> Part:
    """Return a block's rows on the host."""
    rows = np.arange(block.start, block.span.stop, dtype=np.int32)
    return Part(rows, backend.to_host(block.points), values)


class Parts:
    """The rows of `sources`, one `Part` for each block, under a new grouping.

    `destinations(part)` gives each of its rows a number below the count of blocks, or -1 to drop
    it. None keeps the grouping. `handles` maps the numbers in use to their parts.
    """

    def __init__(
        self,
        blocks: Blocks,
        sources: Sequence[Handle],
        destinations: Callable[[Part], np.ndarray] | None,
    ) -> None:
        self._blocks, count = blocks, len(blocks)
        self._flows = np.diag(np.diff(blocks.bounds))
        self.handles = dict(enumerate(sources))
        if destinations is None:
            return
        split = [blocks.submit(i, _split, s, destinations, count) for i, s in enumerate(sources)]
        self._flows = np.array(
            blocks.gather([blocks.submit(i, _sizes, pieces) for i, pieces in enumerate(split)])
        )
        self.handles = {}
        for j in np.flatnonzero(self._flows.any(axis=0)).tolist():
            senders = np.flatnonzero(self._flows[:, j]).tolist()
            pieces = [blocks.submit(i, _pick, split[i], j) for i in senders]
            self.handles[j] = blocks.submit(j, _join, *pieces)
        blocks.wait(list(self.handles.values()))

    def each(self, function: Callable[..., Any], *arguments: Any) -> dict[int, Handle]:
        """Submit `function(backend, part, *arguments)`. Of a dict, each part gets its own entry."""
        return {
            j: self._blocks.submit(
                j, function, part, *(a[j] if isinstance(a, dict) else a for a in arguments)
            )
            for j, part in self.handles.items()
        }

    def gather(self, handles: dict[int, Handle]) -> dict[int, Any]:
        """Return the values of the result of `each`."""
        return dict(zip(handles, self._blocks.gather(list(handles.values())), strict=True))

    def to_blocks(self, values: dict[int, Handle]) -> list[Handle]:
        """Turn a vector for each part into one for each block. No row may have been dropped."""
        blocks, stops = self._blocks, self._flows.cumsum(axis=0)
        results = []
        for i, (sizes, ends) in enumerate(zip(self._flows, stops, strict=True)):
            spans = {j: slice(ends[j] - sizes[j], ends[j]) for j in self.handles if sizes[j]}
            pieces = [blocks.submit(j, _cut, self.handles[j], values[j], spans[j]) for j in spans]
            results.append(blocks.submit(i, _in_row_order, int(blocks.bounds[i]), *pieces))
        return results


class _Split(NamedTuple):
    """Rows in the order of their destinations. Those of number j start at `cuts[j]`.

    A piece for each destination would be an object for each pair of blocks.
    """

    part: Part
    cuts: np.ndarray


def _split(
    backend: Backend, part: Part, destinations: Callable[[Part], np.ndarray], count: int
) -> _Split:
    numbers = destinations(part).astype(np.min_scalar_type(-count))  # narrow keys sort by radix
    order = np.argsort(numbers, kind="stable")
    cuts = np.cumsum(np.bincount(numbers.astype(np.intp) + 1, minlength=count + 1))
    return _Split(part.take(order), cuts)


def _sizes(backend: Backend, split: _Split) -> np.ndarray:
    return np.diff(split.cuts)


def _pick(backend: Backend, split: _Split, number: int) -> Part:
    return split.part.take(np.arange(*split.cuts[number : number + 2]))


def _join(backend: Backend, *pieces: Part) -> Part:
    fields = zip(*pieces, strict=True)
    return Part._make(None if field[0] is None else np.concatenate(field) for field in fields)


def _cut(backend: Backend, part: Part, values: np.ndarray, span: slice) -> tuple[np.ndarray, ...]:
    return part.rows[span], values[span]


def _in_row_order(backend: Backend, start: int, *pieces: tuple[np.ndarray, ...]) -> np.ndarray:
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    ordered = np.empty_like(values)
    ordered[rows - start] = values
    return ordered
