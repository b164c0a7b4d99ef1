"""Label new rows with a saved model."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuclust.cli import estimators, reading

if TYPE_CHECKING:
    from gpuclust.files.preparation import Preparation
    from gpuclust.files.table import Table


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="from cluster --save, or from gpuclust.save"
    )
    reading.add_table(parser, "the model's coordinates, in order, if FILE has other names for them")
    reading.add_output(parser)
    group = parser.add_argument_group("model", "Rows are prepared as the fitted ones were.")
    for name, content in (("text", "texts"), ("lat", "latitudes"), ("lon", "longitudes")):
        group.add_argument(
            f"--{name}", metavar="COLUMN", help=f"the {content}, if FILE has another name for them"
        )
    group.add_argument(
        "--embed",
        metavar="NAME",
        help="the model's embedder; needed to let it send texts to OpenAI, run a sentence "
        "transformer other than minilm, or find a file that has moved",
    )
    group.add_argument(
        "--no-cache", action="store_true", help="neither read nor store embeddings on disk"
    )
    estimators.add_device(parser)


def run(arguments: argparse.Namespace) -> None:
    """Load the model, label the rows of the file, write the labels and print a summary."""
    from gpuclust.cli import fitting
    from gpuclust.files import formats

    if arguments.output:
        formats.check_output(arguments.output, arguments.file)
        formats.check_writable(arguments.output, arguments.model)
    model, table = _load(arguments), reading.read_table(arguments)
    truth, reserved = reading.read_truth(arguments, table)
    preparation = _renamed(model.preparation, arguments)
    if preparation.sources is None:  # a model from Python that knows no names
        preparation = replace(preparation, columns=_unnamed_columns(model, table, reserved))
    with fitting.progress_bar():
        prepared = preparation.apply(table)
        if (found := prepared.X.shape[1]) != (fitted := model.estimator.n_features_in_):
            raise ValueError(
                f"The model takes {fitted} coordinate(s), but {arguments.file} gives {found}. "
                "Name them with --columns."
            )
        labels = model.label(prepared)
    if arguments.output:
        formats.write_labels(arguments.output, table, labels)
    fitting.print_field("model", type(model.estimator).__name__)
    fitting.print_field("rows", len(table))
    fitting.print_columns(prepared)
    fitting.print_sizes(*fitting.count_labels(labels))
    fitting.print_ending(table, truth, labels, arguments.output)


def _load(arguments: argparse.Namespace) -> Any:
    """Return the model with a preparation, which for a bare estimator only picks its columns."""
    from gpuclust.files.formats import names_a_table
    from gpuclust.files.preparation import Preparation
    from gpuclust.models import ModelFileError, PreparedModel, check_predicts, load

    if not arguments.model.is_file():
        raise ValueError(f"There is no file {arguments.model}.")
    local = {"device": arguments.device, "embed": arguments.embed, "cache": not arguments.no_cache}
    try:
        model = load(arguments.model, **local)
    except ModelFileError as error:
        if names_a_table(arguments.model.name):
            raise ValueError(f"{error} The order is: gpuclust predict MODEL FILE.") from error
        raise
    estimator = getattr(model, "estimator", model)
    check_predicts(estimator)
    # The preparation picks the columns by name, and hands on a plain matrix.
    names = vars(estimator).pop("feature_names_in_", None)
    if isinstance(model, PreparedModel):
        return model
    return PreparedModel(model, Preparation(None if names is None else tuple(names)))


def _unnamed_columns(model: Any, table: "Table", reserved: dict[str, str]) -> tuple[str, ...]:
    """Choose the columns for a model that knows only how many it was fitted on.

    If the usual choice gives too few, the model was fitted on the codes and metadata as well.
    """
    from gpuclust.files.columns import BESIDE_LIST, CODE

    X, used, left_out = table.features(None, reserved)
    if X.shape[1] < model.estimator.n_features_in_:
        wanted = {*used, *(name for name, why in left_out if why in (CODE, BESIDE_LIST))}
        return tuple(name for name in table.names if name in wanted)
    return tuple(used)


def _renamed(preparation: "Preparation", arguments: argparse.Namespace) -> "Preparation":
    """Return the preparation with FILE's own names for its columns."""
    for name in ("text", "lat", "lon"):
        if (column := getattr(arguments, name)) is not None:
            if getattr(preparation, name) is None:
                raise ValueError(f"--{name} does not apply: the model was fitted without it.")
            preparation = replace(preparation, n_columns=None, **{name: column})
    if arguments.columns is None:
        return preparation
    if preparation.text or preparation.lat:
        flags = "--text" if preparation.text else "--lat and --lon"
        raise ValueError(f"--columns does not apply to this model. Name its input with {flags}.")
    return replace(preparation, columns=tuple(arguments.columns), n_columns=None)
