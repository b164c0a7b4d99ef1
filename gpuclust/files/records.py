"""Parquet and JSON Lines, whose columns have names and types."""

import re
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from gpuclust.files import database, packing
from gpuclust.files.cells import CellTable
from gpuclust.files.table import ReadOptions

_JSON_LINES = "format = 'auto', records = true, hive_partitioning = false"


def read_parquet(path: Path, options: ReadOptions) -> CellTable:
    """Read a Parquet file."""
    content = path.read_bytes()  # for the output: the file may be gone or changed by then
    packing.check_parquet(path, content)
    with database.explained(f"Cannot read {path} as Parquet"):
        call = "read_parquet(?, hive_partitioning = false)"
        connection = database.connect()
        names = _load(connection, call, [database.literal_path(path)])
        return _ParquetTable(path, connection, names, options, content)


def read_json_lines(path: Path, options: ReadOptions) -> CellTable:
    """Read one object from each line, or one array of objects. Their keys are the columns."""
    connection, remedy = database.connect(), "Put one JSON object on each line."
    with (
        tempfile.TemporaryDirectory() as folder,
        database.explained(f"Cannot read {path} as JSON Lines", remedy),
    ):
        plain = packing.unpacked(path, Path(folder))
        copy = packing.as_utf8(plain, options.encoding, Path(folder), path, newline=None)
        source = database.literal_path(copy)
        found = connection.execute(
            f"DESCRIBE FROM read_json(?, {_JSON_LINES}, sample_size = -1, "
            "field_appearance_threshold = 0, map_inference_threshold = -1)",
            [source],
        ).fetchall()
        # Strings stay strings, or dates would be written back in another spelling.
        types = {
            name: "VARCHAR" if re.fullmatch(r"DATE|TIME.*|UUID", kind) else kind
            for name, kind, *_ in found
        }
        names = _load(connection, f"read_json(?, {_JSON_LINES}, columns = ?)", [source, types])
        return CellTable(path, connection, names, decimal=options.decimal)


def _load(connection: duckdb.DuckDBPyConnection, call: str, values: list[Any]) -> list[str]:
    """Fill the table `cells`, and return the names of its columns."""
    names = [name for name, *_ in connection.execute(f"DESCRIBE FROM {call}", values).fetchall()]
    numbered = ", ".join(f"c{i}" for i in range(len(names)))
    connection.execute(f"CREATE TABLE cells AS FROM {call} AS source({numbered})", values)
    return names


class _ParquetTable(CellTable):
    """Goes back to Parquet through Arrow: DuckDB drops categories, zones, units and metadata."""

    def __init__(
        self,
        path: Path,
        connection: duckdb.DuckDBPyConnection,
        names: list[str],
        options: ReadOptions,
        content: bytes,
    ) -> None:
        super().__init__(path, connection, names, decimal=options.decimal)
        self._content = content

    def _write_typed(self, path: Path, added: list[str]) -> None:
        # Arrow would turn Parquet's own intervals and variants into bytes.
        if path.suffix.lower() != ".parquet" or {"INTERVAL", "VARIANT"} & {*self._types}:
            return super()._write_typed(path, added)
        from pyarrow import ArrowNotImplementedError, BufferReader, Table, array, field, parquet

        content = BufferReader(self._content)
        *columns, wanted = map(array, self._connection.table("result").fetchnumpy().values())
        try:
            # In nanoseconds, Spark's times would overflow after the year 2262.
            source = parquet.ParquetFile(content, coerce_int96_timestamp_unit="us")
            schema, done = source.schema_arrow, 0
            for name, column in zip(added, columns, strict=True):
                schema = schema.append(field(name, column.type))
            # Measurements hardly repeat, so looking for a dictionary of them only takes time.
            repeating = [c.path for c in source.schema if c.physical_type != "DOUBLE"] + added
            with parquet.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
                for group in range(source.num_row_groups):
                    rows = source.read_row_group(group)
                    *more, mask = (each[done : done + len(rows)] for each in (*columns, wanted))
                    rows = Table.from_arrays([*rows.columns, *more], schema=schema)
                    writer.write_table(rows.filter(mask) if mask.false_count else rows)
                    done += len(rows)
        except ArrowNotImplementedError:  # such as Polars' integers of 128 bits
            super()._write_typed(path, added)
