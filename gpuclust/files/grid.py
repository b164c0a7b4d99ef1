"""A table's cells, as DuckDB queries them: their texts, and where each stands in its file."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gpuclust.files.columns import label_position, position
from gpuclust.files.sources import Part, part_of
from gpuclust.files.table import EmptyTable, Labels, Table
from gpuclust.inputs.parameters import InputError
from gpuclust.jit.threads import run_all


def as_bytes(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return where each string of an Arrow array starts and the last ends, and their UTF-8."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64 if texts.type == "large_string" else np.int32)
    return starts[texts.offset :][: len(texts) + 1], np.frombuffer(data, np.uint8)


class Grid(Table):
    """See `gpuclust.files.table.Table`.

    The cells are in the table `cells` of `connection`, in columns c0, c1..., of any type, and
    `rowid` numbers its rows. With `header`, its first row is no data. `parts` are the files, if
    there are several.
    """

    # What a format may know about its numbers: see `notation.Notation`.
    _delimiter: str | None = None
    _has_floats = False
    _drops_blank_rows = True

    def __init__(
        self,
        path: Path,
        connection: duckdb.DuckDBPyConnection,
        names: Sequence[str],
        *,
        header: bool = False,
        decimal: str | None = None,
        parts: Sequence[Part] = (),
    ) -> None:
        self.names: Sequence[str] = list(names)
        self.notes: list[str] = []
        self.sources: dict[Path, os.stat_result] = {}
        self._path, self._connection = path, connection
        self._header = header
        self._types = [str(kind) for kind in connection.table("cells").types[: len(names)]]
        self._numeric: set[int] = set()
        (self._length,) = self._one("SELECT count(*) FROM cells")
        blank = self._blank_rows()
        self._parts = parts or [Part(path, self._length - header)]
        self._rows: Any = slice(int(header), self._length)
        if len(blank) and self._drops_blank_rows:
            self._rows = np.delete(np.arange(self._length), blank)[self._rows]
            self.notes.append(f"{len(blank):,} blank row(s) get no label, nor a place in .npy.")
        self._n_rows = self._length - header - len(blank) * self._drops_blank_rows
        if self._n_rows <= 0:
            raise EmptyTable(f"{path} is empty: it has no rows of data.")
        self._decimal = decimal

    def __len__(self) -> int:
        return self._n_rows

    def name_of(self, column: str, flag: str) -> str:
        return self.names[position(column, self.names, flag)]

    def labels(self, column: str | None, flag: str) -> Labels:
        i = label_position(column, self.names, flag)
        text = f"coalesce(trim({self._text(i)}), '')"
        whole = f"TRY_CAST({text} AS BIGINT)"
        numbers, plain = self._fetch(
            f"SELECT coalesce({whole}, 0) AS number, "
            f"coalesce({text} IN ({whole}::VARCHAR, {whole} || '.0'), false) AS plain FROM cells"
        )
        if plain[self._rows].all():
            return Labels(numbers[self._rows], self.names[i])
        values = self._fetch(f"SELECT {text} FROM cells")[0][self._rows].astype(str)
        if len(empty := np.flatnonzero(values == "")):
            raise InputError(
                f"{flag}: column {self.names[i]!r} is empty in {len(empty):,} row(s), first in "
                f"{self._where(empty[0])}. Give every row a value."
            )
        return Labels(values, self.names[i])

    def texts(self, column: str) -> np.ndarray:
        i = position(column, self.names)
        return self._fetch(f"SELECT coalesce({self._text(i)}, '') FROM cells")[0][self._rows]

    def locate(self, row: int, column: str) -> str:
        return f"{self._where(row)}, column {column!r}"

    def _blank_rows(self) -> np.ndarray:
        if not self._any(0, self._is_empty(0)):  # which spares reading the other columns
            return np.empty(0, np.int64)
        empty = " AND ".join(self._is_empty(i) for i in range(len(self.names)))
        rows = f"FROM cells WHERE rowid >= {int(self._header)} AND {empty}"
        return self._fetch(f"SELECT rowid {rows}")[0]

    def _text(self, i: int) -> str:
        return f"(c{i} ->> '$')" if self._types[i] == "JSON" else f"c{i}::VARCHAR"

    def _is_empty(self, i: int) -> str:
        if self._types[i] != "VARCHAR":
            return f"c{i} IS NULL"
        # The comparison spares nearly every cell the trimming.
        return f"(c{i} IS NULL OR c{i} < '!' AND trim(c{i}, E' \\t') = '')"

    def _distinct(self, i: int) -> tuple[Any, np.ndarray]:
        """Return an Arrow array of a column's texts, with "" if empty, and which each row has."""
        import pyarrow

        def encoded(chunk: Any) -> Any:
            return chunk.fill_null("").dictionary_encode()

        parts = run_all([partial(encoded, chunk) for chunk in self._texts(i).chunks])
        parts = pyarrow.chunked_array(parts).unify_dictionaries().chunks
        return parts[0].dictionary, np.concatenate([part.indices for part in parts])

    def _texts(self, i: int) -> Any:
        """Return a chunked Arrow array of a column's texts, in which an empty one may be null."""
        return self._column(self._text(i))

    def _may_hold(self, i: int, characters: str, or_above: str | None = None) -> bool:
        """Return False if a quick look finds none of some ASCII characters in a column's data.

        With `or_above`, that character and all later ones in Unicode count too.
        """
        return True

    def _column(self, expression: str) -> Any:
        import pyarrow

        query = f"SELECT {expression} FROM cells"
        return self._of_rows(pyarrow.table(self._connection.sql(query))[0])

    def _of_rows(self, column: Any) -> Any:
        """Return an Arrow column of `cells` without the header and the blank rows."""
        if isinstance(self._rows, slice):
            return column[self._rows]
        is_data = np.zeros(self._length, bool)
        is_data[self._rows] = True
        return column.filter(is_data)  # `take` would join the chunks, which fails beyond 2 GiB

    def _first(self, i: int, condition: str) -> str:
        found = self._fetch(f"SELECT coalesce({condition}, false) FROM {self._source(i)}")[0]
        return self._describe(int(found[self._rows].argmax()), i)

    def _describe(self, row: int, i: int) -> str:
        cell = self._cell(row, i)
        return f"{self.locate(row, self.names[i])} {f'holds {cell[:80]!r}' if cell else 'is empty'}"

    def _cell(self, row: int, i: int) -> str:
        query = f"SELECT {self._text(i)} FROM {self._source(i)} WHERE rowid = {self._rowid(row)}"
        return self._one(query)[0] or ""

    def _where(self, row: int) -> str:
        path, row = part_of(self._parts, self._rowid(row) - self._header)
        return f"{path}, row {row + 1}{' below the header' * self._header}"

    def _rowid(self, row: int) -> int:
        return int(row + self._header if isinstance(self._rows, slice) else self._rows[row])

    def _source(self, i: int) -> str:
        """Return the name of a table with the column and `rowid`, for the next query."""
        return "cells"

    def _any(self, i: int, condition: str) -> bool:
        rows = f"FROM {self._source(i)} WHERE rowid >= {int(self._header)} AND {condition}"
        return bool(self._one(f"SELECT EXISTS ({rows})")[0])

    def _one(self, query: str) -> tuple[Any, ...]:
        return self._connection.execute(query).fetchall()[0]

    def _fetch(self, query: str, values: Sequence[Any] = ()) -> list[np.ndarray]:
        return [*map(np.asarray, self._connection.execute(query, values).fetchnumpy().values())]
