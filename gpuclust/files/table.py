"""The interface that a table has in every file format."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

LABEL_COLUMN = "cluster"


class ReadOptions(NamedTuple):
    """What the user says about a file's format. None leaves a choice to the reader."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


class Numbered(Sequence[str]):
    """The names "0", "1" and so on, made on demand: a sparse matrix may have 1e8 columns."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        found = self._numbers[index]
        return str(found) if isinstance(found, int) else [*map(str, found)]


def is_numbered(names: Sequence[str]) -> bool:
    """Tell whether columns have only their numbers for names."""
    return isinstance(names, Numbered) or all(name == str(i) for i, name in enumerate(names))


class Features(NamedTuple):
    """A NumPy or CSR matrix, the columns that it came from, and why each other one is left out."""

    X: Any
    used: list[str]
    left_out: list[tuple[str, str]]


class Labels(NamedTuple):
    """A cluster or class for each row, and the column that held them."""

    values: np.ndarray
    column: str | None


class Table(Protocol):
    """A file's rows, blank ones aside. `notes` tell the user what was left out or guessed.

    Columns are asked for by name, in any letter case. `status` is that of the file when it was
    read, if there was one: an output gets no wider permissions than it had.
    """

    names: Sequence[str]
    notes: list[str]
    status: os.stat_result | None

    def __len__(self) -> int: ...

    def features(
        self, columns: Sequence[str] | None, reserved: Mapping[str, str] | None = None
    ) -> Features:
        """Return the named columns as numbers, or with None all that look like coordinates.

        `reserved` gives the reason for each column that is not to be taken unasked.
        """

    def labels(self, column: str | None, flag: str) -> Labels:
        """Return a column without gaps, as integers if it holds only those and else as strings.

        None asks for the last column of clusters, or the only one. Errors name the option `flag`.
        """

    def texts(self, column: str) -> np.ndarray:
        """Return a column as an object array of strings, with "" for a missing cell."""

    def times(self, column: str, spelling: str | None = None) -> np.ndarray:
        """Return a column as datetime64[us] in UTC. See `times.read` for `spelling`."""

    def locate(self, row: int, column: str) -> str:
        """Say where a cell of the `row`-th row, counted from 0, is in the file."""

    def write(
        self, path: Path, added: Mapping[str, np.ndarray], rows: np.ndarray | None = None
    ) -> None:
        """Write every column as read, then the `added` ones, in the format that `path` names.

        Those have a number for each row. With the mask `rows`, only such rows are written.
        """
