"""What every embedder shares: how texts are read, and what becomes of the empty ones."""

import unicodedata
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize

from gpuclust.inputs.list_columns import is_null
from gpuclust.inputs.parameters import InputError


class EmptyTextWarning(UserWarning):
    """Some texts are blank, or hold no word that the embedder knows."""


class Embedder(TransformerMixin, BaseEstimator):
    """Turns texts into float32 rows of length 1, or of length 0 for an empty text.

    Texts are brought to Unicode's normal form NFC first.
    """

    _unicode_rules = True
    """False in a model loaded from format 1, which does not normalise texts and finds their words
    with `_tokens.PLAIN_WORD`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a sequence of texts, unless the model is pretrained."""
        texts = read_texts(X)
        self._unicode_rules = True
        self._learn(self._composed(texts))
        return self

    def transform(self, X: Any) -> Any:
        """Return a row for each text. `EmptyTextWarning` tells of the rows that are zero."""
        vectors = self.embed(read_texts(X))
        if len(empty := np.flatnonzero(~has_direction(vectors))):
            warnings.warn(
                f"{len(empty):,} text(s) are empty or hold no known word, the first at index "
                f"{empty[0]}. Their rows are zero: leave them out, as Representation does.",
                EmptyTextWarning,
                stacklevel=2,
            )
        return vectors

    def embed(self, texts: list[str]) -> Any:
        """Return a row for each text from `read_texts`, without warning of empty ones."""
        return normalize(self._vectors(self._composed(texts)))

    def _composed(self, texts: list[str]) -> list[str]:
        return [unicodedata.normalize("NFC", t) for t in texts] if self._unicode_rules else texts

    def _learn(self, texts: list[str]) -> None:
        """A pretrained model has nothing to learn."""

    def _vectors(self, texts: list[str]) -> Any:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.requires_fit = type(self)._learn is not Embedder._learn
        return tags


def read_texts(values: Any) -> list[str]:
    """Return a sequence or one-column table as stripped strings, with "" for a missing value."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise InputError(f"X must be a list or column of texts, got a {type(values).__name__}.")
    cells = np.asarray(values, dtype=object)
    if cells.shape[1:] not in ((), (1,)) or not cells.ndim:
        raise InputError(f"X must be one column of texts, got the shape {cells.shape}.")
    texts = [_text(cell, row) for row, cell in enumerate(cells.ravel())]
    if not any(texts):
        raise InputError(f"All {len(texts):,} texts are empty. Is this the right column?")
    return texts


def has_direction(vectors: Any) -> np.ndarray:
    """Tell for each row whether it differs from zero."""
    return np.diff(vectors.indptr) > 0 if sparse.issparse(vectors) else vectors.any(axis=1)


def _text(cell: Any, row: int) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if is_null(cell):
        return ""
    raise InputError(f"X must hold texts, but X[{row}] is {cell!r}. Convert it with str.")
