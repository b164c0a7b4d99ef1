"""The arguments with which a command reads a table of rows."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuclust.cli import scaling

if TYPE_CHECKING:
    import numpy as np

    from gpuclust.files.preparation import Preparation
    from gpuclust.files.table import ReadOptions, Table

_COLUMNS = "the coordinates; by default every column of numbers but identifiers and labels"


def names(text: str) -> list[str]:
    """Split a list at its commas."""
    return [name.strip() for name in text.split(",")]


def add_table(parser: argparse.ArgumentParser, columns: str = _COLUMNS) -> None:
    """Add FILE, --columns with this help, and the options that describe a file."""
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, Parquet, Excel, JSON Lines, .npy, sparse .npz, or .txt of one text a line",
    )
    parser.add_argument("--columns", type=names, metavar="A,B,...", help=columns)
    group = parser.add_argument_group("file", "Needed only where the file is ambiguous.")
    group.add_argument(
        "--delimiter", type=lambda text: text.replace("\\t", "\t"), help="what stands between cells"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row is names"
    )
    group.add_argument("--skip", type=int, metavar="N", help="the lines above the table")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add -o and --truth, for a command that labels the rows."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=".csv, .tsv, .parquet or .xlsx for the input with a column 'cluster', or .npy for "
        "the labels alone",
    )
    parser.add_argument(
        "--truth", metavar="COLUMN", help="known classes: not clustered on, but scored against"
    )


def add_preparation(parser: argparse.ArgumentParser) -> None:
    """Add the options that turn the table into points, for `preparation`."""
    group = parser.add_argument_group("coordinates")
    scaling.configure(group)
    group.add_argument("--lat", metavar="COLUMN", help="latitudes in degrees")
    group.add_argument("--lon", metavar="COLUMN", help="longitudes in degrees")


def read_table(arguments: argparse.Namespace) -> "Table":
    """Read FILE."""
    from gpuclust.files import formats

    return formats.read_table(arguments.file, _read_options(arguments))


def name_the_texts(arguments: argparse.Namespace) -> None:
    """Set --text for a file of one text a line, whose only column need not be named."""
    if "file" not in arguments or arguments.text not in (None, "text") or arguments.columns:
        return
    from gpuclust.files.delimited import name_of_texts

    arguments.text = name_of_texts(arguments.file, _read_options(arguments)) or arguments.text


def read_truth(
    arguments: argparse.Namespace, table: "Table"
) -> tuple["np.ndarray | None", dict[str, str]]:
    """Return the classes of --truth, and their column as one that is not to be a coordinate."""
    if arguments.truth is None:
        return None, {}
    return table.labels(arguments.truth, "--truth").values, {arguments.truth: "the truth"}


def preparation(arguments: argparse.Namespace, **more: Any) -> "Preparation":
    """Return what --columns and the options of `add_preparation` ask for, with `more` fields."""
    from gpuclust.files.preparation import Preparation

    columns = None if arguments.columns is None else tuple(arguments.columns)
    scale = scaling.requested(arguments, more.get("representation"))
    return Preparation(columns, scale, arguments.lat, arguments.lon, **more)


def _read_options(arguments: argparse.Namespace) -> "ReadOptions":
    from gpuclust.files.table import ReadOptions

    return ReadOptions(*(getattr(arguments, name) for name in ReadOptions._fields))
