"""Writes the result of a query in the format that a file's name asks for."""

import gzip
import io
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gpuclust.files.database import quoted
from gpuclust.inputs.parameters import InputError

DELIMITED = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
PLAIN = (".txt", ".txt.gz")
"""These name no layout, so they are written only in that of such an input."""
_JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
ENDINGS = (*DELIMITED, ".parquet", ".xlsx", *_JSON_LINES)
MATRICES = (".npy", ".npz")
_BYTES_AT_ONCE = 1 << 26
_FLOATS = ("FLOAT", "DOUBLE")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
_TIME_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_TIME_WIDTH = 19  # a spreadsheet shows ### for a time that its column cannot hold


def is_delimited(path: Path) -> bool:
    """Tell whether a name asks for CSV, TSV or plain text."""
    return path.name.lower().endswith((*DELIMITED, *PLAIN))


def write(
    rows: duckdb.DuckDBPyRelation, path: Path, delimiter: str = ",", header: bool = True
) -> None:
    """Write `rows`. `delimiter` applies to .txt and to .csv, where a tab becomes a comma."""
    name = path.name.lower()
    if name.endswith(".parquet"):
        rows.write_parquet(str(path))
    elif name.endswith(".xlsx"):
        # Python has no type that holds these as they are.
        casts = ["::VARCHAR" * ("ZONE" in kind or "_NS" in kind) for kind in map(str, rows.types)]
        exact = rows.project(", ".join(f"#{i + 1}{cast}" for i, cast in enumerate(casts)))
        write_workbook([rows.columns, *exact.fetchall()], path)
    elif name.endswith(_JSON_LINES):
        _write_json_lines(rows, path)
    elif name.endswith(PLAIN) and len(rows.columns) == 1:  # one text a line, without quotes
        opener = gzip.open if name.endswith(".gz") else open
        with opener(path, "wt", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{text}\n" for (text,) in rows.fetchall())
    else:
        own = {"tsv": "\t", "txt": delimiter}.get(name.removesuffix(".gz")[-3:])
        rows.write_csv(
            str(path),
            sep=own or delimiter.replace("\t", ","),
            header=header,
            compression="gzip" if name.endswith(".gz") else "none",
        )


def _write_json_lines(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """Write an object for each row, with null for NaN and infinity, which JSON lacks."""

    def finite(cell: str, kind: str) -> str:
        if re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", kind):
            return f"[{finite('x', 'DOUBLE')} FOR x IN {cell}]"
        return f"CASE WHEN isfinite({cell}) THEN {cell} END" if kind in _FLOATS else cell

    columns = zip(map(quoted, rows.columns), map(str, rows.types), strict=True)
    select = ", ".join(f"{finite(name, kind)} AS {name}" for name, kind in columns)
    target = str(path).replace("'", "''")
    packing = "gzip" if path.suffix.lower() == ".gz" else "uncompressed"
    copy = f"COPY (SELECT {select} FROM written) TO '{target}' (FORMAT json, COMPRESSION {packing})"
    rows.query("written", copy)


def write_matrix(path: Path, matrix: Any, rows: np.ndarray) -> None:
    """Write these rows of a sparse matrix as .npz, or of a dense one as .npy, a run at a time."""
    if isinstance(matrix, np.ndarray):
        runs = np.array_split(rows, 1 + matrix.nbytes // _BYTES_AT_ONCE)
        write_npy(path, (len(rows), matrix.shape[1]), matrix.dtype, (matrix[r] for r in runs))
    else:
        from scipy import sparse

        with path.open("wb") as file:  # or SciPy would add to a name that ends in .NPZ
            sparse.save_npz(file, matrix[rows])


def write_npy(path: Path, shape: tuple[int, ...], dtype: Any, chunks: Iterable[np.ndarray]) -> None:
    """Write an array in chunks. `numpy.save` would miss a failure in its last bytes."""
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, dtype).data)


def write_workbook(rows: Iterable[Sequence[Any]], path: Path) -> None:
    """Write every text as text, so that none runs as a formula or turns into a link or number.

    `path` is a draft, whose folder also takes XlsxWriter's temporary files and goes with them.
    """
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    packed = io.BytesIO()  # a ZipFile that fails on disk fails again when it is collected
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    workbook = Workbook(packed, options)
    sheet = workbook.add_worksheet()
    styles = {kind: workbook.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
    with_times = set()
    try:
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if type(cell) in styles:
                    with_times.add(column)
                if cell is not None and _write_cell(sheet, row, column, cell, styles):
                    raise InputError(
                        f"Cannot write {path.name}: row {row}, column {column + 1} exceeds a "
                        f"sheet's {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns or "
                        f"{_CELL_CHARACTERS:,} characters a cell. Write .csv or .parquet."
                    )
        for column in with_times:
            sheet.set_column(column, column, _TIME_WIDTH)
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None
    finally:
        for file in (sheet.row_data_fh, sheet.fh):  # Windows cannot remove an open file
            with suppress(OSError):
                file.close()
    path.write_bytes(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[type, Any]) -> int:
    """Return 0 if the cell fits."""
    if isinstance(cell, bool):
        return sheet.write_boolean(row, column, cell)
    # A spreadsheet keeps 15 digits of a whole number.
    if isinstance(cell, int | float | Decimal):
        if math.isfinite(cell) if isinstance(cell, float) else -1e15 < cell < 1e15:
            return sheet.write_number(row, column, cell)
    elif isinstance(cell, timedelta):
        return sheet.write_number(row, column, cell / timedelta(days=1), styles[timedelta])
    # Its times end at the millisecond, and its calendar is right only after 1900.
    is_time = type(cell) in styles and getattr(cell, "microsecond", 0) % 1000 == 0
    if is_time and getattr(cell, "year", 1901) > 1900:
        return sheet.write_datetime(row, column, cell, styles[type(cell)])
    text = cell.isoformat() if isinstance(cell, date | time) else str(cell)
    return sheet.write_string(row, column, text)
