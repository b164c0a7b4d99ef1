"""A matrix in NumPy's format, or a sparse one in SciPy's. Columns are numbered from 0."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any, NoReturn
from zipfile import BadZipFile

import numpy as np

from gpuclust.files import blocks, database, packing, times, writers
from gpuclust.files.columns import label_position, listing, position
from gpuclust.files.problems import Problem, TableError
from gpuclust.files.sources import Part, part_of
from gpuclust.files.table import Kind, Labels, Numbered, ReadOptions, Table, Variable
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.parameters import InputError

_MOST_NAMED = 10_000  # beyond this, a sparse matrix's columns go by ranges such as 0..99999


def read_npy(paths: Sequence[Path], options: ReadOptions) -> "MatrixTable":
    """Map a dense matrix, which may exceed the host's memory. A vector counts as one column.

    Several are copied into one, which is a temporary file if it is large.
    """
    if len(paths) == 1:
        return MatrixTable(paths[0], _dense(paths[0]))
    # Each map holds a file descriptor, so only one is open at a time.
    shapes, dtypes = zip(*((X.shape, X.dtype) for X in map(_dense, paths)), strict=True)
    parts = _parts(paths, shapes)
    rows = (X[span] for X in map(_dense, paths) for span in blocks.spans(X))
    shape = sum(part.length for part in parts), shapes[0][1]
    return MatrixTable(paths[0], blocks.stacked(shape, np.result_type(*set(dtypes)), rows), parts)


def read_npz(paths: Sequence[Path], options: ReadOptions) -> "MatrixTable":
    """Read sparse matrices of any layout as one in CSR."""
    from scipy import sparse

    found = [*map(_sparse, paths)]
    parts = _parts(paths, [X.shape for X in found])
    return MatrixTable(paths[0], sparse.vstack(found, "csr") if found[1:] else found[0], parts)


def _parts(paths: Sequence[Path], shapes: Sequence[tuple[int, int]]) -> list[Part]:
    first = f"{paths[0]} has {shapes[0][1]}"
    odd = [(path, d) for path, (_, d) in zip(paths, shapes, strict=True) if d != shapes[0][1]]
    if odd:
        remedy = "Give every file the same columns, or leave some out with a pattern."
        raise TableError(
            *(Problem(f"{path} has {d} columns, but {first}", remedy) for path, d in odd)
        )
    return [Part(path, n) for path, (n, _) in zip(paths, shapes, strict=True)]


def _dense(path: Path) -> np.ndarray:
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, TokenError) as error:
        raise InputError(
            f"{path} is no complete .npy file of numbers ({error}). Write it with numpy.save."
        ) from error
    array = array[:, None] if array.ndim == 1 else array
    is_text = array.dtype.kind in "US" and array.ndim == 2  # perhaps the names of classes
    return array if is_text else read_matrix(array, path.name)


def _sparse(path: Path) -> Any:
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
    return matrix


class MatrixTable(Table):
    """See `gpuclust.files.table.Table`."""

    def __init__(self, path: Path, matrix: Any, parts: Sequence[Part] = ()) -> None:
        self._path, self._matrix = path, matrix
        self.names: Sequence[str] = Numbered(matrix.shape[1])
        self.sources: dict[Path, os.stat_result] = {}
        self._parts = parts or [Part(path, len(self))]
        self.notes: list[str] = []

    def __len__(self) -> int:
        return int(self._matrix.shape[0])

    def name_of(self, column: str, flag: str) -> str:
        span = self._span(column, flag)
        return self.names[span[0]] if len(span) == 1 else column

    def kind(self, column: str) -> Kind:
        return "number"

    def choose(self, reserved: Mapping[str, str]) -> tuple[list[str], list[tuple[str, str]]]:
        X, unwanted = self._matrix, sorted({i for name in reserved for i in self._span(name)})
        ends = zip([-1, *unwanted], [*unwanted, X.shape[1]], strict=True)
        spans = [range(after + 1, stop) for after, stop in ends if after + 1 < stop]
        if isinstance(X, np.ndarray) or X.shape[1] <= _MOST_NAMED:
            return [self.names[i] for span in spans for i in span], [*reserved.items()]
        return [f"{span[0]}..{span[-1]}" for span in spans], [*reserved.items()]

    def refuse_without_coordinates(self, left_out: Sequence[tuple[str, str]]) -> NoReturn:
        raise InputError(f"No coordinates are left in {self._path}. FILE must hold the data.")

    def numbers(
        self,
        columns: Sequence[str],
        gaps: bool = False,
        kinds: Sequence[Kind] | None = None,
        spelling: str | None = None,
    ) -> list[Variable]:
        """NaN always passes, since finding it takes a pass over the file. Estimators name it."""
        X = _select(self._matrix, [self._span(name) for name in columns])
        X = read_matrix(X, self._path.name) if X.dtype.kind in "US" else X
        return [Variable(listing(columns), "matrix", X)]

    def categories(self, column: str, gaps: bool = False) -> Variable:
        i = self._position(column, "--categories")
        cells = self._column(i) if gaps else self.labels(column, "--categories").values
        distinct, codes = np.unique(cells, return_inverse=True)
        levels = tuple(str(cell).removesuffix(".0") for cell in distinct if cell == cell)
        values = np.where(codes < len(levels), codes, np.nan)  # NaN sorts last
        return Variable(self.names[i], "category", values, levels=levels)

    def labels(self, column: str | None, flag: str) -> Labels:
        if column is None:
            column = self.names[label_position(None, self.names, flag)]
        i = self._position(column, flag)
        values = self._column(i)
        if values.dtype.kind == "f" and len(gaps := np.flatnonzero(~np.isfinite(values))):
            raise InputError(f"{flag}: {self.locate(gaps[0], self.names[i])} is no finite number.")
        whole = values.dtype.kind == "f" and (values == values.round()).all()
        return Labels(values.astype(np.int64) if whole else values, self.names[i])

    def texts(self, column: str) -> np.ndarray:
        return self.labels(column, "In the table").values.astype(str).astype(object)

    def times(self, column: str, spelling: str | None = None, gaps: bool = False) -> np.ndarray:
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
        return "{}, row {} (counting from 0), column {}".format(*part_of(self._parts, row), column)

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

    def _column(self, i: int) -> np.ndarray:
        values = self._matrix[:, i : i + 1].copy()
        return (values if isinstance(values, np.ndarray) else values.toarray())[:, 0]

    def _position(self, name: str, flag: str = "--columns") -> int:
        if not isinstance(self.names, Numbered):
            return position(name, self.names, flag)
        if not name.strip().isdecimal() or int(name) >= len(self.names):
            raise InputError(
                f"{flag}: no column is named {name!r}. There are: {listing(self.names)}."
            )
        return int(name)

    def _span(self, name: str, flag: str = "--columns") -> range:
        """Return the columns meant by a name, or by a range of numbers with both its ends."""
        ends = re.fullmatch(r"(\d+)\.\.(\d+)", name) if isinstance(self.names, Numbered) else None
        first, last = sorted(
            self._position(end, flag) for end in (ends.groups() if ends else [name] * 2)
        )
        return range(first, last + 1)


def _select(X: Any, spans: Sequence[range]) -> Any:
    """Return the columns in these spans, and `X` itself if that is all of them in order."""
    if [0, *(span.stop for span in spans)] == [*(span.start for span in spans), X.shape[1]]:
        return X
    if isinstance(X, np.ndarray) or all(len(span) == 1 for span in spans):
        return X[:, [i for span in spans for i in span]]
    from scipy import sparse

    return sparse.hstack([X[:, span.start : span.stop] for span in spans], format="csr")
