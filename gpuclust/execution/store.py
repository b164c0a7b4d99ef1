"""Holds the results of tasks: the latest in memory, and older ones in temporary files."""

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np

# Each open map takes a file descriptor, so many arrays share a file.
_FILES_PER_MATRIX = 4
_ALIGNMENT = 64
_SMALLEST_WRITTEN = 256


class Result:
    """A handle. Its value may be replaced by an equal one that lies in a file."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Any) -> None:
        self.value = value


class Store:
    """Keeps at most `room` bytes of results in memory. Views of `matrix` take none."""

    def __init__(self, matrix: np.ndarray, room: int) -> None:
        self._matrix, self._room = matrix, room
        self._held: dict[weakref.ref[Result], int] = {}
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._map = np.empty(0, np.uint8)
        self._used = 0

    def keep(self, value: Any) -> Result:
        """Return a handle. Most are dropped before their turn comes to be written."""
        result, sizes = Result(value), []
        self._visit(value, lambda array: sizes.append(array.nbytes))
        if sizes:
            self._held[weakref.ref(result, self._forget)] = sum(sizes)
            self._bytes += sum(sizes)
        while self._bytes > self._room:
            oldest = next(iter(self._held))
            self._forget(oldest)
            if old := oldest():
                old.value = self._visit(old.value, lambda a: self._write(a.shape, a.dtype, [a]))
        return result

    def stack(self, shape: tuple[int, ...], dtype: Any, pieces: Iterable[np.ndarray]) -> np.ndarray:
        """Return the pieces one below the other, in a file if they exceed the room."""
        if np.prod(shape) * np.dtype(dtype).itemsize <= self._room:
            whole, row = np.empty(shape, dtype), 0
            for piece in pieces:
                whole[row : row + len(piece)], row = piece, row + len(piece)
            return whole
        self._used = len(self._map)  # a file of its own, as it outlives the others
        return self._write(shape, dtype, pieces)

    def close(self) -> None:
        """Stop writing. A file disappears with the last array in it."""
        if self._file:
            self._file.close()
        self._file, self._map = None, np.empty(0, np.uint8)

    def _forget(self, reference: "weakref.ref[Result]") -> None:
        self._bytes -= self._held.pop(reference, 0)

    def _visit(self, value: Any, change: Callable[[np.ndarray], Any]) -> Any:
        """Return nested tuples and lists with a `change` to each array that takes memory."""
        if isinstance(value, tuple | list):
            items = [self._visit(item, change) for item in value]
            return getattr(value, "_make", type(value))(items)
        if not isinstance(value, np.ndarray) or value.nbytes < _SMALLEST_WRITTEN:
            return value
        owner = value.base.base if isinstance(value.base, np.ndarray) else None
        is_free = isinstance(owner, memoryview) or np.may_share_memory(value, self._matrix)
        return value if is_free else change(value)

    def _write(
        self, shape: tuple[int, ...], dtype: Any, pieces: Iterable[np.ndarray]
    ) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        try:
            if self._file is None or self._used + size > len(self._map):
                self.close()
                self._file = tempfile.TemporaryFile(prefix="gpuclust-")  # noqa: SIM115
                self._file.truncate(max(size, self._matrix.nbytes // _FILES_PER_MATRIX))
                self._map, self._used = np.frombuffer(mmap.mmap(self._file.fileno(), 0), "B"), 0
            # Through the file, since a full disk kills a process that writes through the map.
            self._file.seek(self._used)
            for piece in pieces:
                self._file.write(np.ascontiguousarray(piece, dtype).ravel().view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep intermediate results in {tempfile.gettempdir()}: {error}. Set TMPDIR "
                "to a folder on a disk with room for three times X."
            ) from error
        start, self._used = self._used, self._used + size + -size % _ALIGNMENT
        return self._map[start : start + size].view(dtype).reshape(shape)
