"""Opens and writes files according to the ending of their names."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gpuclust.files import writers
from gpuclust.files.atomic import as_private_as, atomically
from gpuclust.files.delimited import read_delimited
from gpuclust.files.matrices import read_npy, read_npz
from gpuclust.files.records import read_json_lines, read_parquet
from gpuclust.files.table import LABEL_COLUMN, ReadOptions, Table
from gpuclust.files.workbook import read_workbook
from gpuclust.inputs.parameters import InputError

_READERS: dict[tuple[str, ...], Callable[[Path, ReadOptions], Table]] = {
    (*writers.DELIMITED, ".txt", ".txt.gz"): read_delimited,
    (".parquet",): read_parquet,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): read_workbook,
    (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz"): read_json_lines,
    (".npy",): read_npy,
    (".npz",): read_npz,
}


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """Read a whole file."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    for endings, read in _READERS.items():
        if path.name.lower().endswith(endings):
            if (status := path.stat()).st_size == 0:
                raise InputError(f"{path} is empty.")
            table = read(path, options or ReadOptions())
            table.status = status
            return table
    known = ", ".join(ending for endings in _READERS for ending in endings)
    raise InputError(f"Cannot read {path}: its name must end in {known}.")


def names_a_table(name: str) -> bool:
    """Tell whether `name` ends as a file that `read_table` can read."""
    return any(name.lower().endswith(endings) for endings in _READERS)


def check_output(path: Path, *sources: Path) -> None:
    """Refuse, before any work is done, a path that `write_labels` could not or should not use."""
    _check_ending(path)
    check_writable(path, *sources)


def check_writable(path: Path, *sources: Path) -> None:
    """Refuse a path at which no file can be made, or that is one of the inputs."""
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {folder} is missing or read-only.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in sources):
        raise InputError(f"{path} is the input. Choose another name for the output.")


def write_labels(path: str | Path, table: Table, labels: np.ndarray) -> None:
    """Write the labels alone to .npy, or else beside the table: the whole file or nothing."""
    path = Path(path)
    _check_ending(path)
    if len(labels) != len(table):
        raise InputError(f"There are {len(labels):,} labels for a table of {len(table):,} rows.")
    labels = np.asarray(labels, np.int64)
    with _draft(path, table) as draft:
        if path.suffix.lower() == ".npy":
            writers.write_npy(draft, len(labels), [labels])
        else:
            table.write(draft, {LABEL_COLUMN: labels})


def check_subset(path: Path, source: Path) -> None:
    """Refuse a format in which `write_subset` could not write rows of the file `source`."""
    own = source.suffix.lower()
    endings = (*writers.ENDINGS * (own != ".npz"), *[own] * (own in writers.MATRICES))
    if not path.name.lower().endswith(endings):
        raise InputError(
            f"Cannot write rows of {source} to {path}: its name must end in {', '.join(endings)}."
        )


def write_subset(path: Path, table: Table, rows: np.ndarray) -> None:
    """Write the rows of a mask as they were read: the whole file or nothing."""
    with _draft(path, table) as draft:
        table.write(draft, {}, rows)


@contextmanager
def _draft(path: Path, table: Table) -> Iterator[Path]:
    sources = [] if table.status is None else [table.status]
    with as_private_as(*sources), atomically(path) as draft:
        yield draft


def _check_ending(path: Path) -> None:
    if not path.name.lower().endswith((*writers.ENDINGS, ".npy")):
        known = ", ".join(writers.ENDINGS)
        raise InputError(f"Cannot write {path}: its name must end in {known} or .npy.")
