"""What `--missing` does about cells without a value."""

from collections.abc import Sequence

import numpy as np

from gpuclust.files import blocks
from gpuclust.files.columns import listing
from gpuclust.files.problems import Problem, TableError
from gpuclust.files.table import Variable
from gpuclust.inputs.incomplete import MISSING
from gpuclust.inputs.parameters import InputError

CHOICES = ("impute", "skip")


def complete_rows(
    variables: Sequence[Variable], missing: str | None, notes: list[str], fitting: bool
) -> np.ndarray | None:
    """Return a mask of the rows without gaps, or None if that is all. Note what `missing` does."""
    if missing is None:  # the table has refused them
        return None
    if not all(isinstance(each.values, np.ndarray) for each in variables):
        raise InputError("--missing needs a table or a dense matrix, not a sparse one.")
    masks = {each.name: blocks.rows_with(np.isnan, each.values) for each in variables}
    empty = [
        Problem(f"The column {name!r} has no value", "--exclude it.")
        for name, mask in masks.items()
        if mask.all()
    ]
    if empty and fitting:
        raise TableError(*empty)
    if not (masks := {name: mask for name, mask in masks.items() if mask.any()}):
        return None
    complete = ~np.logical_or.reduce([*masks.values()])
    counts = listing([f"{name} ({mask.sum():,})" for name, mask in masks.items()])
    if missing == "impute":
        notes.append(f"Gaps are filled with the median, or a mix of the categories: {counts}.")
    elif complete.any():
        skipped = len(complete) - complete.sum()
        notes.append(
            f"{skipped:,} row(s) are skipped and labelled {MISSING}, for gaps in {counts}."
        )
    else:
        raise InputError(
            f"Every row has a gap: {counts}. Pass --missing impute, or --exclude some."
        )
    return complete


def refuse_any(variables: Sequence[Variable]) -> None:
    """Refuse gaps in columns that are no coordinates, such as weights, and so are not imputed."""
    counts = {each.name: np.isnan(each.values).sum() for each in variables}
    texts = [f"The column {name!r} has {n:,} gap(s)" for name, n in counts.items() if n]
    if texts:
        remedy = "Only coordinates are imputed. Fill the gaps in, or pass --missing skip."
        raise TableError(*(Problem(text, remedy) for text in texts))


def only(rows: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return a copy of the masked rows of a matrix, or of texts."""
    if X.ndim == 1:
        return X[rows]
    shape = int(rows.sum()), X.shape[1]
    return blocks.stacked(shape, X.dtype, (X[span][rows[span]] for span in blocks.spans(X)))
