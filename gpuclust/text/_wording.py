"""Texts as sparse rows that are near only where the wording is nearly the same."""

from typing import Any

import numpy as np
import regex
from sklearn.feature_extraction.text import TfidfVectorizer

from gpuclust.text import _tokens
from gpuclust.text._embedder import Embedder

_SYMBOL = regex.compile(r"[\p{Sm}\p{Sc}\p{So}#%]")  # which tell C++ from C#, and $5 from 5%


class WordingEmbedder(Embedder):
    """Logarithmic counts of every word, and of every pair of consecutive words.

    Rare words, symbols and words such as "not" tell nothing of a topic, but they tell two texts
    apart, so all weigh the same. A text without words, such as "???", is one term.
    """

    def _learn(self, texts: list[str]) -> None:
        self.vectorizer_ = TfidfVectorizer(
            preprocessor=_tokens.lower,
            tokenizer=_terms,
            token_pattern=None,
            ngram_range=(1, 2),
            use_idf=False,
            sublinear_tf=True,
            dtype=np.float32,
        ).fit(texts)

    def _vectors(self, texts: list[str]) -> Any:
        return self.vectorizer_.transform(texts)


def _terms(text: str) -> list[str]:
    return _tokens.words(text) + _SYMBOL.findall(text) or [text] * bool(text)
