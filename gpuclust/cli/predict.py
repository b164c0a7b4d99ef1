"""Label new rows with a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuclust.cli import lib, saved, summary
from gpuclust.cli.files import Input, Output, read_truth
from gpuclust.cli.options import Device, Group, column, listed, option

_MODEL = ("model", "Rows are prepared as the fitted ones were.")
_RENAMED = "if FILE has another name for them"


class _NewRows(Input):
    columns: list[str] | None = listed(
        "the model's coordinates, in order, if FILE has other names for them"
    )
    categories: list[str] | None = listed(f"the model's categories, in order, {_RENAMED}", _MODEL)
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
    options.output.check(*options.input.paths, options.model)
    rows = options.input
    model = saved.load(options.model, options.machine.device, rows.embed, not rows.no_cache)
    lib.models.check_predicts(model.estimator)
    table, problems = rows.read(), lib.Problems()
    truth, reserved = read_truth(table, options.output.truth, problems)
    preparation = _renamed(model.preparation, rows)
    with summary.progress_bar():
        prepared = saved.prepare(model, preparation, table, reserved, problems)
        labels = model.label(prepared)
    options.output.write(table, labels)
    summary.print_field("model", type(model.estimator).__name__)
    summary.print_rows(table)
    summary.print_columns(prepared)
    summary.print_clusters(labels)
    options.output.print(table, truth, labels)


def _renamed(preparation: "lib.Preparation", rows: _NewRows) -> "lib.Preparation":
    """Return the preparation with FILE's own names for its columns, and its own options."""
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
    return saved.adapted(preparation, rows)
