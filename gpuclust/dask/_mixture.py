"""Gaussian mixtures on Dask."""

from typing import Any

import numpy as np

import gpuclust
from gpuclust.backend.interface import Array
from gpuclust.dask._base import OnDask


class GaussianMixture(OnDask, gpuclust.GaussianMixture):
    """`gpuclust.GaussianMixture` for Dask arrays, with the same parameters.

    From the same start, the parameters are those of one machine to rounding. A seed gives another
    start than there, because seeding is by k-means||. `device` is each worker's.

    The fitted attributes are NumPy arrays. `predict`, `predict_proba` and `score_samples` are lazy
    for Dask arrays, and run in this process for any other.

    An iteration moves about the size of the parameters for each block of rows.
    """

    _local = gpuclust.GaussianMixture

    def predict(self, X: Any) -> Array:
        """Return each row's most likely component, the lowest on a tie, as int64."""
        return self._by_chunk("predict", X, np.int64)

    def predict_proba(self, X: Any) -> Array:
        """Return the responsibilities, of shape (n_samples, n_components)."""
        return self._by_chunk("predict_proba", X, np.float64, int(self.n_components))

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood."""
        return self._by_chunk("score_samples", X, np.float64)
