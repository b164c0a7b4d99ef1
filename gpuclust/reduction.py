"""Fewer columns, for a picture or before clustering: PCA, UMAP or t-SNE.

PCA and t-SNE come from scikit-learn and openTSNE, and run on the host. UMAP, and the search for
t-SNE's neighbours, run on any device.
"""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust import progress
from gpuclust.estimators._distances import nearest_neighbors
from gpuclust.estimators._umap import UMAP
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import read_matrix, to_host
from gpuclust.inputs.extras import import_extra
from gpuclust.inputs.parameters import InputError, check_choice, check_integer, stores_parameters
from gpuclust.inputs.points import checked_points
from gpuclust.inputs.sparse import is_sparse

METHODS = ("pca", "umap", "tsne")
_ANCHORS = 5
_THREADED_ROWS = 20_000
"""With fewer, the threads of t-SNE mostly wait for each other on a busy machine."""
_PLACED_AT_ONCE = 1 << 18


@stores_parameters
class Reduction(TransformerMixin, BaseEstimator):
    """Reduce dense or sparse rows to `n_components` columns. Results are NumPy arrays.

    Parameters
    ----------
    method : {"pca", "umap", "tsne"}, default="pca"
        "umap" is `gpuclust.UMAP`, and "tsne" needs the extra of that name. Neither keeps densities
        or the distances between clusters.
    n_components : int, default=2
        At most 3 for "tsne".
    metric : str, default="euclidean"
        As in `DBSCAN`, but not "precomputed". "pca" takes only "euclidean", or "cosine", for which
        rows are brought to length 1 first.
    n_neighbors : int, default=None
        None means 15 for "umap" and 90 for "tsne", whose perplexity is a third of it.
    min_dist : float, default=0.1
        How tightly UMAP may pack rows. 0 suits clustering.
    max_rows : int, default=None
        Lay out only so many random rows, and place the others as `transform` does.
    random_state : int, RandomState or None, default=0
    device : str, default="auto"
        Where UMAP runs, and neighbours are searched.

    Attributes
    ----------
    components_, mean_, explained_variance_ratio_ : arrays
        Set by "pca".
    rows_, embedding_ : arrays
        Set by "umap" and "tsne": the rows that were laid out, and their places.
    n_features_in_ : int
    """

    method: str = "pca"
    n_components: int = 2
    _: KW_ONLY
    metric: str = "euclidean"
    n_neighbors: int | None = None
    min_dist: float = 0.1
    max_rows: int | None = None
    random_state: Any = 0
    device: str = "auto"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reduction."""
        self._fit(host_rows(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Learn the reduction, and return the place of each row."""
        X = host_rows(X)
        chosen = self._fit(X)
        if self.method != "pca" and len(chosen) == X.shape[0]:
            return self.embedding_.copy()
        places = self.transform(X)
        if self.method != "pca":
            places[chosen] = self.embedding_
        return places

    def transform(self, X: Any) -> np.ndarray:
        """Project rows, or put each amid its five nearest fitted rows, by a trimmed mean.

        A plain mean would let one neighbour in another island pull a row out to sea.
        """
        check_is_fitted(self)
        X = host_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if self.method == "pca":
            X = self._euclidean(X)
            if isinstance(X, np.ndarray):
                return (X - self.mean_) @ self.components_.T
            return X @ self.components_.T - self.mean_ @ self.components_.T
        places = np.empty((X.shape[0], self.embedding_.shape[1]), self.embedding_.dtype)
        k = min(_ANCHORS, len(self.embedding_))
        for start, stop in progress.slices("placing rows", len(places), _PLACED_AT_ONCE):
            distances, rows = self._nearest(self.rows_, k, X[start:stop])
            anchors = self.embedding_[np.where(distances[:, :1] == 0, rows[:, :1], rows)]
            middle = np.sort(anchors, axis=1)[:, (rows.shape[1] - 1) // 4 :][:, :3]
            places[start:stop] = middle.mean(axis=1, dtype=np.float64)
        return places

    def _fit(self, X: Any) -> np.ndarray:
        """Return the rows that were used."""
        method = check_choice("method", self.method, METHODS)
        width = check_integer("n_components", self.n_components, 1)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        chosen = np.arange(X.shape[0])
        if self.max_rows is not None and check_integer("max_rows", self.max_rows, 1) < len(chosen):
            chosen = np.sort(rng.choice(len(chosen), self.max_rows, replace=False))
            X = X[chosen]
        most = {"pca": min(X.shape), "umap": width, "tsne": min(len(chosen) - 2, 3)}[method]
        if width > most:
            raise InputError(
                f"n_components must be at most {max(most, 0)} for {method} of {X.shape[0]} rows "
                f"and {X.shape[1]} columns, got {width}."
            )
        if self.metric == "precomputed":
            raise InputError("metric='precomputed' cannot be reduced. Pass the rows themselves.")
        seed = int(rng.integers(2**31))
        if method == "pca":
            self._pca(X, seed)
        else:
            layout = self._umap if method == "umap" else self._tsne
            self.embedding_ = np.array(layout(X, seed), np.float32)
            self.rows_ = X.copy()  # `transform` searches them, whatever the caller does with X
        self.n_features_in_ = X.shape[1]
        return chosen

    def _euclidean(self, X: Any) -> Any:
        return normalize(X) if self.metric == "cosine" else X

    def _pca(self, X: Any, seed: int) -> None:
        check_choice("For pca, metric", self.metric, ("euclidean", "cosine"))
        X = self._euclidean(X)
        if is_sparse(X) and self.n_components == min(X.shape):
            X = X.toarray()  # the sparse solver finds fewer, and the result is as large anyway
        # scikit-learn's fastest solver subtracts the mean after squaring, which offsets defeat.
        shift = None if is_sparse(X) else X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        pca = PCA(self.n_components, random_state=seed).fit(X if shift is None else X - shift)
        # A reversed view would round its products otherwise than a saved copy does.
        self.components_ = np.ascontiguousarray(pca.components_)
        self.mean_ = pca.mean_ if shift is None else pca.mean_ + shift
        self.explained_variance_ratio_ = pca.explained_variance_ratio_

    def _nearest(self, X: Any, k: int, queries: Any = None) -> tuple[np.ndarray, np.ndarray]:
        return nearest_neighbors(X, k, queries=queries, metric=self.metric, device=self.device)

    def _neighbor_count(self, default: int) -> int:
        k = default if self.n_neighbors is None else self.n_neighbors
        return check_integer("n_neighbors", k, 3)

    def _umap(self, X: Any, seed: int) -> np.ndarray:
        model = UMAP(self._neighbor_count(15), self.n_components, self.metric, device=self.device)
        return model.set_params(min_dist=self.min_dist, random_state=seed).fit(X).embedding_

    def _tsne(self, X: Any, seed: int) -> np.ndarray:
        tsne, own = import_extra("openTSNE", "tsne", "t-SNE"), np.arange(X.shape[0])
        distances, rows = self._nearest(X, min(self._neighbor_count(90), len(own) - 1))
        # Among duplicates a row need not come first in its own list, or be in it at all.
        rows[own, (rows == own[:, None]).argmax(axis=1)] = rows[:, 0]
        distances, rows = (np.ascontiguousarray(each[:, 1:]) for each in (distances, rows))
        index = tsne.nearest_neighbors.PrecomputedNeighbors(rows, distances)
        affinities = tsne.affinity.PerplexityBasedNN(knn_index=index, perplexity=rows.shape[1] / 3)
        model = tsne.TSNE(
            self.n_components,
            initialization="spectral",
            negative_gradient_method="bh" if self.n_components > 2 else "auto",
            n_jobs=-1 if len(rows) >= _THREADED_ROWS else 1,
            random_state=seed,
        )
        return model.fit(affinities=affinities)


def host_rows(X: Any) -> Any:
    """Return finite float rows as NumPy or SciPy."""
    matrix = read_matrix(X, sparse=True)
    with running("cpu", 0, matrix) as job:
        return to_host(checked_points(job.backend, matrix))
