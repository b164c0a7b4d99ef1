"""Turns a table into the points to cluster, and prepares later tables in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.files.columns import position
from gpuclust.files.scaling import SCALES, Scaling, fit_scaling, scaled
from gpuclust.files.table import Features, Table, is_numbered
from gpuclust.files.units import EARTH_RADIUS_KM
from gpuclust.inputs.metrics import unit_vectors
from gpuclust.inputs.parameters import InputError, check_choice

if TYPE_CHECKING:
    from gpuclust.text import Points, Representation


class Prepared(NamedTuple):
    """The points, the columns that they came from, and the `preparation` for new rows."""

    X: Any
    used: list[str]
    left_out: list[tuple[str, str]]
    preparation: "Preparation"
    points: "Points | None" = None
    """The result of the representation, if there is one. `X` lacks the rows that it left out."""
    scaling: Scaling | None = None
    """How `Preparation.fit` scaled the columns, if it did."""

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """Return a label for each row of the table, given those of `X`: -1 for an empty text."""
        return labels if self.points is None else self.points.spread(labels)

    def of_points(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row of `X`, given one for each row of the table."""
        return values if self.points is None else values[self.points.kept]

    @property
    def scale(self) -> str:
        """The value of --scale that gives these points again."""
        return self.scaling.scale if self.scaling else "none"

    @property
    def metric(self) -> str | None:
        """The metric that the points need, or None if any will do."""
        preparation = self.preparation
        return "haversine" if preparation.lat and not preparation.cartesian else None


@dataclass(frozen=True)
class Preparation:
    """Which columns become coordinates, and how.

    Parameters
    ----------
    columns : tuple of str, default=None
        The coordinates. None takes every column of numbers but identifiers and labels.
    scale : {"auto", "standard", "minmax", "robust"}, default=None
        Brings each coordinate to mean 0 and variance 1, onto [0, 1], or to median 0 and
        interquartile range 1. A sparse matrix is divided but not shifted. "auto" standardises only
        columns in unlike units, and `fit` replaces it with "standard" or None.
    lat, lon : str, default=None
        Columns in degrees, in place of `columns`. They become radians for the haversine metric.
    cartesian : bool, default=False
        Makes places points in space instead, in kilometres, for methods that need Euclidean ones.
    time : str, default=None
        A column of times, which becomes the last coordinate: microseconds since 1970, unscaled.
    time_format : str, default=None
        A strptime format, "number" for values taken as they are, or "unix" for a count since 1970
        whose size tells its unit. "unix-s", "unix-ms", "unix-us" and "unix-ns" state the unit.
    shift, divisor : tuple of float, default=None
        What `scale` subtracts and divides by. `fit` sets them.
    text : str, default=None
        A column of texts, in place of `columns`. Without `representation`, `X` holds the texts.
    representation : gpuclust.text.Representation, default=None
        Embeds the texts that are not empty, or treats the scaled columns. `fit` fits a copy.
    n_columns : int, default=None
        The width of a table without column names, which later tables must share. `fit` sets it.
    """

    columns: tuple[str, ...] | None = None
    scale: str | None = None
    lat: str | None = None
    lon: str | None = None
    cartesian: bool = False
    time: str | None = None
    time_format: str | None = None
    shift: tuple[float, ...] | None = None
    divisor: tuple[float, ...] | None = None
    text: str | None = None
    representation: "Representation | None" = None
    n_columns: int | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            check_choice("--scale", self.scale, SCALES)
        if (self.lat is None) != (self.lon is None):
            raise InputError("--lat and --lon go together: name both columns.")
        if self.lat is not None and (self.columns is not None or self.scale):
            raise InputError("--lat and --lon are the coordinates: drop --columns and --scale.")
        if self.time is None and self.time_format is not None:
            raise InputError("--time-format needs --time, which names the column.")
        if self.representation and (self.text is None) != (self.representation.embed is None):
            raise InputError("A column of texts and a representation that embeds go together.")
        if self.text is not None and (self.columns or self.scale or self.lat or self.time):
            raise InputError("--text stands alone: drop --columns, --scale, --lat and --time.")
        if self.representation is not None and (self.lat or self.time):
            raise InputError("Places and times cannot be embedded, centred or reduced.")

    @property
    def sources(self) -> tuple[str, ...] | None:
        """The columns that are read, or None while they are still to be chosen."""
        names = (self.lat, self.lon) if self.lat else (self.text,) if self.text else self.columns
        return None if names is None else tuple(n for n in (*names, self.time) if n is not None)

    def fit(self, table: Table, reserved: Mapping[str, str] | None = None) -> Prepared:
        """Choose the columns, learn their scales, and prepare `table`.

        `reserved` maps each column that must not be taken unasked, such as the truth, to why.
        """
        features = self._coordinates(table, reserved)
        fitted = self if self.lat or self.text else replace(self, columns=tuple(features.used))
        if is_numbered(table.names):
            fitted = replace(fitted, n_columns=len(table.names))
        scaling = fit_scaling(features.X, features.used, self.scale) if self.scale else None
        if scaling is None:
            fitted = replace(fitted, scale=None)
        else:
            shift, divisor = tuple(scaling.shift.tolist()), tuple(scaling.divisor.tolist())
            scale = "standard" if self.scale == "auto" else self.scale
            fitted = replace(fitted, scale=scale, shift=shift, divisor=divisor)
        prepared = fitted._finish(table, features)._replace(scaling=scaling)
        return fitted._represent(table, prepared, fit=True)

    def apply(self, table: Table) -> Prepared:
        """Prepare new rows as `fit` prepared its own. Call it on the result's `preparation`."""
        if self.scale and self.divisor is None:
            raise InputError("This preparation has no scales yet. Use the one that fit returns.")
        if self.n_columns not in (None, len(table.names)):
            raise InputError(
                f"The fitted rows had {self.n_columns} columns without names, but these have "
                f"{len(table.names)}. Say with --columns which ones are the coordinates."
            )
        return self._represent(table, self._finish(table, self._coordinates(table, None)))

    def _represent(self, table: Table, prepared: Prepared, fit: bool = False) -> Prepared:
        if self.representation is None:
            return prepared
        from sklearn.base import clone

        steps = clone(self.representation) if fit else self.representation
        points = steps.fit_points(prepared.X) if fit else steps.points(prepared.X)
        if len(empty := np.flatnonzero(~points.kept)):
            table.notes.append(
                f"{len(empty):,} text(s) are empty or hold no known word, and get the label -1. "
                f"The first is in {table.locate(empty[0], prepared.used[0])}."
            )
        fitted = replace(self, representation=steps)
        return prepared._replace(X=points.X, preparation=fitted, points=points)

    def _coordinates(self, table: Table, reserved: Mapping[str, str] | None) -> Features:
        if self.text is not None:
            name = table.names[position(self.text, table.names, "--text")]
            return Features(table.texts(name), [name], [])
        if self.lat and self.lon:
            return _places(table, self.lat, self.lon, self.cartesian)
        time = {} if self.time is None else {self.time: "the time"}
        return table.features(self.columns, {**(reserved or {}), **time})

    def _finish(self, table: Table, features: Features) -> Prepared:
        X, used, left_out = features
        if self.shift is not None and self.divisor is not None:
            X = scaled(X, np.array(self.shift), np.array(self.divisor))
        if self.time is not None:
            if not isinstance(X, np.ndarray):
                raise InputError("--time needs a table or a dense matrix, not a sparse one.")
            if self.time_format == "number":
                times = _plain_times(table, self.time)
            else:
                times = table.times(self.time, self.time_format).view(np.int64)
            X, used = np.column_stack([X, times.astype(np.float64)]), [*used, self.time]
            left_out = [(name, why) for name, why in left_out if why != "the time"]
        return Prepared(X, used, left_out, self)


