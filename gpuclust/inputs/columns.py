"""Takes columns of mixed kinds from a matrix or a data frame: numbers, times and categories."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows, dense
from gpuclust.inputs.arrays import column_names, is_cudf, read_array, read_matrix, to_host, unlisted
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.ranges import EXACT_INTEGERS, check_integers

_ATTOSECONDS = {
    **{unit: 1000**i for i, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))},
    **{unit: s * 10**18 for unit, s in (("m", 60), ("h", 3600), ("D", 86400), ("W", 604800))},
}
_DIGITS = re.compile(r"\s*(\d{5,})(T.*)?\s*")


class Columns:
    """The caller's `X`. A data frame, or an array of objects or times, is read column by column."""

    def __init__(self, X: Any) -> None:
        X = unlisted(X)
        self.names = column_names(X)
        mixed = self.names or (isinstance(X, np.ndarray) and X.dtype.kind in "OUSMm")
        self._mixed = bool(mixed) and len(X.shape) == 2 and 0 not in X.shape
        self.data = X if self._mixed else read_matrix(X, sparse=True)
        self.n_rows, self.width = self.data.shape
        self.arrays = () if self._mixed else (self.data,)
        """What may live on a GPU."""
        if self._mixed and is_cudf(X):
            # Its columns may be of any kind, so one row of flags stands for its place.
            self.data, self.arrays = X.to_pandas(), (read_array(X.head(1).isna(), "X"),)

    def positions(self, wanted: Any, name: str) -> list[int]:
        """Return where a column is, or several: integers and slices count, and others are names."""
        if isinstance(wanted, slice):
            wanted = range(self.width)[wanted]
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        found = [self._position(column, name) for column in (wanted if several else [wanted])]
        if not found:
            raise InputError(f"{name} selects no column of X.")
        return found

    def numbers(self, positions: list[int]) -> Array:
        """Return these columns as a matrix of numbers."""
        if not self._mixed:
            whole = positions == list(range(self.width))
            return self.data if whole else self._take(positions)
        names = [f"Column {i if self.names is None else self.names[i]!r} of X" for i in positions]
        columns = [  # a column of lists gives several
            read_matrix(self.column(i).reshape(self.n_rows, -1), name)
            for i, name in zip(positions, names, strict=True)
        ]
        matrix = np.hstack(columns)
        for column, name in zip(columns, names, strict=True):
            if column.dtype != matrix.dtype:
                check_integers(column, name)
        return matrix

    def column(self, position: int) -> np.ndarray:
        """Return one column on the host, whatever it holds."""
        if self.names is None and self._mixed:
            return self.data[:, position]
        if self.names is None:
            return to_host(dense(self._take([position])))[:, 0]
        return as_vector(self.data[self.names[position]])

    def _take(self, positions: list[int]) -> Array:
        if not isinstance(self.data, SparseRows):
            return self.data[:, positions]
        if positions != sorted(set(positions)):
            raise InputError("Columns of sparse X must be named once each, in ascending order.")
        return self.data.take(self.data.xp.asarray(positions), axis=1)

    def _position(self, column: Any, name: str) -> int:
        if isinstance(column, Integral) and not isinstance(column, bool):
            if -self.width <= int(column) < self.width:
                return int(column) % self.width
        elif self.names is not None and self.names.count(column) == 1:
            return self.names.index(column)
        known = f"n_features={self.width} and no names" if self.names is None else self.names
        raise InputError(f"{name} asks for the column {column!r}, but X has {known}.")


def as_vector(values: Any) -> np.ndarray:
    """Return a series or an array on the host. Times with a zone come in UTC."""
    values = values.to_pandas() if is_cudf(values) else values
    dtype = getattr(values, "dtype", None)
    if dtype is not None and getattr(dtype, "tz", None) is not None:
        return np.asarray(values, dtype.base)  # or pandas would make an object of each time
    if hasattr(values, "__cuda_array_interface__") or hasattr(values, "detach"):
        return to_host(read_array(values, "A column"))
    return np.asarray(values)


