"""Texts as the mean of their words' vectors."""

import os
import re
from dataclasses import KW_ONLY
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from gpuclust import progress
from gpuclust.inputs.extras import import_extra
from gpuclust.inputs.parameters import InputError, check_integer, stores_parameters
from gpuclust.text import _tokens
from gpuclust.text._embedder import Embedder

GOOGLE_NEWS, GLOVE = "word2vec-google-news-300", "glove-wiki-gigaword-100"
NAMED_SETS = (
    GOOGLE_NEWS,
    *(f"glove-wiki-gigaword-{width}" for width in (50, 100, 200, 300)),
    *(f"glove-twitter-{width}" for width in (25, 50, 100, 200)),
)
# A small corpus is read again until training has seen this many words.
_TRAINING_WORDS, _FEWEST_EPOCHS, _MOST_EPOCHS = 2_000_000, 5, 30


@stores_parameters
class WordVectorEmbedder(Embedder):
    """The mean of word2vec or GloVe vectors, through gensim. Unknown words are passed over.

    In scripts without spaces, such as Chinese and Thai, vectors are trained for character n-grams.
    With pretrained vectors such a text is cut into the longest words that they know.

    Parameters
    ----------
    vectors : str or path, default=None
        None trains skip-gram vectors on the texts given to `fit`. A name such as
        "word2vec-google-news-300" or "glove-wiki-gigaword-100" is downloaded once by gensim.
        Anything else is a file in word2vec's or GloVe's text format or, with ".bin" among its
        endings, word2vec's binary one; it may be compressed.
    n_components, min_count, epochs, random_state : int
        For training: the vectors' length, the fewest occurrences of a word, the passes (None for
        5 to 30, the more the smaller the corpus) and the seed. One thread trains, so the seed
        reproduces the vectors.

    Attributes
    ----------
    words_ : list of str
    vectors_ : ndarray of shape (n_words, n_components)
        Both only if trained here.
    """

    vectors: str | os.PathLike[str] | None = None
    _: KW_ONLY
    n_components: int = 100
    min_count: int = 2
    epochs: int | None = None
    random_state: int = 0

    def __sklearn_is_fitted__(self) -> bool:
        return self.vectors is not None or hasattr(self, "vectors_")

    def _learn(self, texts: list[str]) -> None:
        if self.vectors is not None:
            return
        sentences = [_tokens.words(_tokens.lower(text)) for text in texts]
        wanted = _TRAINING_WORDS // max(sum(map(len, sentences)), 1)
        usual = min(max(wanted, _FEWEST_EPOCHS), _MOST_EPOCHS)
        epochs = check_integer("epochs", usual if self.epochs is None else self.epochs, 1)
        model = import_extra("gensim.models", "words", "WordVectorEmbedder").Word2Vec(
            vector_size=check_integer("n_components", self.n_components, 1),
            min_count=check_integer("min_count", self.min_count, 1),
            seed=check_integer("random_state", self.random_state, 0),
            sg=1,
            workers=1,
        )
        model.build_vocab(sentences)
        if not len(model.wv):
            raise InputError(
                f"No word occurs min_count={self.min_count} times, so there is nothing to train "
                f"on. Use pretrained vectors, such as {GLOVE}."
            )
        rates = np.linspace(model.alpha, model.min_alpha, epochs + 1)
        for done, next_done in progress.slices("training word vectors", epochs, 1):
            falling = {"start_alpha": rates[done], "end_alpha": rates[next_done]}
            model.train(sentences, total_examples=len(sentences), epochs=1, **falling)
        self.words_: list[str] = list(model.wv.index_to_key)
        self.vectors_ = model.wv.vectors

    def _vectors(self, texts: list[str]) -> np.ndarray:
        check_is_fitted(self)
        row_of: dict[str, int]
        split: _tokens.Split = _tokens.character_ngrams
        if self.vectors is None:
            row_of, vectors = {word: row for row, word in enumerate(self.words_)}, self.vectors_
        else:
            loaded, folded = _pretrained(os.fspath(self.vectors))
            row_of, vectors = folded if self._unicode_rules else loaded.key_to_index, loaded.vectors
            split = partial(_tokens.longest_matches, row_of)
        lower = _tokens.lower if self._unicode_rules else str.lower
        rows, starts = [], [0]
        for text in texts:
            if self._unicode_rules:
                words = _tokens.words(_tokens.fold(text), split)
            else:
                words = _tokens.PLAIN_WORD.findall(text)
            # Google's vectors tell Apple from apple; the others know only lower case.
            found = (row_of.get(word, row_of.get(lower(word))) for word in words)
            rows += [row for row in found if row is not None]
            starts.append(len(rows))
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_array((ones, rows, starts), shape=(len(texts), len(vectors))) @ vectors


def _pretrained(source: str) -> tuple[Any, dict[str, int]]:
    """Return gensim's vectors, and the row of each word as `_tokens.fold` spells it."""
    if source in NAMED_SETS:
        downloader = import_extra("gensim.downloader", "words", "WordVectorEmbedder")
        try:
            path = Path(downloader.load(source, return_path=True))
        except (OSError, ValueError) as error:
            raise OSError(
                f"Cannot download {source}: {error}. Name a local copy, as in vectors:FILE."
            ) from error
    elif not (path := Path(source).expanduser()).is_file():
        raise InputError(
            f"vectors must be a file or one of {', '.join(NAMED_SETS)}, got {source!r}."
        )
    is_binary = source == GOOGLE_NEWS or ".bin" in path.suffixes
    return _read(path.resolve(), is_binary, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)  # reading takes up to a minute, and a set up to gigabytes
def _read(path: Path, is_binary: bool, changed: int) -> tuple[Any, dict[str, int]]:
    gensim = import_extra("gensim", "words", "WordVectorEmbedder")
    try:
        with gensim.utils.open(str(path), "rb") as file:
            has_header = re.fullmatch(rb"\d+ \d+\s*", file.readline(100))
        loaded = gensim.models.KeyedVectors.load_word2vec_format(
            str(path), binary=is_binary, no_header=not has_header
        )
    except (ValueError, EOFError, NotImplementedError, TypeError) as error:
        raise InputError(
            f"{path} holds no word vectors in word2vec's or GloVe's format ({error}). A binary "
            "file needs .bin in its name."
        ) from error
    row_of = loaded.key_to_index
    respelled: dict[str, int] = {}
    for word, row in row_of.items():
        if (folded := _tokens.fold(word)) not in row_of:
            respelled.setdefault(folded, row)
    return loaded, row_of | respelled if respelled else row_of
