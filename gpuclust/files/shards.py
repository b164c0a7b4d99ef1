"""One Parquet or Arrow file, read a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow

from gpuclust.files.packing import damaged

_BATCH_BYTES, _BATCH_ROWS = 1 << 26, 1 << 20


class Shard:
    """A file's `schema`, `length` and rows.

    The output repeats the rows, and the file may be gone or changed by then. So its bytes are
    kept, unless they are to be `mapped` for their size.
    """

    schema: Any
    length: int

    def __init__(self, path: Path, mapped: bool) -> None:
        self.path = path
        with (pyarrow.memory_map if mapped else pyarrow.OSFile)(str(path)) as file:
            self._content = file.read_buffer()

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Any]:
        """Yield record batches, or refuse data that cannot be decoded or fails a checksum."""
        with self._checked():
            yield from self._batches(columns)

    def _batches(self, columns: Sequence[str] | None) -> Iterator[Any]:
        raise NotImplementedError

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (NotImplementedError, MemoryError):
            raise
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise damaged(self.path, " ".join(str(error).split())) from error


class ParquetShard(Shard):
    """See `Shard`."""

    def __init__(self, path: Path, mapped: bool) -> None:
        from pyarrow import parquet

        super().__init__(path, mapped)
        # In nanoseconds, Spark's times would overflow after the year 2262.
        self._file = parquet.ParquetFile(
            pyarrow.BufferReader(self._content),
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        self.schema, self.length = self._file.schema_arrow, self._file.metadata.num_rows

    def _batches(self, columns: Sequence[str] | None) -> Iterator[Any]:
        for number in range(self._file.num_row_groups):
            group = self._file.metadata.row_group(number)
            values = sum(group.column(i).num_values for i in range(group.num_columns))
            size = max(group.total_byte_size, 8 * values, 1)
            rows = min(max(_BATCH_BYTES * group.num_rows // size, 1), _BATCH_ROWS)
            yield from self._file.iter_batches(rows, [number], columns)


class ArrowShard(Shard):
    """See `Shard`. Hugging Face saves Arrow's stream format, and Feather its file format."""

    def __init__(self, path: Path, mapped: bool) -> None:
        super().__init__(path, mapped)
        with self._checked():
            self.schema, self.length = self._open().schema, 0
            for batch in self._batches(self.schema.names):
                batch.validate(full=True)  # its offsets are trusted from here on
                self.length += len(batch)

    def _open(self) -> Any:
        is_file = self._content[:6].to_pybytes() == b"ARROW1"
        return (pyarrow.ipc.open_file if is_file else pyarrow.ipc.open_stream)(self._content)

    def _batches(self, columns: Sequence[str] | None) -> Iterator[Any]:
        reader = self._open()
        if hasattr(reader, "get_batch"):
            reader = map(reader.get_batch, range(reader.num_record_batches))
        # Hugging Face writes 1,000 rows at a time, too few for a row group of the output.
        pending, size = [], 0
        for batch in reader:
            pending.append(batch if columns is None else batch.select(columns))
            size += pending[-1].nbytes
            if columns is not None or size > _BATCH_BYTES:
                yield pending[0] if len(pending) == 1 else pyarrow.concat_batches(pending)
                pending, size = [], 0
        if pending:
            yield pyarrow.concat_batches(pending)
