"""Scales the columns of a study, and warns when raw units have decided its result."""

from typing import Any

import numpy as np

from gpuclust.files.preparation import Preparation, Prepared
from gpuclust.files.scaling import METRICS_WITH_UNITS, fit_scaling, scaled
from gpuclust.files.table import Numbered, Variable
from gpuclust.study._findings import Run
from gpuclust.study._methods import SCORED_ROWS
from gpuclust.study._verdict import WELL_SEPARATED
from gpuclust.tuning._silhouettes import silhouettes


def prepare(X: Any, names: list[str] | None, scale: str | None, metric: str) -> Prepared:
    """Return a matrix as a prepared table, with its columns scaled as `scale` asks."""
    width = X.shape[1]
    if metric == "haversine":
        degrees = Variable("places", "matrix", np.degrees(X))
        return Prepared(
            X, ["lat", "lon"], [], Preparation(lat="lat", lon="lon"), variables=[degrees]
        )
    used: Any = names if names is not None and len(names) == width else Numbered(width)
    raw = Prepared(X, used, [], Preparation(), variables=[Variable("", "matrix", X)])
    if scale is None or (scale == "auto" and not _has_units(X, metric)):
        return raw
    if (scaling := fit_scaling(X, used, scale)) is None:
        return raw
    shift, divisor = tuple(scaling.shift.tolist()), tuple(scaling.divisor.tolist())
    fitted = Preparation(None, scale.replace("auto", "standard"), shift=shift, divisor=divisor)
    X = scaled(X, scaling.shift, scaling.divisor)
    return raw._replace(X=X, preparation=fitted, scaling=scaling)


def notes(source: Prepared) -> list[str]:
    """Say how the columns were scaled, if they were."""
    if source.scaling is None:
        return []
    return [
        f"Scale: {source.scaling.description}. Pass an eps from the table together with --scale "
        f"{source.scale}. --scale none keeps the columns raw."
    ]


def caveat(source: Prepared, best: list[Run], metric: str, device: str) -> str | None:
    """Warn of raw columns in unlike units, unless the best clusters survive standardising."""
    X, names = source.X, source.used
    if not best or source.scaling or source.preparation.categories or not _has_units(X, metric):
        return None
    if (declined := fit_scaling(X, names, "auto")) is None:
        return None
    standard = scaled(X, declined.shift, declined.divisor)
    options = {"metric": metric, "noise": "exclude", "device": device}
    (silhouette,), _ = silhouettes(standard, [best[0].labels], SCORED_ROWS, **options)
    if silhouette >= WELL_SEPARATED:
        return None
    variances = X.var(axis=0, dtype=np.float64)
    widest = int(variances.argmax())
    return (
        f"The columns are in unlike units, which may have decided this result: column "
        f"{names[widest]!r} holds {variances[widest] / variances.sum():.1%} of the variance. "
        f"On standardised columns these clusters have a silhouette of {silhouette:z.2f} out of 1. "
        "Run the study with --scale auto."
    )


def _has_units(X: Any, metric: str) -> bool:
    return metric in METRICS_WITH_UNITS and isinstance(X, np.ndarray) and X.ndim == 2
