"""What each cluster is about: its terms or columns, its commonest class, and typical rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.estimators._distances import nearest_neighbors
from gpuclust.files.preparation import in_space
from gpuclust.inputs.parameters import InputError
from gpuclust.study._findings import Findings, Run, View
from gpuclust.text import TfidfEmbedder
from gpuclust.text._tokens import lacks_spaces

MOST_CLUSTERS = 30
_TERMS, _COLUMNS, _EXAMPLES, _LONGEST_EXAMPLE = 8, 4, 3, 200


class Profile(NamedTuple):
    """One cluster, in words."""

    cluster: int
    size: int
    commonest_class: str
    traits: str
    examples: list[str]


class Profiler:
    """Describes the clusters of any run of one study by the same terms or columns."""

    def __init__(self, study: Findings) -> None:
        self._study = study
        self._features, self._names = _features(study)
        self._mean = _mean(self._features)
        self._spread = 1.0 if sparse.issparse(self._features) else self._features.std(axis=0)

    def profiles(self, view: View, run: Run) -> list[Profile]:
        """Describe the largest clusters, the largest first."""
        sizes = np.bincount(run.labels[run.labels >= 0])
        largest = np.argsort(-sizes, kind="stable")[: min(MOST_CLUSTERS, np.count_nonzero(sizes))]
        return [self._profile(view, run.labels == label, int(label)) for label in largest]

    def _profile(self, view: View, inside: np.ndarray, label: int) -> Profile:
        rows, points = np.flatnonzero(inside), view.points.X[inside[view.points.kept]]
        on_earth = view.metric == "haversine"
        typical = rows[_central(in_space(points) if on_earth else points, self._study.device)]
        traits = self._place(typical[0]) if on_earth else self._traits(rows)
        examples = list(dict.fromkeys(map(self._example, typical)))[:_EXAMPLES]
        return Profile(label, len(rows), self._commonest_class(rows), traits, examples)

    def _traits(self, rows: np.ndarray) -> str:
        """Rank by how far the cluster's mean lies from that of all rows."""
        mean = _mean(self._features[rows])
        excess = (mean - self._mean) / np.where(self._spread, self._spread, 1)
        if sparse.issparse(self._features):
            top = np.argsort(-excess, kind="stable")[: 3 * _TERMS]
            terms = [self._names[i] for i in top if excess[i] > 0]
            return ", ".join([term for term in terms if not _is_part(term, terms)][:_TERMS])
        top = np.argsort(-abs(excess), kind="stable")[:_COLUMNS]
        return ", ".join(f"{self._names[i]} ({excess[i]:+z.1f} sd)" for i in top)

    def _place(self, row: int) -> str:
        latitude, longitude = np.degrees(self._features[row])
        return f"around latitude {latitude:.2f}, longitude {longitude:.2f}"

    def _example(self, row: int) -> str:
        if self._study.texts is None:
            return f"row {row + 1}"
        text = self._study.texts[row]
        return text if len(text) <= _LONGEST_EXAMPLE else text[: _LONGEST_EXAMPLE - 1] + "…"

    def _commonest_class(self, rows: np.ndarray) -> str:
        if self._study.truth is None:
            return ""
        classes, counts = np.unique(self._study.truth[rows], return_counts=True)
        return f"{classes[counts.argmax()]} ({counts.max() / len(rows):.0%})"


def _features(study: Findings) -> tuple[Any, list[str]]:
    if study.texts is not None:
        try:
            tfidf = TfidfEmbedder().fit(study.texts)
        except InputError:  # a sentence transformer also takes texts without words
            return sparse.csr_array((len(study.texts), 0)), []
        return tfidf.embed(study.texts), tfidf.terms_
    X = study.views[0].points.X
    if study.columns is not None and len(study.columns) == X.shape[1]:
        return X, study.columns
    return X, [f"column {i}" for i in range(X.shape[1])]


def _is_part(term: str, terms: list[str]) -> bool:
    """Tell whether a term of a script without spaces is part of another of the `terms`."""
    return lacks_spaces(term) and any(term != other and term in other for other in terms)


def _mean(X: Any) -> np.ndarray:
    return np.asarray(X.sum(axis=0, dtype=np.float64)).ravel() / X.shape[0]


def _central(points: Any, device: str) -> np.ndarray:
    """Return the rows nearest to the mean: more than are shown, as some may be the same text."""
    count, center = min(4 * _EXAMPLES, points.shape[0]), _mean(points)[None]
    return nearest_neighbors(points, count, queries=center, device=device)[1][0]
