"""--scale, and when a command scales the columns without being asked to."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gpuclust.cli import estimators

if TYPE_CHECKING:
    from gpuclust.files.preparation import Prepared


def configure(group: Any) -> None:
    """Add --scale to a group of arguments."""
    group.add_argument(
        "--scale",
        nargs="?",
        const="standard",
        choices=("auto", "none", "standard", "minmax", "robust"),
        help="bring the columns to one scale; standard if no kind is named. The default is auto, "
        "which standardises columns in unlike units, but none with --columns or a radius",
    )


def requested(arguments: argparse.Namespace, representation: Any = None) -> str | None:
    """Return the `scale` of a preparation: that of --scale, or else "auto" where that is safe.

    A `representation` that reduces the rows holds the metric of its input.
    """
    if arguments.scale is not None:
        return None if arguments.scale == "none" else arguments.scale
    metric = getattr(representation, "metric", None) or arguments.metric
    return "auto" if _units_matter(arguments, metric) and not _raw_option(arguments) else None


def note_unlike_units(arguments: argparse.Namespace, prepared: "Prepared") -> list[str]:
    """Return a note if columns in unlike units stayed raw, though --scale did not ask for that."""
    from gpuclust.files.column_units import in_unlike_units

    option = _raw_option(arguments)
    if arguments.scale or not option or not _units_matter(arguments, arguments.metric):
        return []
    X, names = prepared.X, prepared.used
    if prepared.preparation.time:
        X, names = X[:, :-1], names[:-1]
    if prepared.points is not None or not in_unlike_units(X, names):
        return []
    return [
        f"The columns seem to be in unlike units, but stay raw because of {option}. "
        "--scale auto standardises them."
    ]


@contextmanager
def explaining_eps(arguments: argparse.Namespace, prepared: "Prepared") -> Iterator[None]:
    """Add to a refusal of --eps auto that the radius which it offers needs the same --scale."""
    try:
        yield
    except ValueError as error:
        if arguments.auto != "eps" or prepared.scaling is None:
            raise
        raise ValueError(f"{error} Any such eps needs --scale {prepared.scaling.scale}.") from error


def _units_matter(arguments: argparse.Namespace, metric: str | None) -> bool:
    from gpuclust.files.scaling import METRICS_WITH_UNITS

    plain_columns = arguments.lat is None and arguments.lon is None and arguments.text is None
    return plain_columns and (metric or "euclidean") in METRICS_WITH_UNITS


def _raw_option(arguments: argparse.Namespace) -> str | None:
    """Return the option, if any, by which the user speaks of the columns as they are."""
    chosen_later = getattr(arguments, "auto", None)
    for name, option in estimators.OPTIONS.items():
        given = getattr(arguments, name, None) not in (None, estimators.AUTO)
        if option.type is estimators.quantity and given and name != chosen_later:
            return estimators.flag(name)
    return None if arguments.columns is None else "--columns"
