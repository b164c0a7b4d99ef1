"""Judges from their names and values whether columns of numbers are in unlike units.

Distances add up the columns, so the one with the largest numbers decides the clusters. That is
right for pixels or for x, y and z, and an accident of the units for income and age.
docs/columns.md has the rules and how often they are right.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.files.columns import AXES, words

_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 2_000_000
_MOST_NAMED_COLUMNS = 50
"""Wider tables name genes, words or products, not quantities."""
_FEWEST_EMBEDDING_COLUMNS = 16
_UNLIKE_RATIO = 2
_ONE_UNIT = re.compile(
    r"[nmck]?m|inch(es)?|ft|mi|miles|px|[mk]g|lbs?|ml|ms|sec(onds)?|minutes|hours|days|hz|kwh"
    r"|deg(rees)?|pct|percent|ppm|usd|eur|gbp|[%$€£]"
    r"|pix(el)?|pca?|svd|umap|t?sne|emb(ed|edding)?|vec(tor)?"
)
"""A unit, or the stem of a series that has one unit, such as pixel_1, pixel_2."""
_LENGTHS = frozenset(["length", "width", "height", "depth"])


def in_unlike_units(X: Any, names: Sequence[str]) -> bool:
    """Tell whether the columns of `X` differ in unit, and in spread enough for that to matter.

    `X` may be any array that takes a list of rows, since only a sample is read. If it has more
    columns than `names`, it came from a column of lists.
    """
    if sparse.issparse(X) or X.shape[1] != len(names):
        return False
    sample = _finite_sample(X)
    varying = np.flatnonzero((sample != sample[:1]).any(axis=0))
    if len(varying) < 2:
        return False
    sample, names = sample[:, varying], [names[i] for i in varying.tolist()]
    sample /= abs(sample).max()  # squares must not overflow
    if groups := spatial_axes(names):
        widest = [max(axes, key=lambda i: sample[:, i].std()) for axes in groups]
        # A flag, such as ground or not, has no unit to set against that of the axes.
        others = set(range(len(names))).difference(*groups)
        return _spreads_differ(
            sample[:, widest + [i for i in others if not _is_flag(sample[:, i])]]
        )
    terms = [set(words(name)) for name in names]
    if any(map(_ONE_UNIT.fullmatch, set.intersection(*terms))):
        return False
    if _name_different_quantities(terms):
        return _spreads_differ(sample)
    if _is_embedding(sample) or _are_principal_components(sample):
        return False
    is_cloud = len(names) == 3 and _last_is_height(sample, X[:_SAMPLE_ROWS, varying[-1]])
    return _one_dwarfs_the_others(sample[:, :2] if is_cloud else sample)


def spatial_axes(names: Sequence[str]) -> list[list[int]]:
    """Return the positions of each group of columns such as x, y, z or pickup_lat, pickup_lon.

    Names must agree but for the axis, so that pos_x goes with pos_y and not with speed_y.
    """
    found = []
    for horizontal, vertical in AXES:
        groups: dict[tuple[str, ...], dict[str, int]] = {}
        for i, terms in enumerate(map(words, names)):
            for axis in set(terms) & {*horizontal, *vertical}:
                groups.setdefault(tuple(t for t in terms if t != axis), {})[axis] = i
        found += [sorted(g.values()) for g in groups.values() if len(g.keys() & horizontal) >= 2]
    return found


def _finite_sample(X: Any) -> np.ndarray:
    n, width = X.shape
    size = min(n, _SAMPLE_ROWS, max(100, _SAMPLE_CELLS // max(width, 1)))
    rows = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
    sample = np.asarray(X[rows]).astype(np.float64)
    return sample[np.isfinite(sample).all(axis=1)]


def _name_different_quantities(terms: list[set[str]]) -> bool:
    """Tell whether names differ as age and income do, and V1, V2 or sales_jan, sales_feb do not."""
    stems = [
        {"length" if word in _LENGTHS else word for word in name if re.search(r"\D\D|[^ -~]", word)}
        for name in terms
    ]
    return len(stems) <= _MOST_NAMED_COLUMNS and any(stems) and not set.intersection(*stems)


def _spreads_differ(sample: np.ndarray) -> bool:
    """Tell whether deviations and ranges both differ. Ratings on one scale share their range."""
    measures = sample.std(axis=0), np.ptp(sample, axis=0)
    return all(each.max() > _UNLIKE_RATIO * each.min() for each in measures)


def _one_dwarfs_the_others(sample: np.ndarray) -> bool:
    """Tell whether even the densest tenth of one column spans half the range of a narrow column.

    A variance would not do: outliers, or clusters that lie apart along one axis, raise it without
    any difference in units.
    """
    narrow = np.quantile(np.ptp(sample, axis=0), 0.25, method="lower")
    return bool(max(map(_densest_tenth, sample.T)) > narrow / 2)


def _densest_tenth(column: np.ndarray) -> float:
    """Return the length of the shortest interval that holds a tenth of the distinct values."""
    values = np.unique(column)
    steps = max(1, len(values) // 10)
    return 0.0 if len(values) <= 3 else float((values[steps:] - values[:-steps]).min())


def _is_flag(column: np.ndarray) -> bool:
    return len(np.unique(column)) == 2 and column.min() == 0


def _is_embedding(sample: np.ndarray) -> bool:
    """Tell whether many columns nearly all take both signs, as few measurements do."""
    signed = (sample.min(axis=0) < 0) & (sample.max(axis=0) > 0)
    return len(signed) >= _FEWEST_EMBEDDING_COLUMNS and signed.mean() >= 0.9


def _are_principal_components(sample: np.ndarray) -> bool:
    """Tell whether the columns are centred and in order of variance, within sampling error."""
    spread = sample.std(axis=0)
    centred = (abs(sample.mean(axis=0)) < 0.1 * spread).all()
    return bool(len(spread) > 2 and centred and (spread[1:] < 1.1 * spread[:-1]).all())


def _last_is_height(sample: np.ndarray, last: Any) -> bool:
    """Tell whether the third column is the narrowest and has fractions, as a terrain scan has."""
    values = np.asarray(last, np.float64)
    return bool(np.ptp(sample, axis=0).argmin() == 2 and (values.round() < values).any())
