"""Drop near-duplicate rows, and rows that are near a second file."""

import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuclust.cli import lib, summary
from gpuclust.cli.estimators import quantity
from gpuclust.cli.files import Input, check_outputs
from gpuclust.cli.options import Device, Group, column, listed, option, written
from gpuclust.cli.points import PointInput

if TYPE_CHECKING:
    from gpuclust.cli.duplicates import Side

# Of the chosen distance: at a similarity of 0.9 they give 0.98, 0.95, 0.85 and 0.8.
_NEARBY = (0.2, 0.5, 1, 1.5, 2)
_NEAR_EQUAL = (0, 0.01, 0.02, 0.05, 0.1)
# Cosines of counts are often exactly a round threshold, and rounding is not to decide those.
_ROUNDING = 1e-12
_FEWEST_FOR_AN_EMBEDDING = 8


class _Rows(Input):
    text: str | None = column("the texts to compare")
    embed: str | None = option(
        "what makes texts similar. The default is their wording; minilm finds rewordings too. "
        "The names are as for gpuclust cluster; openai sends the texts to OpenAI",
        metavar="NAME",
    )
    no_cache: bool = option("neither read nor store embeddings on disk")
    exclude: list[str] | None = PointInput.reuse("exclude")
    missing: str | None = option(
        "fill gaps with the median, or skip their rows, which match none and stay",
        choices=("impute", "skip"),
    )
    lat: str | None = PointInput.reuse("lat")
    lon: str | None = PointInput.reuse("lon")


class _Threshold(NamedTuple):
    """A radius in the metric's unit, and as the user would type it."""

    radius: float
    shown: str


class Nearness(Group):
    """When two rows count as duplicates."""

    similarity: float | None = option("the least cosine similarity of duplicates, such as 0.9")
    radius: float | str | None = option(
        "or their greatest distance; for places such as 50m", type=quantity
    )
    metric: str | None = option("for --radius: euclidean by default, and cosine for texts")

    def thresholds(self, places: bool) -> tuple[_Threshold, list[_Threshold]]:
        """Return the chosen threshold, and a rising list of it and those nearby."""
        if (self.similarity is None) == (self.radius is None):
            raise ValueError(
                "Say how near duplicates are, with either --similarity or --radius. For texts and "
                "embeddings, try --similarity 0.9."
            )
        if places and (self.radius is None or self.metric not in (None, "haversine")):
            raise ValueError("Places need --radius with its unit, such as 50m, and no --metric.")
        if self.similarity is not None:
            if not 0 < self.similarity <= 1 or self.metric not in (None, "cosine"):
                raise ValueError(
                    f"--similarity is a cosine above 0 and up to 1, such as 0.9, got "
                    f"{self.similarity:g} under {self.metric or 'cosine'}. --radius takes others."
                )
            gap = 1 - self.similarity
            gaps = [factor * gap for factor in _NEARBY if factor * gap < 1] if gap else _NEAR_EQUAL
            every = {g: _Threshold(g + _ROUNDING, f"{1 - g:.10g}") for g in (*gaps, gap)}
            return every[gap], [*every.values()]
        if places:
            length = 1000 * lib.units.kilometres(str(self.radius), "--radius")
            unit, suffix = 1000 * lib.units.EARTH_RADIUS_KM, "m"
        else:
            length, unit, suffix = lib.check_real("--radius", self.radius, zero=True), 1, ""
        every = {
            f * length: _Threshold(f * length / unit, f"{f * length:g}{suffix}") for f in _NEARBY
        }
        return every[length], [*every.values()]


class Options(Group):
    """The arguments of `gpuclust dedup`."""

    input: _Rows
    nearness: Nearness
    priority: str | None = column("numbers or dates: the highest row is kept, not the earliest")
    against: Path | None = option(
        "also drop the rows that are near any row of this file, such as test data", metavar="OTHER"
    )
    against_columns: list[str] | None = listed(
        "OTHER's column of texts, or its coordinates, if it has other names for them"
    )
    output: Path | None = written(
        ".csv, .tsv, .parquet, .xlsx, or the input's own .txt, .npy or .npz, for the kept rows"
    )
    report: Path | None = option(
        "a table of the dropped rows, each with the row that it repeats; rows count from 0",
        metavar="TABLE",
    )
    show: str | None = column("what examples and the report quote; by default a column of texts")
    machine: Device


def run(options: Options) -> None:
    """Read the files, choose the rows to keep, write them and print a summary."""
    from gpuclust.cli.duplicates import Duplicates

    source, nearness = options.input, options.nearness
    chosen, thresholds = nearness.thresholds(places=source.lat is not None)
    text = source.column_of_texts(source.text)
    by_cosine = text is not None or nearness.similarity is not None
    name = nearness.metric or (
        "haversine" if source.lat else "cosine" if by_cosine else "euclidean"
    )
    metric = lib.read_metric(name)
    _check(options, text)

    table = source.read()
    reserved = {options.priority: "the priority"} if options.priority else {}
    prepared = _prepare(source, text, table, reserved)
    priority = (
        _read_priority(table, options.priority, source.time_format) if options.priority else None
    )
    if name == "cosine" and source.columns is None:
        _refuse_numbers_beside_texts(prepared)
    summary.print_rows(table)
    summary.print_columns(prepared, has_categories=False)
    with summary.progress_bar():
        own, other = _sides(options, table, prepared, name)
        start = time.perf_counter()
        found, device = lib.deduplicate_at(
            own.X,
            [each.radius for each in thresholds],
            metric,
            None if priority is None else priority[own.rows],
            other and other.X,
            options.machine.device,
        )
        seconds = time.perf_counter() - start
        representative, in_cosines = found[chosen.radius][1], nearness.similarity is not None
        dropped = Duplicates(own, other, representative, name, in_cosines, device)
        if options.output:
            lib.formats.write_subset(options.output, table, dropped.keep())
        if options.report:
            dropped.write_report(options.report)
    dropped.print_counts(chosen.shown)
    dropped.print_examples()
    dropped.print_nearby({each.shown: found[each.radius].keep for each in thresholds})
    summary.print_field("device", device)
    summary.print_field("time", f"{seconds:.2f} s")
    summary.print_field("output", options.output or "none; -o saves the kept rows")
    summary.print_notes([*summary.without_labels(table.notes), *dropped.notes()])


