"""Texts as sparse rows of weighted word counts."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.utils.validation import check_is_fitted

from gpuclust.inputs.parameters import InputError, stores_parameters
from gpuclust.text import _tokens
from gpuclust.text._embedder import Embedder

_MANY_TEXTS = 1000


@stores_parameters
class TfidfEmbedder(Embedder):
    """TF-IDF of lower-case words with logarithmic counts, as a CSR matrix.

    Scripts without spaces, such as Chinese and Thai, give character n-grams in place of words.

    Parameters
    ----------
    stop_words : "english", list of str or None, default="english"
        A word in a script without spaces stands for its n-grams.
    min_df : int or float, default=None
        Words in fewer texts, or a smaller share, are dropped. None means 2 from 1,000 texts on,
        and 1 below: a word that occurs once makes no two texts alike.
    max_df : int or float, default=1.0
        Words in more texts, or a greater share, are dropped.
    max_features : int, default=None
        Keeps only so many of the commonest terms.
    ngrams : int, default=1
        The most consecutive words in a term.

    Attributes
    ----------
    terms_ : list of str
    idf_ : ndarray of shape (n_terms,)
    stop_words_ : list of str
    """

    _: KW_ONLY
    stop_words: str | list[str] | None = "english"
    min_df: float | None = None
    max_df: float = 1.0
    max_features: int | None = None
    ngrams: int = 1

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the term of each column."""
        check_is_fitted(self)
        return np.array(self.terms_, dtype=object)

    def _learn(self, texts: list[str]) -> None:
        self.stop_words_ = _stop_terms(self.stop_words)
        usual = 2 if len(texts) >= _MANY_TEXTS else 1
        vectorizer = self._vectorizer(
            min_df=usual if self.min_df is None else self.min_df,
            max_df=self.max_df,
            max_features=self.max_features,
        )
        try:
            vectorizer.fit(texts)
        except ValueError as error:
            raise InputError(f"TF-IDF cannot be fitted to these texts: {error}") from error
        self.terms_: list[str] = vectorizer.get_feature_names_out().tolist()
        self.idf_ = vectorizer.idf_

    def _vectors(self, texts: list[str]) -> Any:
        check_is_fitted(self)
        vectorizer = self._vectorizer(vocabulary=self.terms_)
        vectorizer.idf_ = self.idf_
        return vectorizer.transform(texts)

    def _vectorizer(self, **options: Any) -> TfidfVectorizer:
        if self._unicode_rules:
            options |= {"preprocessor": _tokens.lower, "tokenizer": _tokens.terms}
            options["token_pattern"] = None
        return TfidfVectorizer(
            stop_words=self.stop_words_,
            ngram_range=(1, self.ngrams),
            sublinear_tf=True,
            dtype=np.float32,
            **options,
        )


def _stop_terms(stop_words: Any) -> list[str]:
    if isinstance(stop_words, str) and stop_words == "english":
        return sorted(ENGLISH_STOP_WORDS)
    if stop_words is None:
        return []
    if not isinstance(stop_words, list) or not all(isinstance(word, str) for word in stop_words):
        raise InputError(
            f"stop_words must be 'english', a list of strings or None, got {stop_words!r}."
        )
    found = {_tokens.fold(word) for word in stop_words}
    ngrams = (_tokens.terms(word) for word in found if _tokens.lacks_spaces(word))
    return sorted(found.union(*ngrams))
