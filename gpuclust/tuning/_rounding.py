"""Rounded columns, such as counts, ratings and ages in years.

They have an empty gap between any two of their values, which is no sign of clusters.
"""

from collections.abc import Iterable, Iterator

import numpy as np

_SLACK = 1.05
"""Equal steps may differ by this factor after they were scaled and written with few decimals."""


def column_steps(X: np.ndarray) -> np.ndarray:
    """Return the step to which each column is rounded, or 0.

    That is the least gap between its values, if it is 1, or if several gaps and a tenth of all are
    that small. So a column that takes a few unevenly spaced values has no step, and its gaps count.
    """
    gaps = np.diff(np.sort(X.astype(np.float64), axis=0), axis=0)
    least = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    equal = ((gaps > 0) & (gaps <= _SLACK * least)).sum(axis=0)
    recurs = equal >= np.maximum((gaps > 0).sum(axis=0) / 10, 2)
    return np.where(recurs | (least == 1), least, 0.0)


def added_entropies(columns: Iterable[np.ndarray]) -> Iterator[float]:
    """Yield what each column adds to the collision entropy of the groups of equal rows."""
    groups, entropy = np.zeros(1, np.int64), 0.0
    for column in columns:
        n, values = len(column), np.unique(column, return_inverse=True)[1]
        _, groups, sizes = np.unique(groups * n + values, return_inverse=True, return_counts=True)
        before, entropy = entropy, np.log(n * (n - 1) / max(int(sizes @ (sizes - 1)), 1))
        yield entropy - before