def _check(options: Options, text: str | None) -> None:
    """Refuse, before any work is done, options without effect and files that cannot be written."""
    if options.input.embed and text is None:
        raise ValueError("--embed needs --text, which names the column of texts.")
    if options.against_columns and not options.against:
        raise ValueError("--against-columns needs --against, which names the second file.")
    if options.nearness.metric == "precomputed":
        raise ValueError("dedup takes rows, not distances. Pass those to gpuclust.deduplicate.")
    output, report = options.output, options.report
    if output:
        lib.formats.check_subset(output, options.input.file)
    if report and not report.name.lower().endswith(lib.writers.ENDINGS):
        raise ValueError(f"--report {report} must end in {', '.join(lib.writers.ENDINGS)}.")
    check_outputs([output, report], *options.input.paths, *filter(None, [options.against]))


def _refuse_numbers_beside_texts(prepared: "lib.Prepared") -> None:
    """A year or a count beside a text points the same way in every row, so nearly all would go."""
    texts = [name for name, why in prepared.left_out if why in ("text", "categories")]
    if texts and prepared.X.shape[1] < _FEWEST_FOR_AN_EMBEDDING:
        raise ValueError(
            f"Say what to compare: the texts with --text {shlex.quote(texts[0])}, or the numbers "
            f"with --columns {shlex.quote(','.join(prepared.used))}."
        )


def _prepare(
    source: _Rows, text: str | None, table: "lib.Table", reserved: dict[str, str]
) -> "lib.Prepared":
    """Return the texts, places or unscaled columns of a table."""
    columns = None if source.columns is None else tuple(source.columns)
    exclude, missing = tuple(source.exclude or ()), source.missing
    preparation = lib.Preparation(
        columns, "none", source.lat, source.lon, text=text, exclude=exclude, missing=missing
    )
    return preparation.fit(table, reserved)


def _prepare_second(
    options: Options, path: Path, first: "lib.Prepared"
) -> tuple["lib.Table", "lib.Prepared"]:
    """Read the second file. Unless it is told otherwise, it takes the columns of the first."""
    source, given = (
        replace(options.input, file=path, more_files=[], columns=None, exclude=None),
        options.against_columns,
    )
    table, fitted = source.read(), first.preparation
    if given and (fitted.text or fitted.lat) and len(given) != len(first.used):
        raise ValueError(
            f"--against-columns must name a column for each of {', '.join(first.used)}."
        )
    try:
        if fitted.text:
            text = given[0] if given else source.column_of_texts(None) or fitted.text
            return table, _prepare(source, text, table, {})
        if fitted.lat:
            lat, lon = given or (fitted.lat, fitted.lon)
            return table, _prepare(replace(source, lat=lat, lon=lon), None, table, {})
        if given or lib.is_numbered(table.names) != (fitted.n_columns is not None):
            return table, _prepare(replace(source, columns=given), None, table, {})
        return table, fitted.apply(table)
    except ValueError as error:
        raise ValueError(f"--against {path}: {error} --against-columns names its own.") from error


def _sides(
    options: Options, table: "lib.Table", prepared: "lib.Prepared", metric: str
) -> tuple["Side", "Side | None"]:
    """Return the points of FILE, and those of the second file."""
    from gpuclust.cli.duplicates import Side

    read = [(table, prepared)]
    if options.against is not None:
        read.append(_prepare_second(options, options.against, prepared))
    points = [each.X for _, each in read]
    if prepared.preparation.text:
        points = _embedded(points, options.input, options.machine.device)
    sides = [Side.of(*each, X, options.show, metric) for each, X in zip(read, points, strict=True)]
    if options.show is not None and sides[0].texts is None:
        table.texts(options.show)  # raises, and names the columns that there are
    return sides[0], sides[1] if options.against else None


def _embedded(texts: list["lib.ndarray"], source: _Rows, device: str) -> list[Any]:
    """Embed each file's texts. All are learned from, so that no word of either is unknown."""
    name, cache = source.embed, not source.no_cache
    model = lib.embedder(name, cache=cache, device=device) if name else lib.WordingEmbedder()
    files = [*map(lib.read_texts, texts)]
    model.fit([text for file in files for text in file])
    return [*map(model.embed, files)]


def _read_priority(table: "lib.Table", name: str, spelling: str | None) -> "lib.ndarray":
    name = table.name_of(name, "--priority")
    try:
        if table.kind(name) == "date":
            return table.times(name, spelling).view("i8")
        values = lib.side_by_side(table.numbers([name]))
    except lib.TableError as error:
        raise ValueError(
            f"--priority needs a number or a date in each row. {error.args[0].text}."
        ) from None
    if values.shape[1] != 1:
        raise ValueError(f"--priority needs one number in each row, but {name} has several.")
    return (values.toarray() if hasattr(values, "toarray") else values)[:, 0]
