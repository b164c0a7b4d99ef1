"""The terms that set each cluster of texts, or of sparse rows, apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.inputs.parameters import InputError
from gpuclust.profiles._groups import Groups

_TERMS = 8
# What is left of contractions such as "don't", and verbs that scikit-learn's list lacks.
_ALSO_EMPTY = (
    "don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn ve ll does did just"
)


def term_weights(texts: list[str]) -> tuple[Any, Sequence[str]]:
    """Return the TF-IDF rows of the texts, and the term of each column."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    from gpuclust.text import TfidfEmbedder

    stop_words = [*ENGLISH_STOP_WORDS, *_ALSO_EMPTY.split()]
    # Rare words stay, or a text of them and one common word would seem the most typical.
    try:
        tfidf = TfidfEmbedder(stop_words=stop_words, min_df=1).fit(texts)
    except InputError:  # a sentence transformer also takes texts without words
        return sparse.csr_array((len(texts), 0)), []
    return tfidf.embed(texts), tfidf.terms_


class Terms:
    """Ranks terms by how far their mean weight in a group exceeds that in all rows.

    `weights` are those of the sampled `rows`.
    """

    def __init__(
        self, groups: Groups, rows: np.ndarray, weights: Any, terms: Sequence[str]
    ) -> None:
        self._terms = terms
        weights = sparse.csr_array(weights)
        # Only the columns in use, as a hashed matrix may have 1e8.
        self._columns, used = np.unique(weights.indices, return_inverse=True)
        shape = len(rows), len(self._columns)
        self.weights = sparse.csr_array((weights.data, used, weights.indptr), shape)
        counts = np.bincount(groups.codes[rows], minlength=len(groups)).clip(1)
        self._means = sparse.csr_array(groups.sums(self.weights, rows) / counts[:, None])
        shares = groups.sizes / groups.sizes.sum()
        self._overall = shares @ self._means * (len(groups) > 1)

    def top(self, group: int) -> tuple[str, ...]:
        """Return the group's terms, the most telling first."""
        own = slice(*self._means.indptr[group : group + 2])
        columns = self._means.indices[own]
        excess = self._means.data[own] - self._overall[columns]
        best = np.lexsort((columns, -excess))[: 3 * _TERMS]
        terms = [self._terms[self._columns[columns[i]]] for i in best if excess[i] > 1e-9]
        return tuple(term for i, term in enumerate(terms) if not _repeats(terms, i))[:_TERMS]


def _repeats(terms: list[str], i: int) -> bool:
    """Tell whether a term only adds or drops an s, or in a script without spaces is part of one."""
    from gpuclust.text._tokens import lacks_spaces

    term = terms[i]
    if lacks_spaces(term):
        return any(term != other and term in other for other in terms)
    return len(term) > 2 and (f"{term}s" in terms[:i] or term.removesuffix("s") in terms[:i])
