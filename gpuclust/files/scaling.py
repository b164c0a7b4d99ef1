"""Brings columns to one scale, on request or because their units differ."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.backend import budget, host_memory
from gpuclust.files import blocks
from gpuclust.files.column_units import in_unlike_units, spatial_axes
from gpuclust.files.columns import listing
from gpuclust.inputs.parameters import InputError
from gpuclust.jit.threads import run_all

SCALES = ("auto", "standard", "minmax", "robust")
METRICS_WITH_UNITS = frozenset(
    {"euclidean", "l2", "sqeuclidean", "nan_euclidean", "cosine", "correlation"}
    | {"manhattan", "cityblock", "l1", "chebyshev", "infinity", "minkowski", "p"}
)
"""The metrics that depend on the columns' units, for which "auto" may scale the columns."""

_TINY = 1e-140

Moments = Callable[[Any], tuple[np.ndarray, np.ndarray]]


class Scaling(NamedTuple):
    """What to subtract from each column and divide it by, and that in words for a summary."""

    scale: str
    """The one of `SCALES` that was asked for."""
    shift: np.ndarray
    divisor: np.ndarray
    description: str


def _moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and standard deviations of the finite values, with 1 in place of 0."""
    if sparse.issparse(X):
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=False).fit(X.astype(np.float64, copy=False))
        return np.zeros(X.shape[1]), scaler.scale_
    mean, deviation = _in_units(X, None)
    is_huge = ~np.isfinite(deviation)
    is_tiny = (deviation < _TINY) & (abs(mean) < _TINY) & (mean != 0)
    if is_huge.any() or is_tiny.any():  # their squares leave the range of a float
        mean, deviation = _in_units(X, np.select([is_huge, is_tiny], [2.0**600, 2.0**-600], 1))
    return mean, np.where(deviation == 0, 1, deviation)


@np.errstate(all="ignore")
def _in_units(X: np.ndarray, units: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return means and standard deviations, summed in `units`, which are powers of two.

    Blocks are merged as by Chan, Golub and LeVeque (1983), whose bound tells a constant column.
    """
    count, mean, variance = np.zeros((3, X.shape[1]))
    for more, total, squares in run_all([partial(_sums, X[s], units) for s in blocks.spans(X)]):
        ratio, both = count / more, count + more
        between = ratio / both * (mean * count / ratio - total) ** 2
        squares = variance * count + squares + np.where(count > 0, between, 0)
        merged = (mean * count + total) / both, squares / both
        count, (mean, variance) = both, np.where(more > 0, merged, (mean, variance))
    error = count * np.finfo(np.float64).eps
    is_constant = np.isfinite(variance) & (variance <= error * variance + (error * mean) ** 2)
    unit = 1 if units is None else units
    return mean * unit, np.where(is_constant, 0, variance**0.5) * unit


@np.errstate(over="ignore", invalid="ignore")
def _sums(rows: np.ndarray, units: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count of each column's finite values, their sum, and their squared deviation."""
    block = rows.astype(np.float64, order="F")  # NumPy sums a few columns faster so
    if units is not None:
        block /= units
    unknown = ~np.isfinite(block)
    np.copyto(block, 0, where=unknown)
    count, total = len(block) - unknown.sum(axis=0, dtype=np.int32), block.sum(axis=0)
    block -= total / count.clip(1)
    np.copyto(block, 0, where=unknown)
    rounding = block.sum(axis=0) ** 2 / count.clip(1)
    return count, total, np.square(block, out=block).sum(axis=0) - rounding


def fit_scaling(
    X: Any, names: Sequence[str], scale: str, moments: Moments = _moments
) -> Scaling | None:
    """Return the scaling that `scale` asks for, or None if "auto" finds the columns in one unit.

    `moments` gives the means and standard deviations, for rows that are not on this host.
    """
    if scale == "auto":
        return _automatic(X, names, moments) if in_unlike_units(X, names) else None
    shift, divisor = {"standard": moments, "minmax": _ranges, "robust": _quartiles}[scale](X)
    return Scaling(scale, shift, divisor, scale)


def scaled(X: Any, shift: np.ndarray, divisor: np.ndarray, overwrite: bool = False) -> Any:
    """Return a NumPy or CSR matrix scaled, in float64. `overwrite` may spare a copy."""
    if X.shape[1] != len(divisor):
        raise InputError(f"The rows have {X.shape[1]} coordinates; the fitted had {len(divisor)}.")
    if isinstance(X, np.ndarray):
        in_place = overwrite and blocks.can_edit(X, np.float64)
        size, free = 8 * X.size, host_memory.free_bytes()
        if size > free and not in_place:  # as a mapped file may be
            raise MemoryError(
                f"Scaling the columns takes {budget.in_words(size)}, but {budget.in_words(free)} "
                "are free. Scale the file beforehand, or pass --scale none."
            )
        edit = partial(scale_block, shift=shift, divisor=divisor)
        return blocks.edited(X, np.float64, edit, in_place)
    if shift.any():
        raise InputError("Rows that were fitted dense and shifted cannot be given sparse.")
    X = X.astype(np.float64)
    X.data /= divisor[X.indices]
    return X


def scale_block(block: np.ndarray, shift: np.ndarray, divisor: np.ndarray) -> None:
    """Scale float64 rows in place."""
    block -= shift
    block /= divisor


def _automatic(X: Any, names: Sequence[str], moments: Moments) -> Scaling:
    shift, divisor = moments(X)
    description = "standardised, since the columns are in unlike units"
    for axes in spatial_axes(names):
        divisor[axes] = divisor[axes].max()  # one divisor keeps the shapes in space
        description += f" ({listing([names[i] for i in axes])} by one factor)"
    return Scaling("auto", shift, divisor, description)


def _ranges(X: Any) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.preprocessing import MaxAbsScaler

    X = X.astype(np.float64, copy=False)
    if sparse.issparse(X):
        return np.zeros(X.shape[1]), MaxAbsScaler().fit(X).scale_
    extent = np.nanmax(X, axis=0) - (least := np.nanmin(X, axis=0))
    return least, np.where(extent > 0, extent, 1.0)


def _quartiles(X: Any) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.preprocessing import RobustScaler

    dense = not sparse.issparse(X)
    scaler = RobustScaler(with_centering=dense).fit(X.astype(np.float64, copy=False))
    return scaler.center_ if dense else np.zeros(X.shape[1]), scaler.scale_
