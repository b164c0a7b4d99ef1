"""How much embeddings point the same way, and the remedies."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpuclust.inputs.arrays import unlisted
from gpuclust.inputs.parameters import InputError, check_integer, stores_parameters
from gpuclust.reduction import Reduction
from gpuclust.text._embedder import has_direction

_FLOATS = [np.float64, np.float32]


def anisotropy(X: Any) -> float:
    """Return the mean cosine over all pairs of different rows, dense or sparse, in linear time.

    It is near 0 if rows point every way, and near 1 if they fill a narrow cone, in which all
    distances look small. Zero rows are left out; fewer than two others give NaN.
    """
    units = normalize(check_array(unlisted(X), accept_sparse="csr", dtype=np.float64))
    n, total = int(has_direction(units).sum()), np.asarray(units.sum(axis=0)).ravel()
    return float((total @ total - n) / (n * (n - 1))) if n > 1 else float("nan")


@stores_parameters
class CommonDirectionRemover(TransformerMixin, BaseEstimator):
    """Centre dense rows, remove their top principal components, and restore length 1.

    Zero rows are not learned from, and stay zero.

    Parameters
    ----------
    n_components : int, default=0
        The components to remove. 0 only centres.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    components_ : ndarray of shape (n_components, n_features)
    """

    n_components: int = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mean and the components."""
        X = self._read(X, reset=True)
        X = X[has_direction(X)]
        most = min(len(X) - 2, X.shape[1] - 1)
        if (count := check_integer("n_components", self.n_components, 0)) > most:
            raise InputError(
                f"Centring and removing {count} component(s) would leave nothing of {len(X)} "
                f"row(s) in {X.shape[1]} column(s). Remove fewer, or give more rows."
            )
        self.mean_ = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        self.components_ = Reduction("pca", count).fit(X).components_ if count else X[:0].copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows without what they have in common."""
        check_is_fitted(self)
        X = self._read(X, reset=False)
        centered = (X - self.mean_) * has_direction(X)[:, None]
        return normalize(centered - centered @ self.components_.T @ self.components_)

    def _read(self, X: Any, reset: bool) -> np.ndarray:
        if sparse.issparse(X):
            raise InputError(
                "Centring would make sparse rows such as TF-IDF dense. Leave it out, or use the "
                "reduction 'pca', which centres."
            )
        return validate_data(self, unlisted(X), dtype=_FLOATS, reset=reset)
