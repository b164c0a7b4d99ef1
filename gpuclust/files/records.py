"""JSON Lines and data frames, whose columns have names and types."""

import re
import tempfile
from pathlib import Path
from typing import Any

from gpuclust.files import database, packing
from gpuclust.files.cells import CellTable
from gpuclust.files.table import ReadOptions

_JSON_LINES = "format = 'auto', records = true, hive_partitioning = false"


def read_frame(frame: Any) -> CellTable:
    """Read a frame of pandas, Polars or Arrow. Every row counts, even a blank one."""
    connection = database.connect()
    names = [
        *map(str, frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    ]
    with database.explained("Cannot read the data frame"):
        connection.register("frame", frame)
        database.load(connection, "frame", [])
    return _FrameTable(Path("the data frame"), connection, names)


def read_json_lines(path: Path, options: ReadOptions) -> CellTable:
    """Read one object from each line, or one array of objects. Their keys are the columns."""
    connection, remedy = database.connect(), "Put one JSON object on each line."
    with (
        tempfile.TemporaryDirectory() as folder,
        database.explained(f"Cannot read {path} as JSON Lines", remedy),
    ):
        copy = packing.as_utf8(path, options.encoding, Path(folder), path, newline=None)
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
        names = database.load(
            connection, f"read_json(?, {_JSON_LINES}, columns = ?)", [source, types]
        )
        return CellTable(path, connection, names, decimal=options.decimal)


class _FrameTable(CellTable):
    _drops_blank_rows = False
