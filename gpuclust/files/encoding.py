"""What a fit learns of each column's values, and how that turns new values into coordinates."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.files import blocks
from gpuclust.files.columns import listing
from gpuclust.files.kinds import FLAGS, MOST_CATEGORIES, category_key
from gpuclust.files.scaling import scale_block
from gpuclust.files.table import Variable
from gpuclust.jit.threads import run_all

_MEDIAN_CELLS, _RANGE_CELLS = 1 << 18, 1 << 26
_FEW_COLUMNS, _FEWEST_ROWS_FOR_A_SHIFT = 32, 20


class Numbers(NamedTuple):
    """For each coordinate that is a number, after any logarithm: its median and its range."""

    median: tuple[float, ...]
    least: tuple[float, ...]
    most: tuple[float, ...]

    @classmethod
    def fit(cls, X: np.ndarray, imputing: bool) -> "Numbers":
        """Learn from the values that are not NaN. Of a large matrix, a sample is read.

        When `imputing`, the medians that are about to be used come from a far larger sample.
        """
        rows, few = blocks.sample(X, _RANGE_CELLS), blocks.sample(X, _MEDIAN_CELLS).astype(float)
        median = np.ma.median(np.ma.masked_invalid(few), axis=0).filled(0)
        ends = []
        for span in blocks.spans(rows):
            # NumPy reduces a few columns several times faster in this order.
            block = np.asfortranarray(rows[span]) if X.shape[1] < _FEW_COLUMNS else rows[span]
            ends.append([np.fmin.reduce(block), np.fmax.reduce(block), np.isnan(block).any(axis=0)])
        least, most, has_gaps = np.array(ends, float).swapaxes(0, 1)
        if imputing:
            wanted = np.flatnonzero(has_gaps.any(axis=0))
            median[wanted] = run_all([partial(_known_median, rows[:, i]) for i in wanted])
        found = median, np.fmin.reduce(least), np.fmax.reduce(most)
        return cls(*(tuple(np.nan_to_num(each).tolist()) for each in found))

    def imputed(self, X: np.ndarray, overwrite: bool) -> np.ndarray:
        """Return the rows with the medians in place of NaN."""
        median = np.array(self.median, X.dtype)
        return blocks.edited(
            X, X.dtype, lambda block: np.copyto(block, median, where=np.isnan(block)), overwrite
        )

    def far_outside(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the rows and of the columns with a value far outside the fitted range.

        Far is farther than the range is wide. Where most rows leave a column's range, as after a
        change of unit, any distance counts.
        """
        least, most = np.array(self.least), np.array(self.most)

        few = blocks.sample(X, _MEDIAN_CELLS)
        shifted = ((few < least) | (few > most)).mean(axis=0) > 0.5
        with np.errstate(over="ignore"):
            margin = np.where(shifted & (len(X) >= _FEWEST_ROWS_FOR_A_SHIFT), 0, most - least)
            low, high = least - margin, most + margin
        outside = ((X[span] < low) | (X[span] > high) for span in blocks.spans(X))
        far = [(block.any(axis=1), block.any(axis=0)) for block in outside]
        return np.concatenate([rows for rows, _ in far]), np.any([c for _, c in far], axis=0)


