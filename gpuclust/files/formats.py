"""Opens and writes files according to the ending of their names."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.files import sources, writers
from gpuclust.files.atomic import as_private_as, atomically
from gpuclust.files.columnar import read_arrow, read_parquet
from gpuclust.files.columns import listing
from gpuclust.files.delimited import read_delimited
from gpuclust.files.joining import read_joined
from gpuclust.files.matrices import read_npy, read_npz
from gpuclust.files.problems import Problems
from gpuclust.files.records import read_frame, read_json_lines
from gpuclust.files.table import LABEL_COLUMN, ReadOptions, Table
from gpuclust.files.workbook import read_workbook
from gpuclust.inputs.parameters import InputError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _read_text(path: Path, options: ReadOptions) -> Any:
    is_workbook = path.name.lower().endswith(_WORKBOOKS)
    return (read_workbook if is_workbook else read_delimited)(path, options)


# The files of one row can be joined.
_READERS: dict[tuple[str, ...], Callable[[Sequence[Path], ReadOptions], Table]] = {
    (*writers.DELIMITED, *writers.PLAIN, *_WORKBOOKS): partial(read_joined, _read_text),
    (".parquet",): read_parquet,
    (".arrow", ".feather", ".ipc"): read_arrow,
    (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz"): partial(
        read_joined, read_json_lines
    ),
    (".npy",): read_npy,
    (".npz",): read_npz,
}


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a file, a folder, a pattern or a list of those as one table, or else a data frame.

    Several files are taken in the order of their paths, and must have the same columns.
    """
    if hasattr(source, "columns"):
        return read_frame(source)
    files = find_files([source] if isinstance(source, str | os.PathLike) else source)
    problems, families = Problems(), dict[tuple[str, ...], Path]()
    for path in files:
        with problems.gathering():
            families.setdefault(_family(path), path)
    problems.check()
    if len(families) != 1:
        found = listing([*map(str, families.values())]) or "no file"
        raise InputError(
            f"One table needs files of one format, got {found}. Choose some with a pattern such "
            "as 'data/*.parquet'."
        )
    statuses = {path: path.stat() for path in files}
    table = _READERS[next(iter(families))](files, options or ReadOptions())
    table.sources = statuses
    return table


def find_files(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files that `read_table` would read. A name that stands for none is kept."""
    return sources.find(map(Path, names), names_a_table)


def _family(path: Path) -> tuple[str, ...]:
    """Return the key of a file's reader."""
    known = ", ".join(ending for endings in _READERS for ending in endings)
    if path.is_dir():
        raise InputError(f"The folder {path} has no file that ends in {known}.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    for endings in _READERS:
        if path.name.lower().endswith(endings):
            if path.stat().st_size == 0:
                raise InputError(f"{path} is empty.")
            return endings
    raise InputError(f"Cannot read {path}: its name must end in {known}.")


def names_a_table(name: str) -> bool:
    """Tell whether `name` ends as a file that `read_table` can read."""
    return any(name.lower().endswith(endings) for endings in _READERS)


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that `write_labels` could not or should not use."""
    _check_ending(path)
    check_writable(path, *inputs)


def check_writable(path: Path, *inputs: Path) -> None:
    """Refuse a path at which no file can be made, or that is one of the inputs."""
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {folder} is missing or read-only.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in find_files(inputs)):
        raise InputError(f"{path} is the input. Choose another name for the output.")


def write_labels(
    path: str | Path, table: Table, labels: np.ndarray, more: Mapping[str, np.ndarray] | None = None
) -> None:
    """Write the labels alone to .npy, or else beside the table and before `more` columns.

    The whole file is written, or nothing.
    """
    path = Path(path)
    _check_ending(path)
    if len(labels) != len(table):
        raise InputError(f"There are {len(labels):,} labels for a table of {len(table):,} rows.")
    labels = np.asarray(labels, np.int64)
    with _draft(path, table) as draft:
        if path.suffix.lower() == ".npy":
            writers.write_npy(draft, labels.shape, "<i8", [labels])
        else:
            table.write(draft, {LABEL_COLUMN: labels, **(more or {})})


def write_places(path: Path, table: Table, places: np.ndarray) -> None:
    """Write a layout alone to .npy, or else beside the table as map_1, map_2 and so on."""
    with _draft(path, table) as draft:
        if path.suffix.lower() == ".npy":
            writers.write_matrix(draft, places, np.arange(len(places)))
        else:
            table.write(draft, {f"map_{i}": each.copy() for i, each in enumerate(places.T, 1)})


def check_subset(path: Path, source: Path) -> None:
    """Refuse a format in which `write_subset` could not write rows of the file `source`."""
    name = find_files([source])[0].name.lower()
    endings: tuple[str, ...] = () if name.endswith(".npz") else writers.ENDINGS
    for own in (writers.PLAIN, (".npy",), (".npz",)):
        endings += own if name.endswith(own) else ()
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
    with as_private_as(*table.sources.values()), atomically(path) as draft:
        yield draft


def _check_ending(path: Path) -> None:
    if not path.name.lower().endswith((*writers.ENDINGS, ".npy")):
        known = ", ".join(writers.ENDINGS)
        raise InputError(f"Cannot write {path}: its name must end in {known} or .npy.")
