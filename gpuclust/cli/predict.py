"""Label new rows with a saved model."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuclust.cli import summary
from gpuclust.cli.files import Input, Output, read_truth
from gpuclust.cli.options import Device, Group, column, names, option

if TYPE_CHECKING:
    from gpuclust.files.preparation import Preparation
    from gpuclust.files.table import Table

_MODEL = ("model", "Rows are prepared as the fitted ones were.")
_RENAMED = "if FILE has another name for them"


class _NewRows(Input):
    columns: list[str] | None = option(
        "the model's coordinates, in order, if FILE has other names for them",
        type=names,
        metavar="A,B,...",
    )
    categories: list[str] | None = option(
        f"the model's categories, in order, {_RENAMED}",
        section=_MODEL,
        type=names,
        metavar="A,B,...",
    )
    missing: str | None = option(
        "fill gaps with the fitted medians, or skip their rows; by default as in the fit",
        section=_MODEL,
        choices=("impute", "skip"),
    )
    text: str | None = column(f"the texts, {_RENAMED}", _MODEL)
    lat: str | None = column(f"the latitudes, {_RENAMED}", _MODEL)
    lon: str | None = column(f"the longitudes, {_RENAMED}", _MODEL)
    embed: str | None = option(
        "the model's embedder; needed to let it send texts to OpenAI, run a sentence "
        "transformer other than minilm, or find a file that has moved",
        section=_MODEL,
        metavar="NAME",
    )
    no_cache: bool = option("neither read nor store embeddings on disk", section=_MODEL)


class Options(Group):
    """The arguments of `gpuclust predict`."""

    model: Path = option("from cluster --save, or from gpuclust.save", "model", metavar="MODEL")
    input: _NewRows
    output: Output
    machine: Device


def run(options: Options) -> None:
    """Load the model, label the rows of the file, write the labels and print a summary."""
    from gpuclust.files.problems import Problems

    options.output.check(*options.input.paths, options.model)
    model, table, problems = _load(options), options.input.read(), Problems()
    truth, reserved = read_truth(table, options.output.truth, problems)
    preparation = _renamed(model.preparation, options.input)
    if preparation.sources is None:  # a model from Python that knows no names
        preparation = replace(preparation, columns=_unnamed_columns(model, table, reserved))
    with summary.progress_bar():
        prepared = preparation.apply(table, problems)
        if (found := prepared.X.shape[1]) != (fitted := model.estimator.n_features_in_):
            raise ValueError(
                f"The model takes {fitted} coordinate(s), but {options.input.file} gives {found}. "
                "Name them with --columns."
            )
        labels = model.label(prepared)
    options.output.write(table, labels)
    summary.print_field("model", type(model.estimator).__name__)
    summary.print_rows(table)
    summary.print_columns(prepared)
    summary.print_clusters(labels)
    options.output.print(table, truth, labels)


def _load(options: Options) -> Any:
    """Return the model with a preparation, which for a bare estimator only picks its columns."""
    from gpuclust.files.formats import names_a_table
    from gpuclust.files.preparation import Preparation
    from gpuclust.models import ModelFileError, PreparedModel, check_predicts, load

    if not options.model.is_file():
        raise ValueError(f"There is no file {options.model}.")
    embed, cache = options.input.embed, not options.input.no_cache
    try:
        model = load(options.model, device=options.machine.device, embed=embed, cache=cache)
    except ModelFileError as error:
        if names_a_table(options.model.name):
            raise ValueError(f"{error} The order is: gpuclust predict MODEL FILE.") from error
        raise
    estimator = getattr(model, "estimator", model)
    check_predicts(estimator)
    # The preparation picks the columns by name, and hands on a plain matrix.
    columns = vars(estimator).pop("feature_names_in_", None)
    if isinstance(model, PreparedModel):
        return model
    return PreparedModel(model, Preparation(None if columns is None else tuple(columns)))


def _unnamed_columns(model: Any, table: "Table", reserved: dict[str, str]) -> tuple[str, ...]:
    """Choose the columns for a model that knows only how many it was fitted on.

    If the usual choice gives too few, the model was fitted on the codes and metadata as well. If it
    gives too many, the model was fitted without the flags.
    """
    from gpuclust.files.columns import BESIDE_LIST, CODE

    used, left_out = table.choose({name: why for name, why in reserved.items() if table.has(name)})
    if not used:
        table.refuse_without_coordinates(left_out)
    width = sum(math.prod(each.values.shape[1:]) for each in table.numbers(used, gaps=True))
    if width < model.estimator.n_features_in_:
        wanted = {*used, *(name for name, why in left_out if why in (CODE, BESIDE_LIST))}
        used = [name for name in table.names if name in wanted]
    if max(width, len(used)) > model.estimator.n_features_in_:
        used = [name for name in used if table.kind(name) != "flag"]
    return tuple(used)


def _renamed(preparation: "Preparation", rows: _NewRows) -> "Preparation":
    """Return the preparation with FILE's own names for its columns, and its own options."""
    stated = {"missing": rows.missing, "time_format": rows.time_format}
    given: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    preparation = replace(preparation, **given)
    if rows.categories is not None:
        if len(rows.categories) != len(fitted := preparation.categories):
            raise ValueError(f"--categories must name the model's: {', '.join(fitted) or 'none'}.")
        preparation = replace(preparation, categories=tuple(rows.categories), n_columns=None)
    renamed: dict[str, Any] = {
        "text": rows.column_of_texts(rows.text),
        "lat": rows.lat,
        "lon": rows.lon,
    }
    for name, own in renamed.items():
        if own is not None:
            if getattr(preparation, name) is None:
                raise ValueError(f"--{name} does not apply: the model was fitted without it.")
            preparation = replace(preparation, n_columns=None, **{name: own})
    if rows.columns is None:
        return preparation
    if preparation.text or preparation.lat:
        flags = "--text" if preparation.text else "--lat and --lon"
        raise ValueError(f"--columns does not apply to this model. Name its input with {flags}.")
    return preparation.renamed(rows.columns)
