"""What the first lines of a text file show, and DuckDB's sniffer cannot see.

That is a header of numbers, columns aligned with spaces, and one text on each line.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

MOST_TITLE_ROWS = 8
Splitter: TypeAlias = Callable[[str], list[str]]

_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,'\u2019\s]\d+)*\.?|\.\d+)([eE][-+]?\d+)?")
_GROUPED_BY_SPACES = re.compile(r"[-+]?\d{1,3}( \d{3})*([.,]\d+)?")
_YEARS = (1800, 2100)


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in any notation."""
    return bool(_NUMBER.fullmatch(cell.strip())) or not np.isnan(_float(cell))


def has_header_of_numbers(rows: Sequence[Sequence[str | None]]) -> bool | None:
    """Tell whether the numbers in the first row name their columns, or return None if they may.

    Years do. Other evenly spaced numbers, such as wavelengths, may.
    """
    values = np.array([[_float(cell or "") for cell in row] for row in rows])
    values = np.where(np.isfinite(values), values, np.nan)[:, np.isfinite(values[0])]
    first, below = values[0], values[1:][np.isfinite(values[1:]).any(axis=1)]
    if not below.size:
        return False
    spread = np.fmax.reduce(below) - np.fmin.reduce(below)
    far = abs(first - np.fmin.reduce(below) - spread / 2) > 1.5 * spread
    only_integer = (first % 1 == 0) & ((below % 1 > 0).mean(axis=0) > 0.5)
    stands_apart = bool((far | only_integer).all())
    steps = np.diff(first)
    if _are_years(first).all() and _are_years(below).mean() < 0.5:
        in_order = len(steps) > 0 and ((steps > 0).all() or (steps < 0).all())
        if in_order and (stands_apart or (len(steps) > 1 and (steps == steps[0]).all())):
            return True
        return None if stands_apart or (in_order and abs(steps).max() <= 10) else False
    if len(first) > 2 and _evenly_spaced(first) and not _evenly_spaced(below[0]):
        return None if stands_apart or len(first) > 4 else False
    return False


def aligned(lines: Sequence[str]) -> Splitter | None:
    """Return a function that splits a line, if these lines are columns aligned with spaces."""
    lines = [line.strip() for line in lines]
    body = lines[len(lines) > 1 :]
    if _is_delimited(lines, ";|"):
        return None
    fits: list[tuple[int, int, Splitter]] = []
    for split in (_at_spaces, _at_wide_gaps):
        rows = [split(line) for line in lines]
        width = _usual([len(row) for row in rows])
        cells = [cell for row in rows[len(rows) > 1 :] if len(row) == width for cell in row]
        numbers = sum(map(is_number, cells))
        padded = sum("  " in line for line in body) > len(body) / 2
        if width < 2 or not numbers or (2 * numbers < len(cells) and not padded):
            continue
        # Decimal commas are the only delimiters that such a table may hold in every line.
        if _is_delimited(lines, ",\t") and numbers < len(cells):
            continue
        if len(rows[0]) == width or not all(map(_GROUPED_BY_SPACES.fullmatch, body)):
            widths = [len(row) for row in rows]
            fits.append((widths.count(width), widths.index(width), split))
    # Tabs alone are a delimiter, between which cells may be empty or hold spaces.
    tabs_alone = _is_delimited(lines, "\t") and not any("  " in line for line in body)
    if not fits or tabs_alone:
        return None
    _, start, best = max(fits, key=lambda fit: fit[0])
    title = set(lines[:start])
    return lambda line: [line.strip()] if line.strip() in title else best(line)


def are_texts(lines: Sequence[str]) -> bool:
    """Tell whether each line is one text, in which a comma or a semicolon is punctuation."""
    wordy = [line for line in lines if re.search(r"[^\W\d_]", line) and not is_number(line)]
    if len(wordy) <= max(len(lines) / 2, len(lines) > 1):
        return False
    # A mark with a space and a word after it is punctuation, even if every line has as many.
    unpunctuated = [re.sub(r"[,;] (?=[^\W\d])|(?<= \d),(?=\d{3} )", " ", line) for line in lines]
    return not _is_delimited(unpunctuated, ",;|\t")


def begin_with_a_name(texts: Sequence[str]) -> bool:
    """Tell whether the first line is one plain word, such as "headline", above longer texts."""
    words = [bool(re.fullmatch(r"[A-Za-z_]\w*", text.strip(), re.ASCII)) for text in texts]
    return len(words) > 1 and words[0] and sum(words[1:]) <= len(words) / 10


def _is_delimited(lines: Sequence[str], delimiters: str) -> bool:
    def width(delimiter: str) -> int:
        return _usual([len(_cells(line, delimiter)) for line in lines], ragged=True)

    return any(width(delimiter) > 1 for delimiter in delimiters)


def _usual(widths: Sequence[int], ragged: bool = False) -> int:
    """Return the width of nearly all rows below any title, or else 0."""
    width = Counter(reversed(widths)).most_common(1)[0][0]
    table = widths[min(widths.index(width), MOST_TITLE_ROWS) :]
    misfits = len(table) - table.count(width)
    allowed = max(len(table) // 10, ragged and len(table) > 3)
    return width if misfits <= allowed and len(table) >= min(2, len(widths)) else 0


def _at_spaces(line: str) -> list[str]:
    line = line.strip().removeprefix("# ").lstrip()  # as numpy.savetxt marks a header
    return _cells(line.replace("\t", " "), " ") if '"' in line else line.split()


def _at_wide_gaps(line: str) -> list[str]:
    return re.split(r"\s{2,}|\t", line.strip()) if line.strip() else []


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _are_years(values: np.ndarray) -> np.ndarray:
    return (values % 1 == 0) & (_YEARS[0] <= values) & (values <= _YEARS[1])


def _evenly_spaced(row: np.ndarray) -> bool:
    steps = np.diff(row)
    return bool(steps[0] and np.allclose(steps, steps[0], rtol=1e-6, atol=0))
