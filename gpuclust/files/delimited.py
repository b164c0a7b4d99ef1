"""A CSV file, held as text. DuckDB reads it; Python's reader first evens out irregular lines."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gpuclust.files import database, dialect, first_lines, packing, writers
from gpuclust.files.cells import CellTable
from gpuclust.files.columns import listing
from gpuclust.files.first_lines import MOST_TITLE_ROWS, is_number
from gpuclust.files.grid import as_bytes
from gpuclust.files.sources import Part
from gpuclust.files.table import ReadOptions
from gpuclust.inputs.parameters import InputError

_SAMPLE_LINES = 200
_LONGEST_LINE = 2_000_000  # as in DuckDB
_CODE = r"^\s*[-+]?(0\d|\d{16})"  # digits that a float would lose


def read_delimited(path: Path, options: ReadOptions) -> "CsvTable":
    """Read a file in any of Python's encodings, compressed if its name ends in .gz."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    with tempfile.TemporaryDirectory(prefix="gpuclust-") as folder:
        source = packing.unpacked(path, Path(folder))
        if options.delimiter in (None, " "):
            with packing.decoded(source, options.encoding, path, newline=None) as file:
                sample = _sample(file, options)
                file.seek(0)
                if sample and (split := first_lines.aligned(sample)):
                    loaded = load_rows(path, map(split, file), options.delimiter or ",", options)
                    return CsvTable(path, *loaded, options)
                if sample and _may_hold_texts(path, options) and first_lines.are_texts(sample):
                    return _read_texts(path, file, sample, options)
        if options.encoding != "utf-8":
            source = packing.as_utf8(source, options.encoding, Path(folder), path)
        connection = database.connect()
        # DuckDB either refuses mixed line endings and lines of spaces, or lets cells go missing.
        with suppress(duckdb.Error):
            found = dialect.sniff(connection, source, options)
            if _is_regular(connection, source, options, found):
                cells = dialect.load(connection, source, options, found)
                if not any(map(_is_lone_cell, _top(cells, 1))):
                    return CsvTable(path, connection, cells, found, options)
        if options.encoding == "utf-8":  # names a wrong encoding, which the sniffer would not
            source = packing.as_utf8(source, "utf-8", Path(folder), path)
        with database.explained(f"Cannot read {path} as CSV", dialect.REMEDY):
            delimiter = dialect.sniff(connection, source, options, lenient=True).delimiter
        with (
            packing.decoded(source, "utf-8", path) as file,
            _lines_of(path, file, delimiter) as lines,
        ):
            return CsvTable(path, *load_rows(path, lines, delimiter, options), options)


def name_of_texts(path: Path, options: ReadOptions) -> str | None:
    """Return the name of the only column, if a file's first lines show one text on each."""
    if not _may_hold_texts(path, options) or not path.is_file():
        return None
    with packing.decoded(path, options.encoding, path, newline=None) as file:
        sample = _sample(file, options)
    if not sample or first_lines.aligned(sample) or not first_lines.are_texts(sample):
        return None
    return sample[0].strip() if _texts_are_named(sample, options) else "0"


def _texts_are_named(sample: Sequence[str], options: ReadOptions) -> bool:
    return first_lines.begin_with_a_name(sample) if options.header is None else options.header


def _may_hold_texts(path: Path, options: ReadOptions) -> bool:
    return path.name.lower().endswith(writers.PLAIN) and options.delimiter is None


def _sample(lines: Iterable[str], options: ReadOptions) -> list[str]:
    filled = filter(str.strip, islice(lines, max(options.skip or 0, 0), None))
    return [line.rstrip("\n")[:_LONGEST_LINE] for line in islice(filled, _SAMPLE_LINES)]


def _read_texts(
    path: Path, lines: Iterable[str], sample: Sequence[str], options: ReadOptions
) -> "CsvTable":
    import pyarrow

    skip, header = max(options.skip or 0, 0), _texts_are_named(sample, options)
    lines = dropwhile(str.isspace, islice(lines, skip, None))
    texts = pyarrow.table({"c0": [line.rstrip("\n") or None for line in lines]})
    layout = dialect.Dialect(",", '"', skip, header, 1)
    table = CsvTable(path, database.connect(), texts, layout, options)
    if header and options.header is None:
        table.notes.append("The first line is read as a name. --no-header makes it a text.")
    return table


