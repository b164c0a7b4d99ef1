"""Scales the columns of a study, and warns when raw units have decided its result."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.files.scaling import METRICS_WITH_UNITS, Scaling, fit_scaling, scaled
from gpuclust.study._findings import Run
from gpuclust.study._methods import SCORED_ROWS
from gpuclust.study._verdict import WELL_SEPARATED
from gpuclust.tuning._silhouettes import silhouettes


class Units(NamedTuple):
    """The rows to cluster, and notes on how they were scaled."""

    rows: Any
    notes: tuple[str, ...] = ()
    declined: Scaling | None = None
    """What "auto" would have done, if the columns are in unlike units and were left raw."""
    names: tuple[str, ...] = ()


def rescale(X: Any, names: list[str] | None, scale: str | None, metric: str) -> Units:
    """Scale the columns of `X` as `scale` asks."""
    if scale in (None, "auto") and (metric not in METRICS_WITH_UNITS or sparse.issparse(X)):
        return Units(X)
    names = names or [str(i) for i in range(X.shape[1])]
    scaling = fit_scaling(X, names, scale or "auto")
    if scaling is None or scale is None:
        return Units(X, declined=scaling, names=tuple(names))
    note = (
        f"Scale: {scaling.description}. Pass an eps from the table together with --scale {scale}. "
        "--scale none keeps the columns raw."
    )
    return Units(scaled(X, scaling.shift, scaling.divisor), (note,))


def caveat(units: Units, best: list[Run], metric: str, device: str) -> str | None:
    """Warn of raw columns in unlike units, unless the best clusters survive standardising."""
    if units.declined is None or not best:
        return None
    standard = scaled(units.rows, units.declined.shift, units.declined.divisor)
    options = {"metric": metric, "noise": "exclude", "device": device}
    (silhouette,), _ = silhouettes(standard, [best[0].labels], SCORED_ROWS, **options)
    if silhouette >= WELL_SEPARATED:
        return None
    variances = units.rows.var(axis=0, dtype=np.float64)
    widest = int(variances.argmax())
    return (
        f"The columns are in unlike units, which may have decided this result: column "
        f"{units.names[widest]!r} holds {variances[widest] / variances.sum():.1%} of the variance. "
        f"On standardised columns these clusters have a silhouette of {silhouette:z.2f} out of 1. "
        "Run the study with --scale auto."
    )
