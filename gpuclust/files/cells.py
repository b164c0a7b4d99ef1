"""A table held in DuckDB as it was read, so that its cells can be written back unaltered."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import duckdb
import numpy as np

from gpuclust.files import database, notation, times, writers
from gpuclust.files.columns import (
    label_position,
    listing,
    position,
    reasons_to_leave_out,
    unused_name,
)
from gpuclust.files.table import Features, Labels
from gpuclust.inputs.parameters import InputError

_NUMERIC = r"(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))"
_FORMULA = r"^(=.|[-+@].*[\pL(|])"
_SAMPLE_ROWS = 20_000


class CellTable:
    """See `gpuclust.files.table.Table`.

    The cells are in the table `cells` of `connection`, in columns c0, c1..., of any type. With
    `header`, its first row is no data.
    """

    # What a format may know about its numbers: see `notation.Notation`.
    _delimiter: str | None = None
    _has_floats = False

    def __init__(
        self,
        path: Path,
        connection: duckdb.DuckDBPyConnection,
        names: Sequence[str],
        *,
        header: bool = False,
        decimal: str | None = None,
    ) -> None:
        self.names: Sequence[str] = list(names)
        self.notes: list[str] = []
        self.status: os.stat_result | None = None
        self._path, self._connection = path, connection
        self._header = header
        self._types = [str(kind) for kind in connection.table("cells").types]
        self._numeric: set[int] = set()
        (self._length,) = self._one("SELECT count(*) FROM cells")
        empty = " AND ".join(self._is_empty(i) for i in range(len(names)))
        blank = self._fetch(f"SELECT rowid FROM cells WHERE rowid >= {int(header)} AND {empty}")[0]
        self._rows: Any = slice(int(header), self._length)
        if len(blank):
            self._rows = np.delete(np.arange(self._length), blank)[self._rows]
            self.notes.append(f"{len(blank):,} blank row(s) get no label, nor a place in .npy.")
        self._n_rows = self._length - header - len(blank)
        if self._n_rows <= 0:
            raise InputError(f"{path} is empty: it has no rows of data.")
        self._decimal = decimal

    def __len__(self) -> int:
        return self._n_rows

    def features(
        self, columns: Sequence[str] | None, reserved: Mapping[str, str] | None = None
    ) -> Features:
        reasons: dict[int, str | None] = {}
        if columns is None:
            wanted: Sequence[int] = range(len(self.names))
            reasons = {i: self._why_no_numbers(i) for i in wanted}
            for name, reason in (reserved or {}).items():
                reasons[position(name, self.names)] = reason
        else:
            wanted = [position(name, self.names, "--columns") for name in columns]
        found = self._numbers([i for i in wanted if not reasons.get(i)])
        if columns is None:
            reasons |= reasons_to_leave_out(self.names, found)
        used = [i for i in wanted if not reasons.get(i)]
        left_out = [(self.names[i], reason) for i, reason in reasons.items() if reason]
        if not used:
            found_instead = listing([f"{name} ({reason})" for name, reason in left_out])
            self._refuse(
                f"{self._path} has no column of coordinates, only {found_instead}",
                "Name columns of numbers with --columns, or one of texts with --text.",
            )
        for i in used:
            self._check(i, found[i])
        X = np.column_stack([found[i] for i in used])
        if columns is None and _ends_in_total(X):
            self.notes.append("The last row is the sum of the others. Remove it if it is a total.")
        return Features(X, [self.names[i] for i in used], left_out)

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
                f"{flag}: column {self.names[i]!r} of {self._path} is empty in "
                f"{self._where(empty[0])}. Give every row a value."
            )
        return Labels(values, self.names[i])

    def texts(self, column: str) -> np.ndarray:
        i = position(column, self.names)
        return self._fetch(f"SELECT coalesce({self._text(i)}, '') FROM cells")[0][self._rows]

    def times(self, column: str, spelling: str | None = None) -> np.ndarray:
        i = position(column, self.names, "--time")
        if spelling in times.EPOCHS:
            counts = self._numbers([i])[i]
            if (abs(counts) > 2**53).any() and (abs(counts) < 2**63).all():
                query = f"SELECT coalesce(TRY_CAST({self._text(i)} AS BIGINT), "
                counts = self._fetch(
                    f"{query}TRY_CAST({self._number(i)} AS BIGINT), 0) FROM cells"
                )[0][self._rows]
            return times.from_epoch(
                counts, spelling, lambda row: self._describe(row, i), self.notes
            )

        def parse(microseconds: str, values: Sequence[Any]) -> np.ndarray:
            cells = f"SELECT {self._text(i)} AS cell FROM cells"
            query = f"SELECT coalesce({microseconds}, {times.MISSING}) FROM ({cells})"
            return self._fetch(query, values)[0][self._rows]

        with database.explained(f"Cannot read the times in column {column!r}", times.REMEDY):
            return times.read(parse, spelling, lambda row: self._describe(row, i))

    def locate(self, row: int, column: str) -> str:
        return f"{self._path}, {self._where(row)}, column {column!r}"

    def write(
        self, path: Path, added: Mapping[str, np.ndarray], rows: np.ndarray | None = None
    ) -> None:
        names = [unused_name(name, self.names) for name in added]
        for taken, name in zip(added, names, strict=True):
            if name != taken:
                self.notes.append(f"The column {taken} exists, so the labels are in {name}.")
        padded = {f"a{i}": self._padded(values) for i, values in enumerate(added.values())}
        nulled = "".join(f"CASE WHEN filled THEN {name} END AS {name}, " for name in padded)
        wanted = np.ones(self._length, bool) if rows is None else self._padded(rows)
        wanted[: int(self._header)] = True
        padded |= {"filled": self._padded(np.ones(len(self), bool)), "wanted": wanted}
        with database.explained(f"Cannot write {path.name}"):
            self._connection.register("padded", padded)
            self._connection.execute(
                f"CREATE OR REPLACE VIEW result AS SELECT {nulled}wanted FROM padded"
            )
            if writers.is_delimited(path):
                self._note_formulas()
                self._write_delimited(path, names)
            else:
                self._write_typed(path, names)

    def _padded(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row of `cells`, with zeros for the header and blank rows."""
        padded = np.zeros(self._length, values.dtype)
        padded[self._rows] = values
        return padded

    def _write_delimited(self, path: Path, added: list[str]) -> None:
        writers.write(self._extended(added, lambda i: f"c{i}"), path)

    def _write_typed(self, path: Path, added: list[str]) -> None:
        writers.write(self._extended(added, self._typed), path)

    def _extended(
        self, added: list[str], expression: Callable[[int], str]
    ) -> duckdb.DuckDBPyRelation:
        """Return the wanted rows with the added columns, under names that all differ."""
        names: list[str] = []
        for i, given in enumerate([*self.names, *added]):
            names.append(unused_name(given or f"column{i}", names))
        values = [*map(expression, range(len(self.names))), *(f"a{i}" for i in range(len(added)))]
        select = ", ".join(
            f"{v} AS {database.quoted(n)}" for v, n in zip(values, names, strict=True)
        )
        return self._connection.sql(
            f"SELECT {select} FROM cells POSITIONAL JOIN result "
            f"WHERE wanted AND cells.rowid >= {int(self._header)}"
        )

    def _typed(self, i: int) -> str:
        """Return SQL for a column in a format that has types."""
        return f"c{i}"

    def _note_formulas(self) -> None:
        for i, kind in enumerate(self._types):
            if kind != "VARCHAR" or i in self._numeric:
                continue
            # The comparisons of first characters spare nearly every cell the pattern.
            risky = (
                f"CASE WHEN c{i} >= '+' AND c{i} < '.' OR c{i} >= '=' AND c{i} < 'A' THEN "
                f"regexp_matches(c{i}, '{_FORMULA}') AND TRY_CAST(c{i} AS DOUBLE) IS NULL END"
            )
            if self._any(risky):
                self.notes.append(
                    f"A spreadsheet may run text in column {self.names[i]!r} as a formula. "
                    "-o NAME.xlsx keeps it text."
                )

    @cached_property
    def _notation(self) -> notation.Notation:
        texts = [i for i, kind in enumerate(self._types) if kind == "VARCHAR"]
        hints = self._decimal, self._delimiter, self._has_floats
        return notation.Notation(self._connection, texts, int(self._header), *hints)

    def _text(self, i: int) -> str:
        return f"(c{i} ->> '$')" if self._types[i] == "JSON" else f"c{i}::VARCHAR"

    def _is_empty(self, i: int) -> str:
        if self._types[i] != "VARCHAR":
            return f"c{i} IS NULL"
        # The comparison spares nearly every cell the trimming.
        return f"(c{i} IS NULL OR c{i} < '!' AND trim(c{i}, E' \\t') = '')"

    def _number(self, i: int, bare: bool = False) -> str:
        """Return SQL for a column's cells as floats, with NaN where there is no number."""
        kind = self._types[i]
        if re.fullmatch(_NUMERIC, kind) or kind == "BOOLEAN":
            return f"coalesce(c{i}::{'FLOAT' if kind == 'FLOAT' else 'DOUBLE'}, 'NaN')"
        number = self._notation.number(self._text(i), i, bare)
        if kind == "JSON":  # which holds numbers of its own among texts
            own = f"TRY_CAST({self._text(i)} AS DOUBLE)"
            number = f"CASE WHEN json_type(c{i}) = 'VARCHAR' THEN {number} ELSE {own} END"
        return f"coalesce({number}, 'NaN')"

    def _holds_vectors(self, i: int) -> bool:
        return bool(re.fullmatch(_NUMERIC + r"\[\d*\]", self._types[i]))

    def _numbers(self, wanted: Sequence[int]) -> dict[int, np.ndarray]:
        """Return each column as a vector, or as a matrix if its cells are lists."""
        found = {i: self._vectors(i) for i in wanted if self._holds_vectors(i)}
        pending = [i for i in dict.fromkeys(wanted) if i not in found]
        for bare in (True, False):
            if pending:
                select = ", ".join(f"{self._number(i, bare)} AS n{i}" for i in pending)
                fetched = self._fetch(f"SELECT {select} FROM cells")
                found |= {i: values[self._rows] for i, values in zip(pending, fetched, strict=True)}
                pending = [i for i in pending if np.isnan(found[i]).any()]
        return found

    def _vectors(self, i: int) -> np.ndarray:
        lengths = self._fetch(f"SELECT coalesce(len(c{i}), 0) FROM cells")[0][self._rows]
        if len(odd := np.flatnonzero((lengths != lengths[0]) | (lengths == 0))):
            raise InputError(
                f"{self.locate(odd[0], self.names[i])} holds a list of {lengths[odd[0]]} numbers. "
                f"Give every row one of the same length; the first has {lengths[0]}."
            )
        kind = "FLOAT" if self._types[i].startswith("FLOAT") else "DOUBLE"
        query = f"SELECT coalesce(x::{kind}, 'NaN') FROM (SELECT unnest(c{i}) AS x FROM cells)"
        return self._fetch(query)[0].reshape(len(lengths), -1)

    def _why_no_numbers(self, i: int) -> str | None:
        """Return "text" or "empty" unless a sample, apart from "-" or "n/a", is mostly numbers."""
        if self._holds_vectors(i):
            return None
        text = self._text(i)
        rows = f"FROM cells WHERE rowid >= {int(self._header)}"
        # A first look, which spares a wide table of plain numbers the patterns.
        (plain,) = self._one(
            f"SELECT bool_and(coalesce(isfinite(TRY_CAST({text} AS DOUBLE)), false)) "
            f"FROM ({rows} LIMIT {_SAMPLE_ROWS})"
        )
        if plain:
            return None
        filled = (
            f"{rows} AND NOT {self._is_empty(i)} AND NOT regexp_full_match({text}, $1) "
            f"LIMIT {_SAMPLE_ROWS}"
        )
        is_number = (
            f"TRY_CAST({text} AS DOUBLE) IS NOT NULL "
            f"OR regexp_full_match({text}, $2) AND NOT regexp_full_match({text}, $3)"
        )
        numeric, total, numbers, words = self._one(
            "SELECT count(*) FILTER (is_number), count(*), "
            "count(DISTINCT cell) FILTER (is_number), count(DISTINCT cell) FILTER (NOT is_number) "
            f"FROM (SELECT {text} AS cell, {is_number} AS is_number FROM ({filled}))",
            [notation.NO_VALUE, notation.NUMBER_LIKE, notation.DOTTED_DATE],
        )
        if not total:
            return "empty"
        # One word among several numbers, such as "unknown", stands for a missing value.
        return None if 2 * numeric >= total or (words == 1 and numbers > 2) else "text"

    def _check(self, i: int, values: np.ndarray) -> None:
        """Refuse a column with a cell that is no finite number, or that could be two."""
        finite = np.isfinite(values)
        if not finite.all():
            row = int(finite.reshape(len(values), -1).all(axis=1).argmin())
            cell = self._cell(row, i)
            problem = self._describe(row, i) + (", not a finite number" if cell else "")
            remedy = "Correct the cell, or choose other columns with --columns."
            if re.search(r"\d[.,;]\d", cell):
                said = f"--decimal says that {self._decimal!r} is the decimal mark."
                remedy += f" {notation.REMEDY if self._decimal is None else said}"
            self._refuse(problem, remedy, row, cell)
        if self._types[i] == "VARCHAR":
            if doubtful := self._notation.doubtful_cells(i):
                found = self._fetch(f"SELECT coalesce({doubtful}, false) FROM cells")[0]
                raise InputError(
                    f"{self._describe(int(found[self._rows].argmax()), i)}, where the mark could "
                    f"also group thousands. {notation.REMEDY}"
                )
            if (note := self._notation.note(i)) and note not in self.notes:
                self.notes.append(note)
        self._numeric.add(i)

    def _refuse(
        self, problem: str, remedy: str, row: int | None = None, cell: str = ""
    ) -> NoReturn:
        """Raise for a bad cell or, without `row`, for the table. A format may add advice."""
        raise InputError(f"{problem}. {remedy}")

    def _describe(self, row: int, i: int) -> str:
        cell = self._cell(row, i)
        return f"{self.locate(row, self.names[i])} {f'holds {cell[:80]!r}' if cell else 'is empty'}"

    def _cell(self, row: int, i: int) -> str:
        query = f"SELECT {self._text(i)} FROM cells WHERE rowid = {self._rowid(row)}"
        return self._one(query)[0] or ""

    def _where(self, row: int) -> str:
        rowid = self._rowid(row)
        return f"row {rowid} below the header" if self._header else f"row {rowid + 1}"

    def _rowid(self, row: int) -> int:
        return int(np.arange(self._length)[self._rows][row])

    def _any(self, condition: str) -> bool:
        rows = f"FROM cells WHERE rowid >= {int(self._header)} AND {condition}"
        return bool(self._one(f"SELECT EXISTS ({rows})")[0])

    def _one(self, query: str, values: Sequence[Any] = ()) -> tuple[Any, ...]:
        return self._connection.execute(query, values).fetchall()[0]

    def _fetch(self, query: str, values: Sequence[Any] = ()) -> list[np.ndarray]:
        return [*map(np.asarray, self._connection.execute(query, values).fetchnumpy().values())]


def _ends_in_total(X: np.ndarray) -> bool:
    def adds_up(column: np.ndarray) -> bool:
        return bool(np.isclose(column[:-1].sum(), column[-1], 1e-4, 0))

    return len(X) > 4 and bool(X[-1].any()) and all(map(adds_up, X.T))
