"""From texts or numbers to the points that are clustered, and from their labels back to rows."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from gpuclust.inputs.arrays import to_host, unlisted
from gpuclust.inputs.incomplete import NOISE
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    stores_parameters,
)
from gpuclust.metrics._labels import read_labels
from gpuclust.reduction import METHODS, Reduction
from gpuclust.text._anisotropy import CommonDirectionRemover
from gpuclust.text._cache import Cache
from gpuclust.text._embedder import Embedder, has_direction, read_texts
from gpuclust.text._names import embedder

_COLUMNS = {"pca": 10, "umap": 5, "tsne": 2}
_MOST_LAID_OUT = 100_000


class Points(NamedTuple):
    """The rows to cluster, and for each row of the input whether it is among them."""

    X: Any
    kept: np.ndarray

    def spread(self, labels: Any) -> np.ndarray:
        """Return a label for each row of the input, given those of `X`: -1 for an empty text."""
        spread = np.full(len(self.kept), NOISE, np.int64)
        spread[self.kept] = to_host(read_labels(labels, "labels", int(self.kept.sum())))
        return spread


@stores_parameters
class Representation(BaseEstimator):
    """Embed texts, leave out the empty ones, remove common directions, and reduce. All optional.

    Parameters
    ----------
    embed : str or Embedder, default=None
        A name for `embedder`. None means that the input is numbers already.
    center : bool, default=False
    remove_components : int, default=0
        The top principal components to remove, after centring. See `CommonDirectionRemover`.
    reduce : {"pca", "umap", "tsne"}, default=None
        See `gpuclust.reduction.Reduction`. Under cosine, PCA restores length 1. t-SNE lays out at
        most 100,000 rows, and places the others by their neighbours.
    n_components : int, default=None
        The columns after `reduce`. None means 10, 5 and 2, or as many as the input allows.
    metric : str, default=None
        Between the rows that are reduced. None means cosine for texts, else Euclidean.
    cache, random_state, device
        For the steps that take them.

    Attributes
    ----------
    embedder_, remover_, reduction_ : the fitted steps, or None

    Examples
    --------
    >>> points = Representation("tfidf").fit_points(["red apple", "", "green apple"])
    >>> points.X.shape, points.spread([0, 0])
    ((2, 3), array([ 0, -1,  0]))
    """

    embed: str | Embedder | None = None
    _: KW_ONLY
    center: bool = False
    remove_components: int = 0
    reduce: str | None = None
    n_components: int | None = None
    metric: str | None = None
    cache: Cache = True
    random_state: int = 0
    device: str = "auto"

    @property
    def suited_metric(self) -> str | None:
        """The metric for the points, or None if that is the caller's to choose."""
        if self.reduce in ("umap", "tsne"):
            return "euclidean"
        return self.metric or (None if self.embed is None else "cosine")

    def fit(self, X: Any, y: Any = None) -> "Representation":
        """Fit every step."""
        self.fit_points(X)
        return self

    def fit_points(self, X: Any) -> Points:
        """Fit every step to texts, or to a matrix, and return the points."""
        self._make_steps()
        if self.embedder_ is not None:
            self.embedder_.fit(X)
        X, kept = self._embedded(X)
        if self.remover_ is not None:
            X = self.remover_.fit_transform(X)
        if self.reduction_ is not None:
            if self.n_components is None:
                most = min(np.shape(X)[0] - 2, np.shape(X)[1], self.reduction_.n_components)
                self.reduction_.set_params(n_components=max(most, 1))
            X = self._rescaled(self.reduction_.fit_transform(X))
        return Points(X, kept)

    def points(self, X: Any) -> Points:
        """Return the points of new rows."""
        check_is_fitted(self)
        X, kept = self._embedded(X)
        if self.remover_ is not None:
            X = self.remover_.transform(X)
        if self.reduction_ is not None:
            X = self._rescaled(self.reduction_.transform(X))
        return Points(X, kept)

    def _make_steps(self) -> None:
        """Refuse bad parameters before anything is embedded."""
        shared: dict[str, Any] = {"random_state": self.random_state, "device": self.device}
        self.embedder_: Embedder | None = None
        self.remover_: CommonDirectionRemover | None = None
        self.reduction_: Reduction | None = None
        if isinstance(self.embed, Embedder):
            self.embedder_ = clone(self.embed)
        elif self.embed is not None:
            self.embedder_ = embedder(self.embed, cache=self.cache, **shared)
        removed = check_integer("remove_components", self.remove_components, 0)
        if check_flag("center", self.center) or removed:
            self.remover_ = CommonDirectionRemover(removed)
        if self.reduce is not None:
            usual = _COLUMNS[check_choice("reduce", self.reduce, METHODS)]
            width = usual if self.n_components is None else self.n_components
            self.reduction_ = Reduction(
                self.reduce,
                check_integer("n_components", width, 1),
                metric=self.metric or ("euclidean" if self.embed is None else "cosine"),
                min_dist=0.0,
                max_rows=_MOST_LAID_OUT if self.reduce == "tsne" else None,
                **shared,
            )
        elif self.n_components is not None:
            raise InputError("n_components (--components) needs reduce (--reduce), such as umap.")

    def _embedded(self, X: Any) -> Points:
        if self.embedder_ is None:
            X = unlisted(X)
            return Points(X, np.ones(np.shape(X)[0], bool))
        vectors = self.embedder_.embed(read_texts(X))
        if not (kept := has_direction(vectors)).any():
            raise InputError(f"None of the {len(kept):,} texts holds a word that is known.")
        return Points(vectors if kept.all() else vectors[kept], kept)

    def _rescaled(self, X: np.ndarray) -> np.ndarray:
        return normalize(X) if self.suited_metric == "cosine" else X
