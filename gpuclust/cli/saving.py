"""`gpuclust cluster --save`: keeps the fitted model for `gpuclust predict`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from gpuclust.files.preparation import Prepared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add --save."""
    parser.add_argument(
        "--save",
        type=Path,
        metavar="MODEL",
        help="keep the model in this file, such as model.gpuclust, for gpuclust predict",
    )


def check(arguments: argparse.Namespace, estimator: Any) -> None:
    """Refuse, before any work is done, a model that would be of no use or could not be written."""
    if (path := arguments.save) is None:
        return
    from gpuclust.files import formats
    from gpuclust.models import check_predicts

    formats.check_writable(path, arguments.file)
    if formats.names_a_table(path.name):
        raise ValueError(
            f"--save {path} is named like a table. -o writes the labels; for the model, choose a "
            f"name such as {path.with_suffix('.gpuclust')}."
        )
    try:
        check_predicts(estimator)
    except ValueError as error:
        raise ValueError(f"--save is for gpuclust predict, but {error}") from error


def save(
    arguments: argparse.Namespace, estimator: Any, prepared: "Prepared", labels: "np.ndarray"
) -> None:
    """Save the model, if that was asked for. `labels` are the estimator's own."""
    if arguments.save is None:
        return
    from gpuclust import models
    from gpuclust.cli.fitting import print_field

    has_noise = arguments.algorithm in ("dbscan", "hdbscan")
    anchors = models.Anchors(prepared.X, labels) if arguments.assign_noise and has_noise else None
    model = models.PreparedModel(estimator, prepared.preparation, anchors)
    models.save(model, arguments.save, mode=0o666)  # the input's permissions limit it already
    print_field("model", arguments.save)
