"""Saved models, as the commands write, read and apply them."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import gpuclust
from gpuclust.cli import lib
from gpuclust.cli.summary import print_field


def check_save(path: Path, estimator_class: type | None = None) -> None:
    """Refuse, before any work is done, a model that would be of no use."""
    if lib.formats.names_a_table(path.name):
        raise ValueError(
            f"--save {path} is named like a table. -o writes the labels; for the model, choose a "
            f"name such as {path.with_suffix('.gpuclust')}."
        )
    if estimator_class is None:
        return
    try:
        lib.models.check_predicts(estimator_class)
    except ValueError as error:
        raise ValueError(f"--save is for gpuclust predict, but {error}") from error


def save(
    path: Path, estimator: Any, prepared: "lib.Prepared", labels: "lib.ndarray | None"
) -> None:
    """Save the model. With the estimator's `labels`, it gives new noise to the nearest cluster."""
    anchors = None if labels is None else lib.models.Anchors(prepared.X, labels)
    model = lib.models.PreparedModel(estimator, prepared.preparation, anchors)
    lib.models.save(model, path, mode=0o666)  # the input's permissions limit it already
    print_field("model", path)


def load(path: Path, device: str, embed: str | None, cache: bool) -> Any:
    """Return the model with a preparation, which for a bare estimator only picks its columns."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    try:
        model = gpuclust.load(path, device=device, embed=embed, cache=cache)
    except lib.models.ModelFileError as error:
        if lib.formats.names_a_table(path.name):
            raise ValueError(f"{error} The order is: gpuclust predict MODEL FILE.") from error
        raise
    estimator = getattr(model, "estimator", model)
    # The preparation picks the columns by name, and hands on a plain matrix.
    columns = vars(estimator).pop("feature_names_in_", None)
    if isinstance(model, lib.models.PreparedModel):
        return model
    return lib.models.PreparedModel(
        model, lib.Preparation(None if columns is None else tuple(columns))
    )


def adapted(preparation: "lib.Preparation", rows: Any) -> "lib.Preparation":
    """Return a model's preparation under the --columns, --missing and --time-format of `rows`."""
    missing = rows.missing or preparation.missing
    spelling = rows.time_format or preparation.time_format
    preparation = replace(preparation, missing=missing, time_format=spelling)
    if rows.columns is None:
        return preparation
    if preparation.text or preparation.lat:
        flags = "--text" if preparation.text else "--lat and --lon"
        raise ValueError(f"--columns does not apply to this model. Name its input with {flags}.")
    return preparation.renamed(rows.columns)


def prepare(
    model: Any,
    preparation: "lib.Preparation",
    table: "lib.Table",
    reserved: dict[str, str],
    problems: "lib.Problems | None" = None,
) -> "lib.Prepared":
    """Return the points of a table for `model`, whose `preparation` may have been renamed."""
    if preparation.sources is None:  # a model from Python that knows no names
        preparation = replace(preparation, columns=_unnamed_columns(model, table, reserved))
    prepared = preparation.apply(table, problems)
    if (found := prepared.X.shape[1]) != (fitted := model.estimator.n_features_in_):
        raise ValueError(
            f"The model takes {fitted} coordinate(s), but {next(iter(table.sources))} gives "
            f"{found}. Name them with --columns."
        )
    return prepared


def _unnamed_columns(model: Any, table: "lib.Table", reserved: dict[str, str]) -> tuple[str, ...]:
    """Choose the columns for a model that knows only how many it was fitted on.

    If the usual choice gives too few, the model was fitted on the codes and metadata as well. If it
    gives too many, the model was fitted without the flags.
    """
    used, left_out = table.choose({name: why for name, why in reserved.items() if table.has(name)})
    if not used:
        table.refuse_without_coordinates(left_out)
    width = sum(math.prod(each.values.shape[1:]) for each in table.numbers(used, gaps=True))
    if width < model.estimator.n_features_in_:
        wanted = {*used, *(name for name, why in left_out if why in (lib.CODE, lib.BESIDE_LIST))}
        used = [name for name in table.names if name in wanted]
    if max(width, len(used)) > model.estimator.n_features_in_:
        used = [name for name in used if table.kind(name) != "flag"]
    return tuple(used)