def _known_median(column: np.ndarray) -> float:
    """`np.median` selects several ranks at once, which takes ten times as long as one."""
    if not len(known := column[~np.isnan(column)]):
        return 0.0
    known.partition(half := len(known) // 2)
    return float(known[half] if len(known) % 2 else np.mean([known[:half].max(), known[half]]))


class Categories(NamedTuple):
    """A column's categories, each of which gets a coordinate, and their shares of the rows.

    If there is one share more than `levels`, the rarer categories have that last coordinate.
    """

    levels: tuple[str, ...]
    shares: tuple[float, ...]
    weight: float
    """The coordinate of a row in its own category. In the others it is 0."""

    @classmethod
    def fit(cls, column: Variable, unit_range: bool = False) -> "Categories":
        """Weight the column so that its variances add up to 1, as one standardised number's does.

        With `unit_range`, rows of different categories are instead 1 apart.
        """
        counts = np.zeros(len(column.levels) + 1, np.intp)
        for span in blocks.spans(column.values):
            counts += np.bincount(_positions(counts, column.values[span]), minlength=len(counts))
        counts, known = counts[:-1], counts[:-1].sum()
        common = np.sort(np.argsort(-counts, kind="stable")[:MOST_CATEGORIES])
        common = common[counts[common] > 0]
        rest = known - counts[common].sum()
        shares = np.append(counts[common], [rest] * bool(rest)) / max(known, 1)
        variance = 2.0 if unit_range else float(1 - shares @ shares)
        levels = tuple(column.levels[i] for i in common)
        return cls(levels, tuple(shares.tolist()), variance**-0.5 if variance > 0 else 1.0)

    def names(self, column: str) -> list[str]:
        """Return a name for each coordinate."""
        return [f"{column}={level}" for level in (*self.levels, "(other)")[: len(self.shares)]]

    def coordinates(self, levels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each of a table's `levels` and then for a gap, and which are unknown.

        A gap or an unknown category lies at the mean of the fitted rows, which favours no cluster.
        """
        known, keys = ([*map(category_key, each)] for each in (self.levels, levels))
        if all(key in FLAGS for key in known + keys):  # TRUE in a workbook, yes in its CSV
            spelling = {FLAGS[key]: key for key in known}
            if len(spelling) == len(known):
                keys = [spelling.get(FLAGS[key], key) for key in keys]
        position = {key: k for k, key in enumerate(known)}
        rows = np.eye(len(known) + 1, len(known))[[*(position.get(key, -1) for key in keys), -1]]
        unknown = rows.sum(axis=1) == 0
        if len(self.shares) > len(self.levels):
            rows = np.column_stack([rows, unknown])
            unknown[:-1] = False
        rows[unknown] = self.shares
        return rows * self.weight, np.append(unknown[:-1], False)


def with_categories(
    X: np.ndarray,
    median: Sequence[float] | None,
    scale: tuple[np.ndarray, np.ndarray] | None,
    fitted: Sequence[Categories],
    columns: Sequence[Variable],
    notes: list[str],
) -> np.ndarray:
    """Return `X` beside each column's coordinates, and note unknown categories.

    Gaps in `X` get the `median`, and then `scale` shifts and divides it.
    """
    lookups = []
    for categories, column in zip(fitted, columns, strict=True):
        rows, unknown = categories.coordinates(column.levels)
        lookups.append((rows, column.values))
        if unknown.any() and (count := unknown[_positions(rows, column.values)].sum()):
            names = listing([repr(column.levels[i]) for i in np.flatnonzero(unknown).tolist()], 6)
            notes.append(
                f"{count:,} row(s) have a category in {column.name!r} that the fit did not see "
                f"({names}). The other columns decide their clusters."
            )

    def fill(span: slice, block: np.ndarray) -> None:
        numbers = X[span].copy(order="F")  # NumPy is slow along a few columns
        if median is not None:
            np.copyto(numbers, np.array(median, X.dtype), where=np.isnan(numbers))
        if scale is not None:
            numbers = numbers.astype(np.float64, copy=False)
            scale_block(numbers, *scale)
        categories = (rows.T.take(_positions(rows, codes[span]), axis=1) for rows, codes in lookups)
        block[:] = np.concatenate([numbers.T, *categories]).T

    width = X.shape[1] + sum(rows.shape[1] for rows, _ in lookups)
    return blocks.built((len(X), width), np.float64, fill)


def _positions(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the codes as positions in `rows`, and the last for NaN."""
    return np.fmin(codes, len(rows) - 1).astype(np.intp)


def logarithms(X: np.ndarray, columns: np.ndarray, overwrite: bool) -> np.ndarray:
    """Return float64 rows with log(1 + x) in the masked `columns`, mirrored for negative x."""

    def edit(block: np.ndarray) -> None:
        values = block[:, columns]
        block[:, columns] = np.copysign(np.log1p(abs(values)), values)

    return blocks.edited(X, np.float64, edit, overwrite)
