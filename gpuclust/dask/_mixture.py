"""Gaussian mixtures on Dask."""

from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np

import gpuclust
from gpuclust.algorithms.mixture.blockwise_em import BlockMixtures, log_likelihood
from gpuclust.backend.interface import Array
from gpuclust.dask._arrays import read_sample_weight
from gpuclust.dask._base import OnDask
from gpuclust.dask._blocks import spread_out
from gpuclust.inputs.job import Job
from gpuclust.inputs.metrics import Metric


class GaussianMixture(OnDask, gpuclust.GaussianMixture):
    """`gpuclust.GaussianMixture` for Dask arrays, with the same parameters.

    From the same start, the parameters are those of one machine to rounding. A seed gives another
    start than there, because seeding is by k-means||. `device` is each worker's.

    The fitted attributes are NumPy arrays. `predict`, `predict_proba` and `score_samples` are lazy
    for Dask arrays, and run in this process for any other.

    An iteration moves about the size of the parameters for each block of rows.
    """

    _local = gpuclust.GaussianMixture

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the parameters from a Dask array, as `gpuclust.GaussianMixture.fit` does."""
        self._check_parameters()
        X = self._read_rows(X, fitting=True)
        weights, reg_covar = read_sample_weight(sample_weight, X), float(self.reg_covar)
        with spread_out(X, weights, Metric(), self.device, self._fit_work(X)) as blocks:
            rows = BlockMixtures(blocks, int(self.n_components), self.covariance_type, reg_covar)
            start = partial(rows.draw, self.init_params)
            fit = self._best(lambda: rows.moments, X.shape[1], start)
        self._keep(Job(blocks.backend, None), fit)
        self.device_ = blocks.device_name
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's most likely component, the lowest on a tie, as int64."""
        lazy = isinstance(X, da.Array)
        return self._by_chunk("predict", X, np.int64) if lazy else super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Return the responsibilities, of shape (n_samples, n_components)."""
        if not isinstance(X, da.Array):
            return super().predict_proba(X)
        return self._by_chunk("predict_proba", X, np.float64, int(self.n_components))

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood."""
        lazy = isinstance(X, da.Array)
        return self._by_chunk("score_samples", X, np.float64) if lazy else super().score_samples(X)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        if not isinstance(X, da.Array):
            return super()._log_likelihood(X, sample_weight)
        X = self._read_rows(X, fitting=False)
        weights = read_sample_weight(sample_weight, X)
        with spread_out(X, weights, Metric(), self.device, self._work(X)) as blocks:
            return log_likelihood(blocks, self._mixture(X.shape[1]))
