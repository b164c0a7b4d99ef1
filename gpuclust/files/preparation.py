"""Turns a table into the points to cluster, and prepares later tables in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.files import encoding, gaps
from gpuclust.files.columns import listing
from gpuclust.files.encoding import Categories, Numbers
from gpuclust.files.places import check_degrees, in_space
from gpuclust.files.problems import Problems
from gpuclust.files.scaling import SCALES, Scaling, fit_scaling, scaled
from gpuclust.files.table import Kind, Table, Variable, is_numbered, side_by_side
from gpuclust.inputs.incomplete import MISSING
from gpuclust.inputs.parameters import InputError, check_choice
from gpuclust.jit.threads import run_all

if TYPE_CHECKING:
    from gpuclust.text import Points, Representation


_TAKEN = "taken otherwise"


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
    variables: Sequence[Variable] = ()
    """The columns in the user's own units, for every row of the table."""
    complete: np.ndarray | None = None
    """Which rows of the table were not skipped for a gap, if any was."""
    warnings: Sequence[str] = ()
    """How new rows differ from the fitted ones. These are among the table's notes too."""

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """Return a label for each row of the table: -1 for an empty text, -3 for a skipped row."""
        labels = labels if self.points is None else self.points.spread(labels)
        if self.complete is None:
            return labels
        spread = np.full(len(self.complete), MISSING, np.int64)
        spread[self.complete] = labels
        return spread

    def of_points(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row of `X`, given one for each row of the table."""
        values = values if self.complete is None else values[self.complete]
        return values if self.points is None else values[self.points.kept]

    @property
    def kept(self) -> np.ndarray:
        """Which rows of the table are rows of `X`."""
        return self.spread(np.zeros(self.X.shape[0], np.int64)) == 0

    def scatter(self, values: np.ndarray) -> np.ndarray:
        """Undo `of_points`, with NaN for the rows of the table that `X` lacks."""
        if (kept := self.kept).all():
            return values
        scattered = np.full(len(kept), np.nan)
        scattered[kept] = values
        return scattered

    @property
    def coordinates(self) -> list[str]:
        """`used`, with a name such as "region=North" for each coordinate of a category."""
        fitted = dict(zip(self.preparation.categories, self.preparation.levels, strict=True))
        return [c for n in self.used for c in (fitted[n].names(n) if n in fitted else [n])]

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
        The coordinates. None takes every column of numbers or flags but identifiers and labels.
    scale : {"auto", "none", "standard", "minmax", "robust"}, default=None
        Brings each coordinate to mean 0 and variance 1, onto [0, 1], or to median 0 and
        interquartile range 1. A sparse matrix is divided but not shifted. "auto" standardises only
        columns in unlike units, and `fit` replaces it with "standard" or None. With categories,
        dates or logarithms, both None and "auto" standardise.
    lat, lon : str, default=None
        Columns in degrees, in place of `columns`. They become radians for the haversine metric.
    cartesian : bool, default=False
        Makes places points in space instead, in kilometres, for methods that need Euclidean ones.
    time : str, default=None
        A column of times, which becomes the last coordinate: microseconds since 1970, unscaled.
    time_format : str, default=None
        A strptime format, "number" for values taken as they are, or "unix" for a count since 1970
        whose size tells its unit. "unix-s", "unix-ms", "unix-us" and "unix-ns" state the unit.
        A strptime format also serves the dates among the coordinates.
    shift, divisor : tuple of float, default=None
        What `scale` subtracts and divides by. `fit` sets them.
    text : str, default=None
        A column of texts, in place of `columns`. Without `representation`, `X` holds the texts.
    representation : gpuclust.text.Representation, default=None
        Embeds the texts that are not empty, or treats the scaled columns. `fit` fits a copy.
    n_columns : int, default=None
        The width of a table without column names, which later tables must share. `fit` sets it.
    categories : tuple of str, default=()
        Further columns, with a coordinate for each category. Each column counts as much as one
        standardised number. `fit` moves a column of dates to `columns`, where it counts in days.
    exclude : tuple of str, default=()
        Columns that are not to be coordinates.
    log : tuple of str, default=()
        Coordinates that become log(1 + x), mirrored for negative x, before they are scaled.
    missing : {"impute", "skip"}, default=None
        Fills a gap with the median or with the mix of the categories, or leaves its row out.
        None refuses gaps.
    kinds, units, numbers, levels
        What `fit` learns: the kind and the unit of each of `columns`, the medians and ranges of
        the numbers, and the `categories`.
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
    categories: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    missing: str | None = None
    kinds: tuple[Kind, ...] = ()
    units: tuple[str, ...] = ()
    numbers: Numbers | None = None
    levels: tuple[Categories, ...] = ()

    def __post_init__(self) -> None:
        if self.scale is not None:
            check_choice("--scale", self.scale, ("none", *SCALES))
        if self.missing is not None:
            check_choice("--missing", self.missing, gaps.CHOICES)
        if (self.lat is None) != (self.lon is None):
            raise InputError("--lat and --lon go together: name both columns.")
        if self.lat is not None and (self.columns is not None or self._scales):
            raise InputError("--lat and --lon are the coordinates: drop --columns and --scale.")
        if (self.lat or self.text) and (self.categories or self.log):
            raise InputError("--categories and --log apply to columns, not to places or --text.")
        if (self.lat or self.time) and self.missing == "impute":
            raise InputError("A place or --time cannot be imputed. Pass --missing skip.")
        if self.representation and (self.text is None) != (self.representation.embed is None):
            raise InputError("A column of texts and a representation that embeds go together.")
        if self.text is not None and (self.columns or self._scales or self.lat or self.time):
            raise InputError("--text stands alone: drop --columns, --scale, --lat and --time.")
        if self.representation is not None and (self.lat or self.time):
            raise InputError("Places and times cannot be embedded, centred or reduced.")

    @property
    def sources(self) -> tuple[str, ...] | None:
        """The columns that are read, or None while they are still to be chosen."""
        names = (self.lat, self.lon) if self.lat else (self.text,) if self.text else self.columns
        if names is None:
            return None
        return tuple(n for n in (*names, *self.categories, self.time) if n is not None)

    def renamed(self, columns: Sequence[str]) -> "Preparation":
        """Return a fitted preparation for a table that has other names for its `columns`."""
        names = dict(zip(self.columns or (), columns, strict=False))
        log = tuple(names[name] for name in self.log if name in names)
        same: dict[str, Any] = {} if len(columns) == len(self.kinds) else {"kinds": (), "units": ()}
        return replace(self, columns=tuple(columns), n_columns=None, log=log, **same)

    def fit(
        self,
        table: Table,
        reserved: Mapping[str, str] | None = None,
        beside: Sequence[str] = (),
        problems: Problems | None = None,
    ) -> Prepared:
        """Choose the columns, learn their scales and categories, and prepare `table`.

        `reserved` maps each column that must not be taken unasked, such as the truth, to why.
        `beside` names columns that the caller will read as numbers, such as weights. Their gaps
        are refused, or make their rows be skipped. One error names every problem of the table,
        with the caller's own `problems`.
        """
        problems = problems or Problems()
        fitted, left_out = self._chosen(table, reserved or {}, problems)
        read = fitted._read(table, beside, problems, fitting=True)
        fitted, scaling = fitted._learn(read)
        if is_numbered(table.names):
            fitted = replace(fitted, n_columns=len(table.names))
        prepared = fitted._prepare(read, table.notes)._replace(left_out=left_out, scaling=scaling)
        return fitted._represent(table, prepared, fit=True)

    def apply(self, table: Table, problems: Problems | None = None) -> Prepared:
        """Prepare new rows as `fit` prepared its own. Call it on the result's `preparation`."""
        if not self.is_fitted:
            raise InputError("This preparation has no scales yet. Use the one that fit returns.")
        if self.n_columns not in (None, len(table.names)):
            raise InputError(
                f"The fitted rows had {self.n_columns} columns without names, but these have "
                f"{len(table.names)}. Say with --columns which ones are the coordinates."
            )
        problems, chosen = problems or Problems(), self
        if self.sources is None:
            chosen = self._chosen(table, {}, problems)[0]
        read = chosen._read(table, (), problems, fitting=False)
        warnings = chosen._differences(table, read)
        prepared = chosen._prepare(read, warnings)._replace(warnings=warnings)
        table.notes += warnings
        return chosen._represent(table, prepared)

    @property
    def is_fitted(self) -> bool:
        """Whether nothing that `apply` needs is still to be learnt."""
        return not (self._scales and self.divisor is None) and len(self.levels) == len(
            self.categories
        )

    @property
    def _scales(self) -> bool:
        return self.scale not in (None, "none")

    def _chosen(
        self, table: Table, reserved: Mapping[str, str], problems: Problems
    ) -> tuple["Preparation", list[tuple[str, str]]]:
        """Return a copy that names its columns as the table does, and the unused columns."""

        def found(flag: str, names: Sequence[str | None]) -> list[str]:
            own = []
            for name in filter(None, names):
                with problems.gathering():
                    own.append(table.name_of(name, flag))
            return own

        excluded = found("--exclude", self.exclude)
        if self.lat or self.text:
            return self, []
        named = dict.fromkeys(found("--categories", self.categories))
        added = [name for name in named if name not in excluded]
        if self.columns is None:
            roles = {name: why for name, why in reserved.items() if table.has(name)}
            roles |= dict.fromkeys(excluded, "excluded")
            own = [*added, self.time] if self.time and table.has(self.time) else added
            columns, left_out = table.choose(roles | dict.fromkeys(own, _TAKEN))
            left_out = [(name, why) for name, why in left_out if why != _TAKEN]
        else:
            columns = [n for n in found("--columns", self.columns) if n not in (*excluded, *added)]
            left_out = []
            if (excluded or added) and is_numbered(table.names) and ".." in "".join(columns):
                raise InputError("A range in --columns is taken whole. Split it instead.")
        dates = [name for name in added if table.kind(name) == "date"]
        if not columns and not added:
            problems.check()
            table.refuse_without_coordinates(left_out)
        columns += dates
        log = found("--log", self.log)
        with problems.gathering():
            if odd := [name for name in log if name not in columns or table.kind(name) == "date"]:
                raise InputError(f"--log takes numbers that are coordinates, not {listing(odd)}.")
        categories = tuple(name for name in added if name not in dates)
        names: dict[str, Any] = {
            "columns": tuple(columns),
            "categories": categories,
            "log": tuple(log),
        }
        return replace(self, **names, kinds=(), units=(), numbers=None, levels=()), left_out

    def _read(
        self, table: Table, beside: Sequence[str], problems: Problems, fitting: bool
    ) -> "_Read":
        """Read every column, leave out the rows to skip, and take the logarithms."""
        allowed, skips = self.missing is not None, self.missing == "skip"
        names, numbers, categories, time, others = [*(self.columns or ())], [], [], [], []
        with problems.gathering():
            if self.text is not None:
                names = [table.name_of(self.text, "--text")]
            elif self.lat and self.lon:
                names = [table.name_of(self.lat, "--lat"), table.name_of(self.lon, "--lon")]
                numbers = table.numbers(names, allowed)
                check_degrees(table, side_by_side(numbers), names)
            elif names:
                numbers = table.numbers(names, allowed, self.kinds, self.time_format)
        for name in self.categories:
            with problems.gathering():
                categories.append(table.categories(name, allowed))
        with problems.gathering():
            time = [self._times(table, self.time, skips)] if self.time else []
        with problems.gathering():
            others = table.numbers(beside, allowed) if beside else []
            if allowed and not skips:
                gaps.refuse_any(others)
        problems.check()

        if self.text is not None:
            X = table.texts(names[0])
        else:
            X = side_by_side(numbers) if numbers else np.empty((len(table), 0))
        if not isinstance(X, np.ndarray) and (time or categories or self.log):
            raise InputError("--time, --categories and --log cannot be used on a sparse matrix.")
        everything = numbers + categories + time + others
        complete = gaps.complete_rows(everything, self.missing, table.notes, fitting)
        read = _Read(X, names, numbers, categories, time[0].values if time else None, complete)
        if skips and complete is not None:
            read = read._replace(X=gaps.only(complete, X), skips=True)
        if self.log:
            columns = np.isin(read.owners(), self.log)
            read = read._replace(X=encoding.logarithms(read.X, columns, read.is_copy))
        return read

    def _times(self, table: Table, column: str, allow_gaps: bool) -> Variable:
        """Return microseconds since 1970, or plain numbers."""
        if self.time_format != "number":
            moments = table.times(column, self.time_format, allow_gaps)
            values = np.where(np.isnat(moments), np.nan, moments.view(np.int64))
            return Variable(column, "number", values)
        if table.kind(table.name_of(column, "--time")) == "date":
            raise InputError(
                f"{column!r} holds dates. For dates, give --eps-time a unit, such as 7d."
            )
        return Variable(column, "number", table.numbers([column], allow_gaps)[0].values.ravel())

    def _learn(self, read: "_Read") -> tuple["Preparation", Scaling | None]:
        if self.text is not None:
            return self, None
        X, kinds = read.X, tuple(each.kind for each in read.numbers)
        if self.time_format and not self.time and "date" not in kinds:
            raise InputError("--time-format needs --time, or a column of dates in --categories.")
        scale = self.scale
        if (self.categories or self.log or "date" in kinds) and scale in (None, "auto"):
            scale = "standard"
        has_numbers = X.shape[1] > 0
        is_dense, scales = isinstance(X, np.ndarray), scale not in (None, "none")
        # Imputed values would narrow the spread, so the scales come from the known ones.
        tasks: list[Callable[[], Any]] = [
            lambda: fit_scaling(X, read.names, str(scale)) if has_numbers and scales else None,
            lambda: Numbers.fit(X, read.imputes) if has_numbers and is_dense else None,
            lambda: tuple(Categories.fit(c, scale == "minmax") for c in read.kept_categories()),
        ]
        scaling, numbers, levels = run_all(tasks)
        fitted = replace(self, numbers=numbers, levels=levels, scale=None, shift=None, divisor=None)
        if len(kinds) == len(read.names) and not self.lat:
            fitted = replace(fitted, kinds=kinds, units=tuple(each.unit for each in read.numbers))
        if scaling is None:
            return fitted, None
        shift, divisor = tuple(scaling.shift.tolist()), tuple(scaling.divisor.tolist())
        scale = "standard" if scale == "auto" else scale
        return replace(fitted, scale=scale, shift=shift, divisor=divisor), scaling

    def _differences(self, table: Table, read: "_Read") -> list[str]:
        """Say where new rows have other currencies than the fitted, or lie far outside them."""
        found = [
            f"The column {new.name!r} is in {new.unit}, but the fitted one was in {unit}."
            for new, unit in zip(read.numbers, self.units, strict=False)
            if new.unit and unit and new.unit != unit
        ]
        if self.numbers is None or not isinstance(read.X, np.ndarray):
            return found
        if read.X.shape[1] != (width := len(self.numbers.median)):
            raise InputError(
                f"The rows have {read.X.shape[1]} coordinates; the fitted had {width}."
            )
        rows, columns = self.numbers.far_outside(read.X)
        if rows.any():
            names = [*dict.fromkeys(read.owners()[columns].tolist())]
            first = read.kept(np.arange(len(table)))[rows.argmax()]
            where = table.locate(first, names[0]).rpartition(", column")[0]
            found.append(
                f"{rows.sum():,} row(s) lie far outside the fitted ones in {listing(names)}, first "
                f"{where}. Their labels mean little: check the units, or fit again."
            )
        return found

    def _prepare(self, read: "_Read", notes: list[str]) -> Prepared:
        if read.imputes and read.names and self.numbers is None:
            raise InputError("This model has no medians. Fit it again, or pass --missing skip.")
        X, used = read.X, [*read.names, *self.categories]
        imputer, scale = self.numbers if read.imputes else None, None
        if self.shift is not None and self.divisor is not None:
            scale = np.array(self.shift), np.array(self.divisor)
        if self.categories:
            median, columns = imputer.median if imputer else None, read.kept_categories()
            X = encoding.with_categories(X, median, scale, self.levels, columns, notes)
        elif self.lat:
            X = np.radians(X, dtype=np.float64)
            X = in_space(X) if self.cartesian else X
        else:
            X = imputer.imputed(X, read.is_copy) if imputer else X
            X = scaled(X, *scale, overwrite=read.is_copy or X is not read.X) if scale else X
        if self.time is not None and read.time is not None:
            X, used = np.column_stack([X, read.kept(read.time).astype(float)]), [*used, self.time]
        complete = read.complete if read.skips else None
        return Prepared(
            X, used, [], self, variables=[*read.numbers, *read.categories], complete=complete
        )

    def _represent(self, table: Table, prepared: Prepared, fit: bool = False) -> Prepared:
        if self.representation is None:
            return prepared
        from sklearn.base import clone

        steps = clone(self.representation) if fit else self.representation
        points = steps.fit_points(prepared.X) if fit else steps.points(prepared.X)
        if len(empty := np.flatnonzero(~points.kept)):
            first = prepared.of_points(np.arange(len(table)))[empty[0]]
            table.notes.append(
                f"{len(empty):,} text(s) are empty or hold no known word, and get the label -1. "
                f"The first is in {table.locate(first, prepared.used[0])}."
            )
        fitted = replace(self, representation=steps)
        return prepared._replace(X=points.X, preparation=fitted, points=points)


class _Read(NamedTuple):
    """A table's columns. `X` holds those with the `names`, and alone lacks the skipped rows."""

    X: Any
    names: list[str]
    numbers: Sequence[Variable] = ()
    categories: Sequence[Variable] = ()
    time: np.ndarray | None = None
    complete: np.ndarray | None = None
    skips: bool = False

    @property
    def is_copy(self) -> bool:
        """Whether `X` may be overwritten. A lone matrix is the table's, and maybe the caller's."""
        return not any(self.X is each.values for each in self.numbers)

    @property
    def imputes(self) -> bool:
        return self.complete is not None and not self.skips

    def kept(self, values: np.ndarray) -> np.ndarray:
        return values[self.complete] if self.skips else values

    def kept_categories(self) -> list[Variable]:
        return [each._replace(values=self.kept(each.values)) for each in self.categories]

    def owners(self) -> np.ndarray:
        """Return the name of the column that each of `X` came from."""
        if len(self.names) == self.X.shape[1]:
            return np.array(self.names)
        widths = [each.values[0].size for each in self.numbers]
        return np.repeat([each.name for each in self.numbers], widths)