def load_rows(
    path: Path, rows: Iterable[Sequence[str]], delimiter: str, options: ReadOptions
) -> tuple[duckdb.DuckDBPyConnection, Any, dialect.Dialect]:
    """Load rows of text as if the file `path` held them, in the order and number of its lines."""
    options = options._replace(delimiter=delimiter)
    with tempfile.TemporaryDirectory(prefix="gpuclust-") as folder:
        source = Path(folder, "regular.csv")
        with packing.copy_of(path, source) as file:
            writer = csv.writer(file, delimiter=delimiter, lineterminator="\r\n")
            writer.writerows(_unpadded(rows) if options.skip is None else rows)
        connection = database.connect()
        with database.explained(f"Cannot read {path} as a table", dialect.REMEDY):
            try:
                found = dialect.sniff(connection, source, options)
                cells = dialect.load(connection, source, options, found)
            except duckdb.InvalidInputException:
                found = None
            if found is None or (found.skip and not found.header and options.skip is None):
                misfit = dialect.first_misfit(connection, source, options)
                raise InputError(f"Cannot read {path} as a table. {misfit}{dialect.REMEDY}")
        return connection, cells, found


def _is_regular(
    connection: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, found: dialect.Dialect
) -> bool:
    """Tell whether to trust the sniffer, which takes ragged lines for a title or for one column."""
    if found.skip and options.skip is None:
        return found.header and found.skip <= MOST_TITLE_ROWS
    return found.width > 1 or dialect.sniff(connection, path, options, lenient=True).width == 1


def _top(cells: Any, rows: int) -> list[tuple[str | None, ...]]:
    return [*zip(*(column[:rows].to_pylist() for column in cells.columns), strict=True)]


def _is_lone_cell(row: Sequence[str | None]) -> bool:
    return len(row) > 1 and not any((cell or "").strip() for cell in row[1:])


@contextmanager
def _lines_of(path: Path, file: Iterable[str], delimiter: str) -> Iterator[Iterator[list[str]]]:
    """Yield a file's rows, with no cells for a line of spaces."""
    if len(delimiter) != 1:
        raise InputError(f"Cannot read {path} with the delimiter {delimiter!r}. {dialect.REMEDY}")
    reader = csv.reader(file, delimiter=delimiter, strict=True)
    try:
        yield ([] if len(row) == 1 and not row[0].strip() else row for row in reader)
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {reader.line_num} of {path}: {error}. {dialect.REMEDY}"
        ) from error


def _unpadded(rows: Iterable[Sequence[str]]) -> Iterable[Sequence[str]]:
    """Drop the empty cells with which spreadsheets pad a title, so that the sniffer sees one."""
    rows = iter(rows)
    top = list(islice(rows, MOST_TITLE_ROWS))
    title = next((i for i, row in enumerate(top) if len(row) > 1 and not _is_lone_cell(row)), 0)
    if top and any(map(is_number, top[title])):  # data with gaps, rather than a title and names
        title = 0
    return chain(([cell for cell in row[:1] if cell] for row in top[:title]), top[title:], rows)


