"""The columns that are no coordinates, yet decide who is a neighbour: times, attributes, weights.

Each but the weights is appended to the points, and the estimator is told where to find it.
"""

import argparse
from typing import Any

from gpuclust.cli import lib
from gpuclust.cli.estimators import ALGORITHMS, AUTO, Parameters, quantity, takes_weights
from gpuclust.cli.options import Group, column, flag, names, option

_SECTION = ("times and attributes", None)
_USERS = {
    "time": ("stdbscan", "gdbscan"),
    "value": ("stdbscan",),
    **dict.fromkeys(("equal", "within"), ("gdbscan",)),
}


def _radius_on_columns(text: str) -> tuple[list[str], float]:
    columns, _, radius = text.rpartition("=")
    if not columns or isinstance(quantity(radius), str):
        raise argparse.ArgumentTypeError(
            f"write columns and a radius, as in depth=10, not {text!r}"
        )
    return names(columns), float(radius)


class Conditions(Group):
    """The columns of times, values, attributes and weights."""

    time: str | None = column("dates, times or numbers, for --eps-time", _SECTION)
    value: str | None = column("stdbscan: the values for --eps-value", _SECTION)
    equal: list[str] | None = column(
        "gdbscan: neighbours have the same value", _SECTION, action="append"
    )
    within: list[tuple[list[str], float]] | None = option(
        "gdbscan: neighbours also lie within this Euclidean radius in these columns",
        section=_SECTION,
        action="append",
        type=_radius_on_columns,
        metavar="A,B=RADIUS",
    )
    weight: str | None = column(
        "how many rows each row counts for, in every algorithm that takes weights", _SECTION
    )

    def check(self, parameters: Parameters) -> None:
        """Refuse a column that the algorithm does not take, or that lacks its radius."""
        algorithm = parameters.algorithm
        for name, users in _USERS.items():
            if getattr(self, name) is not None and algorithm not in users:
                raise ValueError(
                    f"{flag(name)} applies to {' and '.join(users)}, not to {algorithm}."
                )
        if self.weight is not None and not takes_weights(algorithm):
            able = [name for name in ALGORITHMS if name != "dec" and takes_weights(name)]
            raise ValueError(f"--weight applies to {', '.join(able)}, not to {algorithm}.")
        if self.weight is not None and parameters.eps == AUTO:
            raise ValueError("--eps auto counts rows, not their --weight. Give a radius.")
        if algorithm == "stdbscan" and self.time is None:
            raise ValueError("stdbscan needs --time COLUMN and a radius, such as --eps-time 7d.")
        for name, radius in (("time", "eps_time"), ("value", "eps_value")):
            if (getattr(self, name) is None) != (getattr(parameters, radius) is None):
                raise ValueError(f"{flag(name)} and {flag(radius)} go together: give both.")

    def time_fields(self, eps_time: str | None, spelling: str | None) -> dict[str, Any]:
        """Return the fields of a preparation that concern times."""
        plain = eps_time is not None and not isinstance(quantity(eps_time), str)
        if plain and spelling:
            raise ValueError("With --time-format, --eps-time needs a unit, such as 7d or 90s.")
        return {"time": self.time, "time_format": "number" if plain else spelling}

    def reserved(self) -> dict[str, str]:
        """Return the columns that are not to be taken as coordinates, each with its role."""
        roles = {name: "for --within" for columns, _ in self.within or () for name in columns}
        roles |= dict.fromkeys(self.equal or (), "for --equal")
        return roles | {c: f"for --{n}" for n in ("value", "weight") if (c := getattr(self, n))}

    def numbers(self) -> list[str]:
        """Return the columns that `attach` and `weights` read as numbers."""
        within = [name for columns, _ in self.within or () for name in columns]
        return within + [name for name in (self.value, self.weight) if name is not None]

    def weights(self, table: "lib.Table", prepared: "lib.Prepared") -> dict[str, Any]:
        """Return the keyword argument of `fit` for --weight, if that is given."""
        if self.weight is None:
            return {}
        weights = table.numbers([self.weight], gaps=True)[0].values
        if weights.size != len(table):
            raise ValueError(f"--weight needs one dense column of numbers, got {self.weight}.")
        return {"sample_weight": prepared.of_points(weights.ravel())}

    def attach(
        self,
        table: "lib.Table",
        prepared: "lib.Prepared",
        eps_time: str | None,
        keywords: dict[str, Any],
    ) -> Any:
        """Return the points with the further columns, and add these to the estimator's keywords."""
        import numpy as np

        X, blocks = prepared.X, [prepared.X]

        def append(block: np.ndarray) -> list[int]:
            if prepared.preparation.text is not None:
                raise ValueError("--text cannot be combined with attributes.")
            if not isinstance(X, np.ndarray):
                raise ValueError("A sparse matrix has no columns for times or attributes.")
            start = sum(earlier.shape[1] for earlier in blocks)
            blocks.append(prepared.of_points(block))
            return list(range(start, start + block.shape[1]))

        def numbers(columns: list[str]) -> np.ndarray:
            return lib.side_by_side(table.numbers(columns, gaps=True))

        neighborhood = keywords.get("neighborhood", [])  # only GDBSCAN has one
        if eps_time is not None:
            span, last = quantity(eps_time), X.shape[1] - 1
            span = lib.units.microseconds(span, "--eps-time") if isinstance(span, str) else span
            radius = float(span)
            neighborhood.append(lib.Within(radius, last, metric="manhattan"))
            if "neighborhood" not in keywords:
                keywords.update(eps_time=radius, time_column=last)
        if self.value is not None:
            keywords["value_column"] = append(numbers([self.value]))[0]
        for columns, radius in self.within or ():
            neighborhood.append(lib.Within(radius, append(numbers(columns))))
        for name in self.equal or ():
            _, codes = np.unique(table.labels(name, "--equal").values, return_inverse=True)
            neighborhood.append(lib.Equal(append(codes[:, None])))
        return np.hstack(blocks) if len(blocks) > 1 else X
