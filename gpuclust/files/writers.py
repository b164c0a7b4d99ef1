"""Writes the result of a query in the format that a file's name asks for."""

from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from gpuclust.inputs.parameters import InputError

DELIMITED = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
ENDINGS = (*DELIMITED, ".parquet", ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
_TIME_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
_TIME_WIDTH = 19  # a spreadsheet shows ### for a time that its column cannot hold


def is_delimited(path: Path) -> bool:
    """Tell whether a name asks for CSV or TSV."""
    return path.name.lower().endswith(DELIMITED)


def write(
    rows: duckdb.DuckDBPyRelation, path: Path, delimiter: str = ",", header: bool = True
) -> None:
    """Write `rows`. `delimiter` is for a name that ends in .csv, where a tab would mislead."""
    name = path.name.lower()
    if name.endswith(".parquet"):
        rows.write_parquet(str(path))
    elif name.endswith(".xlsx"):
        _write_workbook(rows, path)
    else:
        tabs = name.removesuffix(".gz").endswith(".tsv")
        rows.write_csv(
            str(path),
            sep="\t" if tabs else delimiter.replace("\t", ","),
            header=header,
            compression="gzip" if name.endswith(".gz") else "none",
        )


def _write_workbook(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """Write every text as text, so that none runs as a formula or turns into a link or number."""
    from xlsxwriter import Workbook

    # Python has no type that holds these as they are.
    kinds = [str(kind) for kind in rows.types]
    exact = [f"#{i + 1}" + "::VARCHAR" * ("ZONE" in k or "_NS" in k) for i, k in enumerate(kinds)]
    table = [rows.columns, *rows.project(", ".join(exact)).fetchall()]
    with Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        styles = {kind: workbook.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        for column, kind in enumerate(kinds):
            if kind.startswith(("DATE", "TIME")):
                sheet.set_column(column, column, _TIME_WIDTH)
        for row, cells in enumerate(table):
            for column, cell in enumerate(cells):
                if cell is not None and _write_cell(sheet, row, column, cell, styles):
                    raise InputError(
                        f"Cannot write {path.name}: row {row}, column {column + 1} exceeds a "
                        f"sheet's {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns or "
                        f"{_CELL_CHARACTERS:,} characters a cell. Write .csv or .parquet."
                    )


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[type, Any]) -> int:
    """Return 0 if the cell fits."""
    if isinstance(cell, bool):
        return sheet.write_boolean(row, column, cell)
    # A spreadsheet keeps 15 digits of a whole number.
    if isinstance(cell, int | float | Decimal) and -1e15 < cell < 1e15:
        return sheet.write_number(row, column, cell)
    # Its times end at the millisecond, and its calendar is right only after 1900.
    is_time = type(cell) in styles and getattr(cell, "microsecond", 0) % 1000 == 0
    if is_time and getattr(cell, "year", 1901) > 1900:
        return sheet.write_datetime(row, column, cell, styles[type(cell)])
    text = cell.isoformat() if isinstance(cell, date | time) else str(cell)
    return sheet.write_string(row, column, text)