def _plain_times(table: Table, column: str) -> np.ndarray:
    position(column, table.names, "--time")
    try:
        return table.features([column]).X
    except InputError as error:
        raise InputError(f"{error} For dates, give --eps-time a unit, such as 7d.") from error


def _places(table: Table, lat: str, lon: str, cartesian: bool) -> Features:
    position(lat, table.names, "--lat")
    position(lon, table.names, "--lon")
    degrees, used, _ = table.features([lat, lon])
    if not isinstance(degrees, np.ndarray) or degrees.shape[1] != 2 or used[0] == used[1]:
        raise InputError(f"--lat and --lon must be two columns of numbers, got {lat} and {lon}.")
    ranges = (("latitude", -90, 90), ("longitude", -180, 360))
    for values, name, (kind, low, high) in zip(degrees.T, used, ranges, strict=True):
        if len(outside := np.flatnonzero(~((low <= values) & (values <= high)))):
            raise InputError(
                f"{table.locate(outside[0], name)} holds {values[outside[0]]:g}, but a {kind} lies "
                f"between {low} and {high} degrees. Are --lat and --lon swapped, or not in degrees?"
            )
    if len(degrees) > 10 and (abs(degrees).max(axis=0) <= [np.pi / 2, np.pi]).all():
        table.notes.append("All places are near 0, 0. --lat and --lon take degrees, not radians.")
    X = np.radians(degrees, dtype=np.float64)
    return Features(in_space(X) if cartesian else X, used, [])


def in_space(places: np.ndarray) -> np.ndarray:
    """Return latitudes and longitudes in radians as points in space, in kilometres."""
    return EARTH_RADIUS_KM * unit_vectors(*places.T)
