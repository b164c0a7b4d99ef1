"""Gaussian mixtures."""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuclust.algorithms.blocks import Block
from gpuclust.algorithms.mixture import initialization
from gpuclust.algorithms.mixture.em import (
    KINDS,
    MATRIX_KINDS,
    Fit,
    Mixture,
    covariance_shape,
    draw,
    invert_precisions,
    posteriors,
)
from gpuclust.algorithms.mixture.fitting import Settings, fit_mixture, resume_mixture
from gpuclust.algorithms.mixture.moments import log_likelihood
from gpuclust.backend.interface import Array, Backend
from gpuclust.estimators._base import Estimator
from gpuclust.execution import effort, footprint
from gpuclust.execution.datasets import BlockJob, Dataset
from gpuclust.execution.job import Job
from gpuclust.execution.results import result_matrix
from gpuclust.inputs.arrays import read_array, to_host
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    stores_parameters,
)
from gpuclust.inputs.weights import point_weights

_TYPICAL_ITERATIONS = 20


@stores_parameters
class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians fitted by EM in float64, with scikit-learn's interface.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and column,
        or one variance for each component.
    tol : float, default=1e-3
        A run stops when the mean log-likelihood changes by less.
    reg_covar : float, default=1e-6
        Added to every variance.
    max_iter : int, default=100
    n_init : int, default=1
        The number of starts; the most likely result wins.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from k-means' clusters, from its seeds, from random responsibilities or random rows.
    weights_init, means_init, precisions_init : array-like, default=None
        Replace those parts of the start. They have the shapes of the attributes.
    random_state : int, RandomState or None, default=None
    warm_start : bool, default=False
        Whether `fit` continues from the former result.
    verbose : int, default=0
        1 prints starts and iterations, 2 also times and likelihoods.
    verbose_interval : int, default=10
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference". `GPUCLUST_DEVICE` overrides "auto".

    Attributes
    ----------
    weights_ : float64 array of shape (n_components,)
    means_ : float64 array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : float64 arrays
        With k components and d features, of shape (k, d, d), (d, d), (k, d) or (k,), in the order
        of `covariance_type`.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last M-step.
    lower_bounds_ : list of float
        The same for each iteration.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str
        Set if `X` had column names.

    Notes
    -----
    An iteration takes O(n k d) time, or O(n k d²) for "full". Memory is O(n) beside the parameters
    and a bounded tile. A seed gives the same bits on the same device. Devices round sums and
    exponentials differently, so a row at a tie between components may get another label.

    Unlike in scikit-learn, results are float64 for float32 input too, a component that weighs no
    row keeps its mean, and a "tied" start from single rows has the covariance `reg_covar`, like the
    other types.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.

    Examples
    --------
    >>> GaussianMixture(2, random_state=0).fit([[0], [1], [10], [11]]).means_
    array([[10.5],
           [ 0.5]])
    """

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    tol: float = 1e-3
    reg_covar: float = 1e-6
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    random_state: int | np.random.RandomState | None = None
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10
    device: str = "auto"

    weights_: Array = field(init=False)
    means_: Array = field(init=False)
    covariances_: Array = field(init=False)
    precisions_: Array = field(init=False)
    precisions_cholesky_: Array = field(init=False)
    lower_bound_: float = field(init=False)
    _takes_sparse = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A weight of 2 counts as two equal rows.
        """
        settings = self._read_settings()
        matrix = self._read(X, fitting=True)
        (n, d), k = matrix.shape, settings.n_components
        if n < max(k, 2):
            raise InputError(
                f"Expected n_samples >= n_components and >= 2, got n_components = {k} and "
                f"n_samples = {n}. Ask for fewer components, or pass more rows."
            )
        passes = settings.n_init * min(settings.max_iter + 1, _TYPICAL_ITERATIONS)
        with self._job(matrix, sample_weight, passes) as job:
            if self.warm_start and hasattr(self, "converged_"):
                fit = job.run(resume_mixture, settings, self._mixture(d), self.lower_bound_)
            else:
                rng = check_random_state(self.random_state)
                fit = job.run(fit_mixture, settings, self._given(d), rng, rng=rng)
            self._keep(job, fit)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit as `fit` does, and return each row's most likely component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """Return each row's most likely component, the lowest on a tie, as int64."""
        return self._for_rows(X, lambda _, shares: shares.argmax(axis=1), np.int64)

    def predict_proba(self, X: Any) -> Array:
        """Return the responsibilities, of shape (n_samples, n_components)."""
        return self._for_rows(X, lambda _, shares: shares, np.float64, per_component=True)

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood."""
        return self._for_rows(X, lambda log_likelihoods, _: log_likelihoods, np.float64)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the weighted mean log-likelihood."""
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better. Weights count as rows."""
        total, weight = self._log_likelihood(X, sample_weight)
        return -2 * total + self._mixture().n_parameters() * math.log(weight)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion; lower is better. Weights count as rows."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._mixture().n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return random rows, sorted by component, and their components, both on the host."""
        check_is_fitted(self)
        n = check_integer("n_samples", n_samples, 1)
        return draw(self._mixture(), n, check_random_state(self.random_state))

    def __sklearn_is_fitted__(self) -> bool:
        """As in scikit-learn, a model that never saw data works once its attributes are set."""
        by_hand = "precisions_cholesky_" in vars(self) and "n_features_in_" not in vars(self)
        return by_hand or super().__sklearn_is_fitted__()

    def _keep(self, job: Job, fit: Fit) -> None:
        self.converged_, self.n_iter_ = fit.converged, len(fit.bounds)
        self.lower_bounds_, self.lower_bound_ = fit.bounds, [-math.inf, *fit.bounds][-1]
        self._store(
            job,
            weights_=fit.mixture.weights,
            means_=fit.mixture.means,
            covariances_=fit.mixture.covariances,
            precisions_=fit.mixture.precisions(),
            precisions_cholesky_=fit.mixture.factors,
        )
        if fit.bounds and not fit.converged:
            warnings.warn(
                f"Best performing initialization did not converge in max_iter={self.max_iter} "
                "iterations. Raise max_iter or tol, or try another start.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _given(self, d: int) -> dict[str, Any]:
        """Return the fields of a `Mixture` that the parameters set."""
        k, kind = int(self.n_components), self.covariance_type
        given: dict[str, Any] = {"kind": kind}
        if self.weights_init is not None:
            weights = given["weights"] = self._host_array("weights_init", (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise InputError(
                    f"weights_init must be at least 0 and sum to 1, got a least weight of "
                    f"{weights.min():g} and a sum of {weights.sum():g}."
                )
        if self.means_init is not None:
            given["means"] = self._host_array("means_init", (k, d))
        if self.precisions_init is not None:
            precisions = self._host_array("precisions_init", self._spread_shape(d))
            try:
                given["covariances"], given["factors"] = invert_precisions(kind, precisions)
            except np.linalg.LinAlgError as error:
                raise InputError(
                    "precisions_init must be positive, or symmetric and positive-definite, as "
                    f"inverses of covariances are: {error}."
                ) from None
        return given

    def _mixture(self, d: int | None = None) -> Mixture:
        """Return the fitted attributes, which the caller may have changed."""
        d = np.shape(self.means_)[-1] if d is None else d
        k, shape = int(self.n_components), self._spread_shape(d)
        mixture = Mixture(
            self.covariance_type,
            self._host_array("weights_", (k,)),
            self._host_array("means_", (k, d)),
            self._host_array("covariances_", shape),
            self._host_array("precisions_cholesky_", shape),
        )
        if mixture.has_matrices and np.tril(mixture.factors, -1).any():
            return mixture._replace(
                factors=invert_precisions(mixture.kind, mixture.precisions())[1]
            )
        return mixture

    def _spread_shape(self, d: int) -> tuple[int, ...]:
        return covariance_shape(self.covariance_type, int(self.n_components), d)

    def _host_array(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        array = to_host(read_array(getattr(self, name), name)).astype(np.float64)
        if array.shape != shape:
            remedy = " Fit again, without warm_start." if name.endswith("_") else ""
            raise InputError(
                f"{name} must have the shape {shape} for n_components={self.n_components}, "
                f"covariance_type={self.covariance_type!r} and this X, got {array.shape}.{remedy}"
            )
        if not np.isfinite(array).all():
            raise InputError(f"{name} contains NaN or infinity.")
        return array

    def _job(
        self, matrix: Array, sample_weight: Any = None, passes: int = 1
    ) -> AbstractContextManager[BlockJob]:
        k, kind = int(self.n_components), self.covariance_type
        work = passes * effort.mixture_pass(matrix, k, kind == "full")
        needs = footprint.of_mixture(matrix.shape[1], k, kind in MATRIX_KINDS)
        return self._open(work, needs, Dataset(matrix, Metric(), sample_weight, point_weights))

    def _for_rows(
        self, X: Any, pick: Callable[[Array, Array], Array], dtype: Any, per_component: bool = False
    ) -> Array:
        matrix = self._read(X, fitting=False)
        n, mixture = len(matrix), self._mixture(matrix.shape[1])
        with self._job(matrix) as job:
            if per_component:
                remedy = "Pass fewer rows at a time, or use predict."
                out, _ = result_matrix(job, None, (n, self.n_components), dtype, remedy)
            else:
                out = job.empty((n,), dtype)

            def fill(backend: Backend, block: Block) -> None:
                for rows, log_likelihoods, shares in posteriors(backend, block.points, mixture):
                    job.put(out[block.span][rows], pick(log_likelihoods, shares))

            job.run(lambda blocks: blocks.map(fill, stage="rows"))
            return out

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Return the weighted sum over the rows, and the sum of the weights."""
        matrix = self._read(X, fitting=False)
        mixture = self._mixture(matrix.shape[1])
        with self._job(matrix, sample_weight) as job:
            return job.run(log_likelihood, mixture)

    def _read_settings(self) -> Settings:
        check_flag("warm_start", self.warm_start)
        verbose = bool(self.verbose) if isinstance(self.verbose, np.bool_) else self.verbose
        return Settings(
            check_integer("n_components", self.n_components, 1),
            check_choice("covariance_type", self.covariance_type, KINDS),
            check_real("reg_covar", self.reg_covar, zero=True),
            check_real("tol", self.tol, zero=True),
            check_integer("max_iter", self.max_iter, 0),
            check_integer("n_init", self.n_init, 1),
            check_choice("init_params", self.init_params, initialization.METHODS),
            check_integer("verbose", verbose, 0),
            check_integer("verbose_interval", self.verbose_interval, 1),
        )
