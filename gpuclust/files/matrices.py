"""A matrix in NumPy's format, or a sparse one in SciPy's. Columns are numbered from 0."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from gpuclust.files import database, packing, times, writers
from gpuclust.files.columns import label_position, listing, position
from gpuclust.files.table import Features, Labels, Numbered, ReadOptions
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.parameters import InputError

_MOST_NAMED = 10_000  # beyond this, a sparse matrix's columns go by ranges such as 0..99999


def read_npy(path: Path, options: ReadOptions) -> "MatrixTable":
    """Map a dense matrix, which may exceed the host's memory. A vector counts as one column."""
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, TokenError) as error:
        raise InputError(
            f"{path} is no complete .npy file of numbers ({error}). Write it with numpy.save."
        ) from error
    array = array[:, None] if array.ndim == 1 else array
    is_text = array.dtype.kind in "US" and array.ndim == 2  # perhaps the names of classes
    return MatrixTable(path, array if is_text else read_matrix(array))


def read_npz(path: Path, options: ReadOptions) -> "MatrixTable":
    """Read a sparse matrix of any layout as CSR."""
    from scipy import sparse

    packing.check_zip(path)
    try:
        stored = sparse.load_npz(path)
        if stored.format in ("csr", "csc", "bsr"):
            stored.check_format()  # compiled code trusts the indices
        matrix = sparse.csr_array(stored.reshape(-1, 1) if stored.ndim == 1 else stored)
    except (ValueError, TypeError, KeyError, EOFError, BadZipFile, TokenError) as error:
        raise InputError(
            f"{path} is no complete sparse matrix ({error}). Write it with scipy.sparse.save_npz, "
            "or a dense one to .npy with numpy.save."
        ) from error
    return MatrixTable(path, matrix)


class MatrixTable:
    """See `gpuclust.files.table.Table`."""

    def __init__(self, path: Path, matrix: Any) -> None:
        self._path, self._matrix = path, matrix
        self.names: Sequence[str] = Numbered(matrix.shape[1])
        self.status: os.stat_result | None = None
        self.notes: list[str] = []

    def __len__(self) -> int:
        return int(self._matrix.shape[0])

    def features(
        self, columns: Sequence[str] | None, reserved: Mapping[str, str] | None = None
    ) -> Features:
        left_out = [] if columns is not None else [*(reserved or {}).items()]
        X = self._matrix
        if columns is None:
            unwanted = sorted({self._position(name) for name, _ in left_out})
            ends = zip([-1, *unwanted], [*unwanted, X.shape[1]], strict=True)
            spans = [range(after + 1, stop) for after, stop in ends if after + 1 < stop]
            if isinstance(X, np.ndarray) or X.shape[1] <= _MOST_NAMED:
                columns = [self.names[i] for span in spans for i in span]
            else:
                columns = [f"{span[0]}..{span[-1]}" for span in spans]
        else:
            spans = [self._span(name) for name in columns]
        X = _select(X, spans)
        if X.dtype.kind in "US":
            X = read_matrix(X, self._path.name)
        return Features(X, list(columns), left_out)

    def labels(self, column: str | None, flag: str) -> Labels:
        if column is None:
            column = self.names[label_position(None, self.names, flag)]
        i = self._position(column, flag)
        values = self._matrix[:, i : i + 1].copy()
        values = (values if isinstance(values, np.ndarray) else values.toarray())[:, 0]
        if values.dtype.kind == "f" and len(gaps := np.flatnonzero(~np.isfinite(values))):
            raise InputError(f"{flag}: {self.locate(gaps[0], self.names[i])} is no finite number.")
        whole = values.dtype.kind == "f" and (values == values.round()).all()
        return Labels(values.astype(np.int64) if whole else values, self.names[i])

    def texts(self, column: str) -> np.ndarray:
        return self.labels(column, "In the table").values.astype(str).astype(object)

    def times(self, column: str, spelling: str | None = None) -> np.ndarray:
        if spelling not in times.EPOCHS:
            raise InputError(
                f"{self._path} holds numbers, not dates. Give --eps-time without a unit, or "
                "--time-format unix if they count from 1970."
            )
        counts = self.labels(column, "--time").values
        counts = counts.astype(np.float64) if counts.dtype.kind in "US" else counts

        def describe(row: int) -> str:
            return f"{self.locate(row, column)} holds {counts[row]}"

        return times.from_epoch(counts, spelling, describe, self.notes)

    def locate(self, row: int, column: str) -> str:
        return f"{self._path}, row {row} (counting from 0), column {column}"

    def write(
        self, path: Path, added: Mapping[str, np.ndarray], rows: np.ndarray | None = None
    ) -> None:
        """With `rows` and nothing added, `path` may also name the matrix's own format."""
        if rows is not None and path.suffix.lower() in writers.MATRICES:
            return writers.write_matrix(path, self._matrix, np.flatnonzero(rows))
        columns = {}
        if isinstance(self._matrix, np.ndarray):
            dtype = self._matrix.dtype.newbyteorder("=")
            dtype = np.dtype(np.float32) if dtype == np.float16 else dtype  # DuckDB has no float16
            # A header of bare numbers would be read back as data.
            columns = {f"x{i}": column.astype(dtype) for i, column in enumerate(self._matrix.T)}
        else:
            self.notes.append("A sparse matrix is not made dense, so the output holds only labels.")
        with database.explained(f"Cannot write {path.name}"), database.connect() as connection:
            wanted = slice(None) if rows is None else rows
            connection.register("result", {k: v[wanted] for k, v in {**columns, **added}.items()})
            writers.write(connection.table("result"), path)

    def _position(self, name: str, flag: str = "--columns") -> int:
        if not isinstance(self.names, Numbered):
            return position(name, self.names, flag)
        if not name.strip().isdecimal() or int(name) >= len(self.names):
            raise InputError(
                f"{flag}: no column is named {name!r}. There are: {listing(self.names)}."
            )
        return int(name)

    def _span(self, name: str) -> range:
        """Return the columns meant by a name, or by a range of numbers with both its ends."""
        ends = re.fullmatch(r"(\d+)\.\.(\d+)", name) if isinstance(self.names, Numbered) else None
        first, last = sorted(map(self._position, ends.groups() if ends else (name, name)))
        return range(first, last + 1)


def _select(X: Any, spans: Sequence[range]) -> Any:
    """Return the columns in these spans, and `X` itself if that is all of them in order."""
    if [0, *(span.stop for span in spans)] == [*(span.start for span in spans), X.shape[1]]:
        return X
    if isinstance(X, np.ndarray) or all(len(span) == 1 for span in spans):
        return X[:, [i for span in spans for i in span]]
    from scipy import sparse

    return sparse.hstack([X[:, span.start : span.stop] for span in spans], format="csr")
