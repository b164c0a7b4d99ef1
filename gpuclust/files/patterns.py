"""Reads long columns of amounts by the few patterns that their cells follow, such as $9,999.99.

Cells that differ only in their digits have their marks, sign and unit in the same places. So the
full rules of `notation`, which are slow, need to read only one of them. That gives the power of ten
by which to divide the digits of the others.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from gpuclust.files.grid import as_bytes
from gpuclust.jit.compiler import compiled, read_only
from gpuclust.jit.threads import run_all

_SAMPLED_CELLS, _MOST_PATTERNS = 2000, 32
_MOST_DIGITS = 15
"""So many digits are exact in a float, and so one division rounds their value correctly."""
_ZERO, _NINE = b"09"


def read(texts: Any, in_full: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Return `in_full(texts)`, the floats in a chunked Arrow array of strings. A null counts as "".

    Its rules may ask whether a cell's first digit is 0, but nothing else about the digits.
    """
    patterns = _patterns(texts, in_full)
    values = np.empty(len(texts))
    parts = np.split(values, np.cumsum([len(chunk) for chunk in texts.chunks])[:-1])
    pairs = zip(texts.chunks, parts, strict=True)
    run_all([partial(_read_chunk, chunk, patterns, part) for chunk, part in pairs if len(part)])
    if (unmatched := np.isinf(values)).any():
        values[unmatched] = in_full(texts.filter(unmatched).fill_null(""))
    return values


class _Patterns(NamedTuple):
    """For each pattern, the range of each of its bytes, and what its digits are divided by."""

    least: np.ndarray
    most: np.ndarray
    lengths: np.ndarray
    divisors: np.ndarray


def _patterns(texts: Any, in_full: Callable[[Any], np.ndarray]) -> _Patterns:
    """Return the commonest patterns in a sample. Each is named by its greatest cell."""
    rows = np.random.default_rng(0).integers(len(texts), size=_SAMPLED_CELLS)
    counts = Counter(_greatest(texts[row].as_py() or "") for row in rows.tolist())
    names = [name for name, _ in counts.most_common(_MOST_PATTERNS)]
    values = in_full(pyarrow.array(names)).tolist()
    divisors = {
        name.encode(): divisor
        for name, value in zip(names, values, strict=True)
        if (divisor := _divisor(name, value)) is not None
    }
    least = [re.sub(rb"^(\D*)9", rb"\g<1>1", name).replace(b"9", b"0") for name in divisors]
    lengths = np.array([*map(len, divisors)], np.int64)
    return _Patterns(_bytes(least), _bytes([*divisors]), lengths, np.array([*divisors.values()]))


def _greatest(cell: str) -> str:
    """Return the cell with 9 for each digit, unless that is the first and 0."""
    nines = re.sub("[0-9]", "9", cell)
    return nines.replace("9", "0", 1) if re.match("[^0-9]*0", cell) else nines


def _divisor(cell: str, value: float) -> float | None:
    """Return what turns the cell's digits into its value: NaN for a gap, None if nothing does."""
    digits = re.sub("[^0-9]", "", cell)
    if not digits:
        return value if math.isnan(value) else None
    if len(digits) > _MOST_DIGITS:
        return None
    powers = (math.copysign(10**k, value) for k in range(len(digits) + 3))
    return next((power for power in powers if int(digits) / power == value), None)


def _bytes(texts: list[bytes]) -> np.ndarray:
    return np.array(texts, bytes)[:, None].view(np.uint8)


def _read_chunk(chunk: Any, patterns: _Patterns, values: np.ndarray) -> None:
    starts, data = as_bytes(chunk.fill_null(""))
    _match(read_only(data), starts.astype(np.int64), *patterns, values)


@compiled
def _match(
    data: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    lengths: np.ndarray,
    divisors: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write each cell's value, or infinity if it follows no pattern."""
    for row in range(len(values)):
        values[row] = np.inf
        for pattern in range(len(lengths)):
            if lengths[pattern] != starts[row + 1] - starts[row]:
                continue
            digits, fits = 0, True
            for k in range(lengths[pattern]):
                byte = data[np.uint64(starts[row] + k)]
                fits &= (least[pattern, k] <= byte) & (byte <= most[pattern, k])
                digits = 10 * digits + (byte - _ZERO) if _ZERO <= byte <= _NINE else digits
            if fits:
                values[row] = digits / divisors[pattern]
                break
