"""The columns that are no coordinates, yet decide who is a neighbour: times, attributes, weights.

Each is appended to the points, and the estimator is told where to find it.
"""

import argparse
from typing import Any

from gpuclust.cli.estimators import flag, quantity

_USERS = {
    "time": ("stdbscan", "gdbscan"),
    "value": ("stdbscan",),
    **dict.fromkeys(("equal", "within", "weight"), ("gdbscan",)),
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    group = parser.add_argument_group("times and attributes")
    group.add_argument("--time", metavar="COLUMN", help="dates, times or numbers, for --eps-time")
    group.add_argument(
        "--time-format",
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y, or unix for a count since 1970; unix-s, unix-ms, unix-us "
        "and unix-ns state its unit",
    )
    group.add_argument("--value", metavar="COLUMN", help="stdbscan: the values for --eps-value")
    group.add_argument(
        "--equal", action="append", metavar="COLUMN", help="gdbscan: neighbours have the same value"
    )
    group.add_argument(
        "--within",
        action="append",
        type=_radius_on_columns,
        metavar="A,B=RADIUS",
        help="gdbscan: neighbours also lie within this Euclidean radius in these columns",
    )
    group.add_argument(
        "--weight", metavar="COLUMN", help="gdbscan: what a row adds to --min-weight"
    )


def checked(arguments: argparse.Namespace) -> argparse.Namespace:
    """Return the arguments, with the algorithm stdbscan for dbscan with times."""
    algorithm = arguments.algorithm
    algorithm = "stdbscan" if algorithm == "dbscan" and arguments.time else algorithm
    for name, users in _USERS.items():
        if getattr(arguments, name) is not None and algorithm not in users:
            raise ValueError(f"{flag(name)} applies to {' and '.join(users)}, not to {algorithm}.")
    if arguments.assign_noise and algorithm in ("gdbscan", "stdbscan"):
        raise ValueError(f"--assign-noise needs one distance, which {algorithm} lacks.")
    if algorithm == "stdbscan" and arguments.time is None:
        raise ValueError("stdbscan needs --time COLUMN and a radius, such as --eps-time 7d.")
    for column, radius in (("time", "eps_time"), ("value", "eps_value")):
        if (getattr(arguments, column) is None) != (getattr(arguments, radius) is None):
            raise ValueError(f"{flag(column)} and {flag(radius)} go together: give both.")
    return argparse.Namespace(**vars(arguments) | {"algorithm": algorithm})


def time_fields(arguments: argparse.Namespace) -> dict[str, str | None]:
    """Return the fields of a preparation that concern times."""
    plain = arguments.time is not None and _is_number(arguments.eps_time)
    if plain and arguments.time_format:
        raise ValueError("With --time-format, --eps-time needs a unit, such as 7d or 90s.")
    return {"time": arguments.time, "time_format": "number" if plain else arguments.time_format}


def reserved(arguments: argparse.Namespace) -> dict[str, str]:
    """Return the columns that are not to be taken as coordinates, each with its role."""
    roles = {name: "for --within" for names, _ in arguments.within or () for name in names}
    roles |= dict.fromkeys(arguments.equal or (), "for --equal")
    return roles | {c: f"for --{n}" for n in ("value", "weight") if (c := getattr(arguments, n))}


def attach(arguments: argparse.Namespace, table: Any, X: Any, estimator: Any) -> Any:
    """Return the prepared `X` with the further columns, and point `estimator` to them."""
    import numpy as np

    from gpuclust.files import units
    from gpuclust.inputs.neighborhoods import Equal, Within

    blocks = [X]

    def append(block: np.ndarray) -> list[int]:
        if arguments.text is not None:
            raise ValueError("--text cannot be combined with attributes or weights.")
        if not isinstance(X, np.ndarray):
            raise ValueError("A sparse matrix has no columns for times, attributes or weights.")
        start = sum(earlier.shape[1] for earlier in blocks)
        blocks.append(block)
        return list(range(start, start + block.shape[1]))

    more: list[Any] = []
    if arguments.time is not None:
        text, last = arguments.eps_time, X.shape[1] - 1
        radius = float(text if _is_number(text) else units.microseconds(text, "--eps-time"))
        more.append(Within(radius, last, metric="manhattan"))
        if arguments.algorithm == "stdbscan":
            estimator.set_params(eps_time=radius, time_column=last)
    if arguments.value is not None:
        estimator.set_params(value_column=append(table.features([arguments.value]).X)[0])
    if arguments.algorithm == "gdbscan":
        for names, radius in arguments.within or ():
            more.append(Within(radius, append(table.features(names).X)))
        for name in arguments.equal or ():
            _, codes = np.unique(table.labels(name, "--equal").values, return_inverse=True)
            more.append(Equal(append(codes[:, None])))
        estimator.set_params(neighborhood=[*estimator.neighborhood, *more])
        if arguments.weight is not None:
            estimator.set_params(weight=append(table.features([arguments.weight]).X)[0])
    return np.hstack(blocks) if len(blocks) > 1 else X


def _radius_on_columns(text: str) -> tuple[list[str], float]:
    names, _, radius = text.rpartition("=")
    if not names or not _is_number(radius):
        raise argparse.ArgumentTypeError(
            f"write columns and a radius, as in depth=10, not {text!r}"
        )
    return [name.strip() for name in names.split(",")], float(radius)


def _is_number(text: str) -> bool:
    return not isinstance(quantity(text), str)
