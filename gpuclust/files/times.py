"""Reads a column of dates or times through DuckDB, and refuses one that has two readings."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpuclust.inputs.parameters import InputError

MISSING = -(2**63 - 1)
DAY = 86_400 * 10**6
REMEDY = (
    "Correct the cell, or give the spelling with --time-format, such as '%d/%m/%Y %H:%M', or "
    "'unix' for a count since 1970."
)
EPOCH_UNITS = {
    "unix-s": ("seconds", 1),
    "unix-ms": ("milliseconds", 10**3),
    "unix-us": ("microseconds", 10**6),
    "unix-ns": ("nanoseconds", 10**9),
}
"""The spellings of a count since 1970, each with its unit and how many of those make a second."""
EPOCHS = ("unix", *EPOCH_UNITS)
# In seconds since 1970: the years 1973, 2286 and 10000.
_RECENT, _PLAUSIBLE, _LATEST = 1e8, 1e10, 2.534e11
Parser: TypeAlias = Callable[[str, Sequence[Any]], np.ndarray]
"""Evaluates SQL over `cell`, with parameters, for each cell. NULL becomes `MISSING`."""

_CLOCKS = [
    f"{comma} {clock}"
    for comma in ("", ",")
    for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
]
_NAMED_MONTHS = [
    date.replace("%b", month)
    for month in ("%b", "%B")
    for date in ("%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d-%b-%Y", "%d. %b %Y", "%A, %b %d, %Y")
]
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
_DAY_FIRST = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y"]
_ISO = r"""CASE WHEN regexp_matches(cell, '^\s*\d{4}-')
    THEN epoch_us(TRY_CAST(cell AS TIMESTAMPTZ)) END"""
# %Y also takes two digits, as a year of the first century.
_WITH_FULL_YEAR = r"""CASE
    WHEN regexp_matches(cell, '^\s*\d{{4}}') THEN coalesce(
        epoch_us(TRY_CAST(cell AS TIMESTAMPTZ)), epoch_us(try_strptime(trim(cell), {formats})))
    WHEN regexp_matches(cell, '^[^:]*\d{{4}}') THEN epoch_us(try_strptime(trim(cell), {formats}))
END"""


def read(parse: Parser, spelling: str | None, describe: Callable[[int], str]) -> np.ndarray:
    """Return datetime64[us]. A time without a zone counts as UTC. `describe` shows the k-th cell.

    `spelling` is a strptime format, or None for any usual one. Tables also take the `EPOCHS`.
    """
    if spelling is not None:  # ISO 8601 has one reading, and is how typed dates arrive here
        spelt = f"coalesce(epoch_us(try_strptime(trim(cell), ?)), {_ISO})"
        readings = [parse(spelt, [spelling])]
    else:
        readings = [_reading(parse, order) for order in (_DAY_FIRST, _MONTH_FIRST)]
    complete = [reading for reading in readings if (reading != MISSING).all()]
    if not complete:
        row = max(int((reading == MISSING).argmax()) for reading in readings)
        raise InputError(
            f"{describe(row)}, where a time, spelt like the others, is needed. {REMEDY}"
        )
    if len(differing := np.flatnonzero(complete[0] != complete[-1])):
        raise InputError(
            f"{describe(int(differing[0]))}, where either the day or the month could come first. "
            "Say which with --time-format, such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return complete[0].view("datetime64[us]")


def from_epoch(
    counts: np.ndarray, spelling: str, describe: Callable[[int], str], notes: list[str]
) -> np.ndarray:
    """Return datetime64[us] for counts since 1970. For "unix", their size tells the unit."""
    sizes = abs(counts.astype(np.float64))
    if len(gaps := np.flatnonzero(~np.isfinite(sizes))):
        raise InputError(f"{describe(int(gaps[0]))}, where a count since 1970 is needed. {REMEDY}")
    name, per_second = EPOCH_UNITS.get(spelling) or _unit(sizes, describe)
    if sizes.max() > _LATEST * per_second:
        raise InputError(
            f"{describe(int(sizes.argmax()))}, too large for {name} since 1970. Correct the cell, "
            f"or give --time-format one of {', '.join(EPOCH_UNITS)}."
        )
    if spelling == "unix" and per_second > 1:
        notes.append(f"The times are read as {name} since 1970, judging by their size.")
    # Whole seconds apart from the rest, since a float cannot hold today's nanoseconds.
    exact = counts.astype(np.float64 if counts.dtype.kind == "f" else np.int64)
    seconds, rest = np.divmod(exact, per_second)
    microseconds = np.floor(rest * 1e6 / per_second + 0.5).astype(np.int64)
    return (seconds.astype(np.int64) * 10**6 + microseconds).view("datetime64[us]")


def _unit(sizes: np.ndarray, describe: Callable[[int], str]) -> tuple[str, int]:
    """Return the largest unit that gives plausible years, unless some cell suggests another."""
    doubtful = sizes.argmax()
    for name, per_second in EPOCH_UNITS.values():
        least, most = sizes.min() / per_second, sizes.max() / per_second
        if most < _PLAUSIBLE:
            if per_second == 1 or (most >= _RECENT and least * 1000 >= _PLAUSIBLE):
                return name, per_second
            doubtful = sizes.argmin() if most >= _RECENT else doubtful
            break
    units = ", ".join(f"{spelling} for {name}" for spelling, (name, _) in EPOCH_UNITS.items())
    raise InputError(
        f"{describe(int(doubtful))}, which leaves the column's unit in doubt. If all its times "
        f"have one unit, give it with --time-format: {units}."
    )


def _reading(parse: Parser, order: list[str]) -> np.ndarray:
    dates = [*order, *_YEAR_FIRST, *_NAMED_MONTHS]
    formats = [date + clock for clock in ("", *_CLOCKS) for date in dates]
    return parse(_WITH_FULL_YEAR.format(formats=formats), [])
