"""What is stored of a preparation, and of the steps that embed and reduce."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gpuclust import text
from gpuclust.files.encoding import Categories, Numbers
from gpuclust.files.preparation import Preparation
from gpuclust.inputs.parameters import InputError
from gpuclust.models._pretrained import confirm, pin
from gpuclust.models._schema import Field, Schema, check_names, from_record, require, to_record
from gpuclust.reduction import Reduction

_COLUMNS = "columns n_columns scale lat lon cartesian time time_format shift divisor text"
_SINCE_VERSION_2 = "categories exclude log missing kinds units numbers levels"


def _finish_words(embedder: Any) -> None:
    trained = hasattr(embedder, "words_") and hasattr(embedder, "vectors_")
    named = isinstance(embedder.vectors, str)
    require(trained if embedder.vectors is None else named, "the word vectors are missing")


def _finish_named(embedder: Any) -> None:
    require(isinstance(embedder.model, str), "the embedder's model has no name")


def _finish_reduction(reduction: Any) -> None:
    needed = ("components_", "mean_") if reduction.method == "pca" else ("rows_", "embedding_")
    require(all(hasattr(reduction, name) for name in needed), "the reduction is incomplete")


_WIDTH = {"n_features": Field("n_features_in_", int, "d")}
_RULES = {"unicode_rules": Field("_unicode_rules", bool)}
EMBEDDERS = {
    "tfidf": Schema(
        text.TfidfEmbedder,
        _RULES
        | {
            "terms": Field("terms_", list, "t"),
            "idf": Field("idf_", "floats", "t"),
            "stop_words": Field("stop_words_", list),
        },
    ),
    "words": Schema(
        text.WordVectorEmbedder,
        _RULES
        | {
            "words": Field("words_", list, "w", optional=True),
            "vectors": Field("vectors_", "floats", "wd", optional=True),
        },
        finish=_finish_words,
    ),
    "sentence": Schema(text.SentenceEmbedder, _RULES, finish=_finish_named),
    "openai": Schema(text.OpenAIEmbedder, _RULES, finish=_finish_named),
}
REMOVERS = {
    "common-directions": Schema(
        text.CommonDirectionRemover,
        _WIDTH
        | {
            "mean": Field("mean_", "floats", "d"),
            "components": Field("components_", "floats", "cd"),
        },
    )
}
REDUCTIONS = {
    "reduction": Schema(
        Reduction,
        _WIDTH
        | {
            "mean": Field("mean_", "floats", "d", optional=True),
            "components": Field("components_", "floats", "cd", optional=True),
            "variance_shares": Field("explained_variance_ratio_", "floats", "c", optional=True),
            "rows": Field("rows_", "rows", "nd", optional=True),
            "places": Field("embedding_", "floats", "nz", optional=True),
        },
        finish=_finish_reduction,
    )
}
REPRESENTATIONS = {"representation": Schema(text.Representation, {}, unstored="embed")}
_STEPS = {
    "embedder": ("embedder_", EMBEDDERS),
    "remover": ("remover_", REMOVERS),
    "reduction": ("reduction_", REDUCTIONS),
}


def preparation_record(preparation: Preparation) -> dict[str, Any]:
    """Return the record of a fitted preparation."""
    if not preparation.is_fitted:
        raise InputError(
            "preparation has no scales yet. Pass `preparation.fit(table).preparation`."
        )
    names = f"{_COLUMNS} {_SINCE_VERSION_2}".split()
    record = {name: _plain(getattr(preparation, name)) for name in names}
    steps = preparation.representation
    return record | {"representation": None if steps is None else _representation_record(steps)}


def restore_preparation(record: Mapping[str, Any], **local: Any) -> Preparation:
    """Undo `preparation_record`. `local` gives `cache` and `device` to the steps."""
    later = _SINCE_VERSION_2 if "categories" in record else ""
    check_names(record, *_COLUMNS.split(), *later.split(), "representation")
    values = _tuples(record)
    if values.get("numbers") is not None:
        values["numbers"] = numbers = Numbers(**_tuples(values["numbers"]))
        require(len({*map(len, numbers)}) == 1, "the medians and ranges differ in length")
        require(np.isfinite(numbers).all(), "a median or range is not finite")
    values["levels"] = tuple(Categories(**_tuples(each)) for each in values.get("levels", ()))
    for levels, shares, weight in values["levels"]:
        named = levels and all(isinstance(level, str) for level in levels)
        require(named and len(shares) - len(levels) in (0, 1), "categories and shares disagree")
        require(np.isfinite([*shares, weight]).all(), "a category's share is not finite")
    if record["representation"] is not None:
        values["representation"] = _restore_representation(record["representation"], local)
    preparation = Preparation(**values)
    require(
        len(preparation.kinds) in (0, len(preparation.columns or ())), "kinds has a wrong length"
    )
    return preparation


def confirm_embedder(preparation: Preparation | None, record: Any, embed: str | None) -> None:
    """Check the embedder of a loaded preparation against `embed`, the one that the user names."""
    steps = None if preparation is None else preparation.representation
    if steps is None or steps.embedder_ is None:
        return confirm(None, None, embed)
    confirm(steps.embedder_, record["representation"]["embedder"].get("sha256"), embed)
    # Not stored apart, so that a refit cannot use another embedder than the one that was confirmed.
    steps.embed = clone(steps.embedder_)


def _plain(value: Any) -> Any:
    """Return named tuples as dictionaries and other tuples as lists, nested ones too."""
    if hasattr(value, "_asdict"):
        return {name: _plain(part) for name, part in value._asdict().items()}
    return [*map(_plain, value)] if isinstance(value, tuple) else value


def _tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in record.items()}


def _representation_record(representation: Any) -> dict[str, Any]:
    record = to_record(REPRESENTATIONS, representation)
    check_is_fitted(representation)
    for name, (attribute, schemas) in _STEPS.items():
        step = getattr(representation, attribute)
        record[name] = None if step is None else to_record(schemas, step)
    if record["embedder"] is not None:
        pin(representation.embedder_, record["embedder"])
    return record


def _restore_representation(record: Mapping[str, Any], local: Mapping[str, Any]) -> Any:
    representation = from_record(REPRESENTATIONS, record, **local)
    for name, (attribute, schemas) in _STEPS.items():
        step = None if record[name] is None else from_record(schemas, record[name], **local)
        setattr(representation, attribute, step)
    representation.embed = representation.embedder_  # until `confirm_embedder` makes it a copy
    return representation
