"""The options with which a command reads a table, and writes its rows with their labels."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gpuclust.cli.options import Group, column, names, option
from gpuclust.cli.summary import print_agreement, print_field, print_notes

if TYPE_CHECKING:
    import numpy as np

    from gpuclust.files.table import ReadOptions, Table

_FILE = ("file", "Needed only where the file is ambiguous.")


class Input(Group):
    """FILE, and what is known of its format."""

    file: Path = option(
        "CSV, TSV, Parquet, Excel, JSON Lines, .npy, sparse .npz, or .txt of one text a line",
        "file",
        metavar="FILE",
    )
    columns: list[str] | None = option(
        "the coordinates; by default every column of numbers but identifiers and labels",
        type=names,
        metavar="A,B,...",
    )
    delimiter: str | None = option(
        "what stands between cells", section=_FILE, type=lambda text: text.replace("\\t", "\t")
    )
    decimal: str | None = option("'.' or ','", section=_FILE, choices=(".", ","), metavar="MARK")
    header: bool | None = option(
        "whether the first row is names", section=_FILE, action=argparse.BooleanOptionalAction
    )
    skip: int | None = option("the lines above the table", section=_FILE, metavar="N")
    encoding: str = option("such as cp1252 or utf-16", section=_FILE, default="utf-8")
    sheet: str | None = option("the sheet of a workbook", section=_FILE, metavar="NAME")

    def read(self) -> "Table":
        """Read FILE."""
        from gpuclust.files import formats

        return formats.read_table(self.file, self._read_options())

    def column_of_texts(self, text: str | None) -> str | None:
        """Return the column that --text names. A file of one text a line needs no --text."""
        if text not in (None, "text") or self.columns:
            return text
        from gpuclust.files.delimited import name_of_texts

        return name_of_texts(self.file, self._read_options()) or text

    def _read_options(self) -> "ReadOptions":
        from gpuclust.files.table import ReadOptions

        return ReadOptions(*(getattr(self, name) for name in ReadOptions._fields))


class Output(Group):
    """Where the labelled rows go, and the classes to score them against."""

    output: Path | None = option(
        ".csv, .tsv, .parquet or .xlsx for the input with a column 'cluster', or .npy for "
        "the labels alone",
        "-o",
        "--output",
        metavar="OUT",
    )
    truth: str | None = column("known classes: not clustered on, but scored against")

    def check(self, *inputs: Path) -> None:
        """Refuse, before any work is done, an output that cannot be written or is an input."""
        from gpuclust.files import formats

        if self.output:
            formats.check_output(self.output, *inputs)

    def write(self, table: "Table", labels: "np.ndarray") -> None:
        """Write the rows with their labels, if -o asks for that."""
        from gpuclust.files import formats

        if self.output:
            formats.write_labels(self.output, table, labels)

    def print(self, table: "Table", truth: "np.ndarray | None", labels: "np.ndarray") -> None:
        """End a summary with the scores, where the labels went, and the notes on the table."""
        if truth is not None:
            print_agreement(truth, labels)
        print_field("output", self.output or "none; -o saves the labels")
        print_notes(table.notes)


def read_truth(table: "Table", name: str | None) -> tuple["np.ndarray | None", dict[str, str]]:
    """Return the classes of --truth, and their column as one that is not to be a coordinate."""
    if name is None:
        return None, {}
    return table.labels(name, "--truth").values, {name: "the truth"}