class CsvTable(CellTable):
    """Cells that are all text, the header included. Without one, columns are numbered from 0.

    They are an Arrow table, which DuckDB queries in place.
    """

    def __init__(
        self,
        path: Path,
        connection: duckdb.DuckDBPyConnection,
        cells: Any,
        found: dialect.Dialect,
        options: ReadOptions,
        parts: Sequence[Part] = (),
        has_floats: bool = False,
    ) -> None:
        guessed = options.header is None
        top = _top(cells, min(_SAMPLE_LINES, 2 + 20_000 // found.width))
        first = [(cell or "").strip() for row in top[:1] for cell in row]
        numbers = [str(i) for i in range(found.width)]
        of_numbers = bool(top) and guessed and first_lines.has_header_of_numbers(top)
        # The sniffer takes numbers with commas for text, and so for names.
        mistaken = guessed and "," in "".join(first) and all(map(is_number, first))
        header = (found.header and not mistaken) or bool(of_numbers)
        names = first if header and first else numbers
        self._cells = cells.append_column("rowid", [np.arange(len(cells), dtype=np.uint32)])
        connection.register("cells", self._cells)
        super().__init__(
            path, connection, names, header=header, decimal=options.decimal, parts=parts
        )
        self._delimiter, self._has_floats = found.delimiter, has_floats
        # pandas heads unnamed columns with their numbers.
        if guessed and not header and (of_numbers is None or first == numbers != ["0"]):
            raise self._unsure_of_header(first)
        self._guessed_header = guessed and not of_numbers
        if of_numbers:
            self.notes.append("The years in the first row are names. --no-header makes them data.")
        if found.skip:
            self.notes.insert(0, f"The {found.skip} line(s) above the table are left out.")

    def _in_arrow(self) -> Any:
        return self._cells

    def _source(self, i: int) -> str:
        """A query takes time for each column of its table, even if it reads only one."""
        self._connection.register("narrow", self._cells.select([f"c{i}", "rowid"]))
        return "narrow"

    def _texts(self, i: int) -> Any:
        return self._of_rows(self._cells[i])

    def _may_hold(self, i: int, characters: str, or_above: str | None = None) -> bool:
        for chunk in self._cells[i][int(self._header) :].chunks:
            starts, data = as_bytes(chunk)
            text = data[starts[0] : starts[-1]]
            if any(map(text.tobytes().__contains__, characters.encode())):
                return True
            if or_above and text.max(initial=0) >= ord(or_above):
                return True
        return False

    def _joined(self) -> str:
        """DuckDB would join on one thread, and so write on one."""
        rows = self._cells
        for name in self._added.column_names:
            rows = rows.append_column(name, self._added[name])
        self._connection.register("joined", rows)
        return "joined AS cells"

    def _write_delimited(self, path: Path, added: list[str]) -> None:
        columns = "".join(
            f", CASE WHEN cells.rowid < {int(self._header)} THEN '{name}' ELSE a{i}::VARCHAR END"
            for i, name in enumerate(added)
        )
        own = ", ".join(f"c{i}" for i in range(len(self.names)))
        rows = self._connection.sql(f"SELECT {own}{columns} FROM {self._joined()} WHERE wanted")
        with database.short_backlog(self._connection, self._cells):
            writers.write(rows, path, self._delimiter or ",", header=False)

    def _typed(self, i: int) -> str:
        """Make a column numbers if it served as such, or if they print as its cells do."""
        for kind, printed in (("BIGINT", f"c{i}"), ("DOUBLE", f"c{i}, c{i} || '.0'")):
            cast = f"TRY_CAST(c{i} AS {kind})"
            altered = f"c{i} IS NOT NULL AND NOT coalesce({cast}::VARCHAR IN ({printed}), false)"
            if not self._any(i, altered):
                return cast
        if i in self._numeric and not self._any(i, f"regexp_matches(c{i}, '{_CODE}')"):
            return f"nullif({self._number(i)}, 'NaN')"
        return f"c{i}"

    def _check_header(self, used: Sequence[int]) -> None:
        if self._header and self._guessed_header and any(is_number(self.names[i]) for i in used):
            raise self._unsure_of_header(self.names)

    def _remedy(self, remedy: str, row: int | None = None, cell: str = "") -> str:
        if len(self.names) == 1 and (row is None or any(mark in cell for mark in ",; \t")):
            return dialect.REMEDY
        if row is not None and row < MOST_TITLE_ROWS and "--decimal" not in remedy:
            remedy += " If a title stands above the header, pass --skip and its number of lines."
        return remedy

    def _unsure_of_header(self, first: Sequence[str]) -> InputError:
        return InputError(
            f"The first row of {self._path} ({listing(first)}) could be names or data. "
            "Say which with --header or --no-header."
        )
