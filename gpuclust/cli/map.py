"""Draw the rows of a table, a matrix or a column of texts in the plane."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuclust.cli import lib, summary
from gpuclust.cli.files import check_picture, read_labels
from gpuclust.cli.options import Device, Group, column, option, written
from gpuclust.cli.points import REDUCTIONS, TEXTS, PointInput

_INCHES, _DOTS_PER_INCH = (10, 7.5), 150
_FEW_VALUES = 12


class _Mapped(PointInput):
    reduce: str | None = option(
        "by default umap, but places and rows of two columns stay as they are",
        section=TEXTS,
        choices=REDUCTIONS,
    )
    components: int | None = option(
        "the columns of --coordinates: 2, or more without a picture", section=TEXTS, metavar="N"
    )


class Options(Group):
    """The arguments of `gpuclust map`."""

    input: _Mapped
    output: Path | None = written("the picture: .png, .jpg, .svg or .pdf", "PICTURE")
    color: str | None = column("colour by this column, which is not laid out, or file of labels")
    coordinates: Path | None = option(
        ".csv, .tsv, .parquet or .xlsx for the input with the columns map_1 and map_2, or .npy "
        "for those alone",
        metavar="OUT",
    )
    metric: str | None = option("by default cosine for texts, and else euclidean")
    n_neighbors: int | None = option("the size of a neighbourhood: 15 for umap", metavar="K")
    min_dist: float = option("how tightly umap packs rows, from 0 to 1: 0.1", default=0.1)
    seed: int = option(None, default=0)
    machine: Device


def run(options: Options) -> None:
    """Read the file, lay its rows out, and write the picture and the coordinates."""
    import numpy as np

    _check(options)
    source = replace(options.input, reduce=None, components=None)
    steps = source.representation(None, options.seed, options.machine.device)
    preparation, table = source.preparation(options.metric, representation=steps), source.read()
    colors, name = ({}, None) if options.color is None else _read_colors(table, options.color)
    with summary.progress_bar():
        prepared = preparation.fit(table, {} if name is None else {name: "the colour"})
    summary.print_rows(table)
    summary.print_columns(prepared)
    summary.print_representation(prepared)
    places, method = _lay_out(options, prepared)
    summary.print_field("layout", method or "the rows' own coordinates")
    if options.coordinates:
        everyone = np.full((len(table), places.shape[1]), np.nan, places.dtype)
        everyone[prepared.of_points(np.arange(len(table)))] = places
        lib.formats.write_places(options.coordinates, table, everyone)
    if options.output:
        colors = {kind: prepared.of_points(values) for kind, values in colors.items()}
        _draw(options.output, options, places, colors, None if method else prepared.coordinates)
    written = filter(None, (options.output, options.coordinates))
    summary.print_field("output", ", ".join(map(str, written)))
    summary.print_notes(summary.without_labels(table.notes))


def _check(options: Options) -> None:
    """Refuse, before any work is done, what could not be drawn or written."""
    source, picture = options.input, options.output
    inputs = [*source.paths, *([Path(options.color)] if options.color else [])]
    if picture is None and options.coordinates is None:
        raise ValueError("Name a picture, such as -o map.png, or a table with --coordinates.")
    if options.coordinates:
        lib.formats.check_output(options.coordinates, *inputs)
    if picture and source.components not in (None, 2):
        raise ValueError(f"A picture has 2 columns, got --components {source.components}.")
    if picture:
        check_picture(picture, *inputs, remedy=" --coordinates writes a table.")


def _read_colors(table: "lib.Table", source: str) -> tuple[dict[str, "lib.ndarray"], str | None]:
    """Return the `labels` or `values` for `plot.scatter`, and their column if the table has it."""
    import numpy as np

    if lib.formats.names_a_table(source) and not table.has(source):
        return {"labels": read_labels(table, "--color", source).values}, None
    name = table.name_of(source, "--color")
    if (kind := table.kind(name)) == "matrix":
        raise ValueError(f"--color: column {name!r} holds lists. Name one of single values.")
    if kind not in ("number", "date"):
        found = table.categories(name, gaps=True)
        codes = np.nan_to_num(found.values, nan=-1).astype(int)
        return {"labels": np.array([*found.levels, "(empty)"], object)[codes]}, name
    column = table.numbers([name], gaps=True)[0].values
    values = np.ravel(column if isinstance(column, np.ndarray) else column.toarray())
    if kind == "date":
        return {"values": 1970 + values / 365.2425}, name
    distinct = np.unique(values[np.isfinite(values)])
    # Clusters and classes are numbered from 0 or 1 without gaps, and noise lies below.
    numbers = distinct[distinct >= 1]
    numbered = np.array_equal(numbers, np.arange(len(numbers)) + 1) and not (distinct < -3).any()
    if len(distinct) > _FEW_VALUES and not (numbered and (distinct % 1 == 0).all()):
        return {"values": values}, name
    return {"labels": np.where(np.isfinite(values), values, -3.0)}, name


def _lay_out(options: Options, prepared: "lib.Prepared") -> tuple["lib.ndarray", str | None]:
    """Return the places of the points, and the method if they are not their own coordinates."""
    import numpy as np

    source, X = options.input, prepared.X
    method, width = source.reduce, 2 if source.components is None else source.components
    if method is None and isinstance(X, np.ndarray) and X.shape[1] == width:
        return np.degrees(X[:, ::-1]) if prepared.metric else lib.host_rows(X), None
    usual = "cosine" if source.text_column else "euclidean"
    model = lib.Reduction(
        method or "umap",
        width,
        metric=prepared.metric or options.metric or usual,
        n_neighbors=options.n_neighbors,
        min_dist=options.min_dist,
        random_state=options.seed,
        device=options.machine.device,
    )
    with summary.progress_bar():
        return model.fit_transform(X), model.method


def _draw(
    path: Path,
    options: Options,
    places: "lib.ndarray",
    colors: dict[str, Any],
    axes: list[str] | None,
) -> None:
    """`axes` names the coordinates, if they mean anything."""
    from matplotlib.figure import Figure

    figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
    ax = lib.plot.scatter(places, **colors, ax=figure.subplots())
    title = options.input.file.name + (f", by {options.color}" if options.color else "")
    ax.set_title(title, loc="left", parse_math=False)
    if axes is None:
        ax.set_axis_off()
        ax.set_aspect("equal")
    elif len(axes) == 2:
        first, second = axes[::-1] if options.input.has_places else axes
        ax.set_xlabel(first, parse_math=False)
        ax.set_ylabel(second, parse_math=False)
    with lib.atomically(path) as draft:
        figure.savefig(draft, bbox_inches="tight")
