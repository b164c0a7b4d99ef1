"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from gpuclust.files.preparation import Preparation
from gpuclust.inputs.parameters import InputError, check_integer
from gpuclust.models import _archive
from gpuclust.models._estimators import estimator_record, restore_estimator
from gpuclust.models._preparation import confirm_embedder, preparation_record, restore_preparation
from gpuclust.models._prepared import Anchors, PreparedModel
from gpuclust.models._schema import Field, check_field, check_names, require
from gpuclust.models._values import Encoder, decode
from gpuclust.text import Representation
from gpuclust.text._cache import Cache

_ANCHORS = {"rows": Field("rows", "rows", "nd"), "labels": Field("labels", "integers", "n")}


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    preparation: Preparation | Representation | None = None,
    mode: int | None = None,
) -> None:
    """Write a fitted model to one file that every later gpuclust opens, on any device.

    The file holds JSON and numeric arrays, and no pickle. It replaces `path` whole or not at all.

    Parameters
    ----------
    model : a fitted estimator of gpuclust, or a `gpuclust.models.PreparedModel`
        A parameter that is a function cannot be saved.
    path : str or path
        Any name; ".gpuclust" is the usual ending.
    preparation : Preparation or gpuclust.text.Representation, default=None
        The fitted steps that made the estimator's input. `load` then returns a `PreparedModel`.
    mode : int, default=None
        The most permissions that the file gets, such as 0o644. The umask applies too, or the
        permissions of a file that is replaced. None means 0o600 if the model holds fitted rows.

    Notes
    -----
    DBSCAN, HDBSCAN, UMAP and t-SNE need fitted rows to place new ones, so their files contain
    those rows. Pretrained embedders are named, not included. No key or device setting is stored.
    """
    if isinstance(model, str | os.PathLike):
        raise InputError(f"The model comes first, as in save(model, {os.fspath(model)!r}).")
    path, encoder = Path(path), Encoder()
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder is missing.")
    records = _records(_with_preparation(model, preparation))
    if mode is None:
        mode = 0o600 if _holds_rows(records) else 0o666
    elif check_integer("mode", mode, 0) > 0o777 or not mode & 0o400:
        raise InputError(
            f"mode must be octal and let its owner read, such as 0o644, got {mode:#o}."
        )
    content = encoder.encode(records, "model")
    try:  # now, rather than when the model is needed and its fit is gone
        _restore(decode(content, encoder.arrays.__getitem__), "auto", True)
    except _archive.MALFORMED as error:
        raise InputError(
            f"The model cannot be saved, because {_archive.reason(error)}. Were its attributes "
            "changed after the fit? Fit it again."
        ) from error
    _archive.write(path, content, encoder.arrays, mode)


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    embed: str | None = None,
    cache: Cache = True,
) -> Any:
    """Return the fitted estimator in a file, or a `PreparedModel` if it has a preparation.

    Nothing that the file names is imported or run. Arrays come back as NumPy's, or SciPy's CSR.

    Parameters
    ----------
    path : str or path
    device : str, default="auto"
        Where the model is to run from now on. `device_` still tells where it was fitted.
    embed : str, default=None
        The model's embedder, as in `gpuclust.text.embedder`. It must be named if it is OpenAI's,
        or a sentence transformer other than the default. It may name a local copy.
    cache : bool or path, default=True
        Where embeddings are cached, as in `gpuclust.text.Representation`.

    Raises
    ------
    gpuclust.models.ModelFileError
        If the file is no model, is damaged, or has a newer version of the format. Also if it
        would unpack to more than 64 MiB and more than 32 times its size.
    """
    with _archive.reading(Path(path)) as (version, content, array):
        records = decode(content, array)
        _migrate(records, version)
        model = _restore(records, device, cache)
    confirm_embedder(getattr(model, "preparation", None), records["preparation"], embed)
    return model


def _migrate(records: dict[str, Any], version: int) -> None:
    """Bring the records of an earlier version up to date in place, so they predict as they did."""
    representation = records["preparation"] and records["preparation"]["representation"]
    if version < 2 and (embedder := representation and representation["embedder"]):
        embedder["results"]["unicode_rules"] = False
        if embedder["kind"] == "tfidf":
            given = embedder["parameters"]["stop_words"]
            stop_words = ENGLISH_STOP_WORDS if given == "english" else given or ()
            embedder["results"]["stop_words"] = sorted(stop_words)


def _with_preparation(model: Any, preparation: Any) -> Any:
    if preparation is None:
        return model
    if isinstance(model, PreparedModel):
        raise InputError("A PreparedModel has its preparation. Leave out the argument preparation.")
    if isinstance(preparation, Representation):
        column = None if preparation.embed is None else "text"
        preparation = Preparation(text=column, representation=preparation)
    if not isinstance(preparation, Preparation):
        raise InputError(
            "preparation must be a gpuclust.files.preparation.Preparation or a "
            f"gpuclust.text.Representation, got a {type(preparation).__name__}."
        )
    return PreparedModel(model, preparation)


def _records(model: Any) -> dict[str, Any]:
    if not isinstance(model, PreparedModel):
        return {"estimator": estimator_record(model), "preparation": None, "anchors": None}
    return {
        "estimator": estimator_record(model.estimator),
        "preparation": preparation_record(model.preparation),
        "anchors": model.anchors and dict(zip(_ANCHORS, model.anchors, strict=True)),
    }


def _holds_rows(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    return "rows" in record or "core_rows" in record or any(map(_holds_rows, record.values()))


def _restore(records: dict[str, Any], device: str, cache: Cache) -> Any:
    check_names(records, "estimator", "preparation", "anchors")
    estimator, anchors = restore_estimator(records["estimator"], device), records["anchors"]
    if records["preparation"] is None:
        require(anchors is None, "the preparation is missing")
        return estimator
    if anchors is not None:
        sizes = {"d": estimator.n_features_in_}
        for name, field in _ANCHORS.items():
            check_field(name, anchors[name], field, sizes)
        anchors = Anchors(**anchors)
    preparation = restore_preparation(records["preparation"], device=device, cache=cache)
    return PreparedModel(estimator, preparation, anchors)