def category_codes(values: np.ndarray, name: str) -> np.ndarray:
    """Return float64 numbers that are equal where `values` are."""
    if values.dtype.kind == "O":
        codes: dict[Any, int] = {}
        numbered = np.array([codes.setdefault(value, len(codes)) for value in values], np.float64)
        missing = np.array([_is_missing(value) for value in codes])[numbered.astype(np.int64)]
    else:
        numbered = np.unique(values, return_inverse=True)[1].astype(np.float64)
        missing = values != values
    if missing.any():
        raise RowError(
            f"{name} is missing or NaN in row {{row}}. Drop such "
            "rows, or give them a value of their own.",
            missing.argmax(),
        )
    return numbered


def is_duration(radius: Any) -> bool:
    """Tell whether a radius is a span of time rather than a number."""
    return isinstance(radius, timedelta | np.timedelta64)


def time_line(times: np.ndarray, radius: Any, name: str) -> tuple[np.ndarray, float]:
    """Return float64 places and a radius under which exactly the same pairs of times are near."""
    ticks, tick = _ticks(times)
    duration = np.timedelta64(getattr(radius, "asm8", radius))  # pandas keeps nanoseconds there
    unit, multiple = np.datetime_data(duration.dtype)
    if unit not in _ATTOSECONDS or duration.view(np.int64) < 0:  # NaT is negative too
        raise InputError(f"{name} must be a duration >= 0 in weeks or less, got {radius!r}.")
    return tick_line(ticks, int(duration.view(np.int64)) * multiple * _ATTOSECONDS[unit] // tick)


def tick_line(ticks: np.ndarray, reach: int) -> tuple[np.ndarray, float]:
    """Do `time_line` for 64-bit integers, which are near if they differ by at most `reach`."""
    offsets = (ticks - ticks.min()).view(np.uint64)
    span = int(offsets.max())
    reach = min(reach, span)
    if span <= EXACT_INTEGERS:
        return offsets.astype(np.float64), float(reach)
    if reach == span:
        return np.zeros(len(ticks)), 0.0
    # Nanoseconds outgrow float64 in 104 days. Cut time into periods of reach + 1: two times are
    # near if they share a period, or lie in adjacent ones with the later at an earlier phase. That
    # needs only the order of phases, and gaps between periods up to 2.
    periods, phases = np.divmod(offsets, np.uint64(reach + 1))
    distinct, period = np.unique(periods, return_inverse=True)
    starts = np.cumsum(np.minimum(np.diff(distinct, prepend=distinct[0]), 2)).astype(np.float64)
    distinct, phase = np.unique(phases, return_inverse=True)
    if (starts[-1] + 1) * len(distinct) > EXACT_INTEGERS:
        raise InputError("There are too many distinct times for their unit. Use microseconds.")
    return starts[period] * len(distinct) + phase, len(distinct) - 1.0


def _ticks(times: np.ndarray) -> tuple[np.ndarray, int]:
    """Return times as int64, and the attoseconds in one of their units."""
    if times.dtype.kind in "OUS":
        try:
            cells = times.astype(str) if times.dtype.kind == "S" else times
            times = np.array([*map(_with_hyphens, cells.tolist())], object).astype("datetime64")
        except (TypeError, ValueError) as error:
            raise InputError(f"The times are no dates ({error}). Pass datetime64.") from error
    if times.dtype.kind not in "Mm":
        raise InputError(
            f"A timedelta radius needs datetime64 times, but these are {times.dtype}. Give the "
            "radius as a number in their unit, or convert them."
        )
    if np.isnat(times).any():
        row = np.isnat(times).argmax()
        raise RowError("The time in row {row} is NaT. Drop such rows.", row)
    if np.datetime_data(times.dtype)[0] not in _ATTOSECONDS:  # months and years vary in length
        times = times.astype(f"{times.dtype.kind}8[D]")
    unit, multiple = np.datetime_data(times.dtype)
    return times.astype(np.int64), multiple * _ATTOSECONDS[unit]


def _with_hyphens(time: Any) -> Any:
    """Spell out ISO 8601's compact form, such as 20240131, which NumPy would read as a year."""
    if not (isinstance(time, str) and (match := _DIGITS.fullmatch(time))):
        return time
    if len(match[1]) != 8:
        raise ValueError(f"{time!r} is neither a year nor of the form YYYYMMDD")
    return datetime.fromisoformat(time.strip()).isoformat()


def _is_missing(value: Any) -> bool:
    same = value == value  # pandas answers NA for its NA
    return value is None or not isinstance(same, bool | np.bool_) or not same
