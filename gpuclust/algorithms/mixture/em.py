"""Gaussian mixtures by expectation-maximisation (Dempster, Laird and Rubin 1977).

EM sees the data only through a `MomentSource`. Moments add over blocks of rows, so the rows may
be in memory, on disk or on other machines. Everything else is small, and stays on the host.

Sums of squares about a distant point cancel. So the fast forms, which measure every component from
one origin, serve only while they keep half of float64's digits, and a pass whose moments turn out
to have lost more is repeated about the new means.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.mixture import (
    Anchors,
    Densities,
    Gaussians,
    Moments,
    MomentSource,
    Quadratics,
)

MATRIX_KINDS = ("full", "tied")
KINDS = (*MATRIX_KINDS, "diag", "spherical")

_MAX_CANCELLATION = 2.0**26
_MAX_PASSES = 16
"""Each brings an anchor some 14 digits nearer to its mean, and squares overflow from 1e154."""

_ROUNDING = 10 * float(np.finfo(np.float64).eps)
_CACHED_VALUES = 2**16
_BLOCK_VALUES = 2**22
_BLOCK_TERMS = 2**33


class Mixture(NamedTuple):
    """Parameters in scikit-learn's shapes. A precision is its factor times the transpose."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray

    @property
    def has_matrices(self) -> bool:
        return self.kind in MATRIX_KINDS

    def precisions(self) -> np.ndarray:
        """Return the inverses of the covariances."""
        return self.factors @ self.factors.mT if self.has_matrices else self.factors**2

    def n_parameters(self) -> int:
        """Count the free parameters."""
        k, d = self.means.shape
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return spreads[self.kind] + k * d + k - 1

    def gaussians(self) -> Gaussians:
        """Return the components' densities, times their weights."""
        k, d = self.means.shape
        if self.has_matrices:
            factors = np.broadcast_to(self.factors, (k, d, d))
            diagonals = factors.diagonal(axis1=1, axis2=2)
        else:
            factors = diagonals = np.broadcast_to(self.factors.reshape(k, -1), (k, d))
        with np.errstate(divide="ignore"):
            constants = np.log(self.weights) + np.log(diagonals).sum(axis=1)
        return Gaussians(constants - d / 2 * math.log(2 * math.pi), self.means, factors)

    def densities(self) -> Densities:
        """Return the same in the fastest form that is accurate."""
        gaussians = self.gaussians()
        if self.has_matrices:
            return gaussians
        origin = self.weights @ self.means / self.weights.sum()
        offsets, precisions = self.means - origin, gaussians.factors**2
        linear = offsets * precisions
        norms = np.vecdot(offsets, linear)
        if norms.max() > _MAX_CANCELLATION:
            return gaussians
        return Quadratics(gaussians.constants - norms / 2, origin, linear, -0.5 * precisions)


class Fit(NamedTuple):
    """The end of a run. `bounds` has the mean log-likelihood before each M-step."""

    mixture: Mixture
    bounds: list[float]
    converged: bool


class Estimates(NamedTuple):
    """Each component's weight, mean and covariance, and what cancellation cost them.

    `squares` are the mean squared offsets from the anchors, of which the variances are left.
    """

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    squares: np.ndarray
    log_likelihood: float

    def is_accurate(self, kind: str, reg_covar: float) -> bool:
        variances = _diagonals(self.covariances) + reg_covar
        if kind == "spherical":
            variances = variances.mean(axis=1, keepdims=True)
        return bool((self.squares <= _MAX_CANCELLATION * variances).all())


class EM:
    """Iterations over the rows of one source. `reg_covar` is added to every variance."""

    def __init__(self, source: MomentSource, reg_covar: float) -> None:
        self._source, self._reg_covar = source, reg_covar
        self._whole: Estimates | None = None

    def run(
        self,
        mixture: Mixture,
        max_iter: int,
        tol: float,
        bound: float = -math.inf,
        observe: Callable[[int, float], None] | None = None,
    ) -> Fit:
        """Iterate until the mean log-likelihood, last known as `bound`, changes by under `tol`.

        `observe` receives each iteration's number and that change.
        """
        bounds: list[float] = []
        converged = False
        while len(bounds) < max_iter and not converged:
            progress.report("mixture", len(bounds), max_iter)
            former, (mixture, bound) = bound, self.step(mixture)
            bounds.append(bound)
            converged = bool(abs(bound - former) < tol)
            if observe:
                observe(len(bounds), bound - former)
        progress.report("mixture", max_iter, max_iter)
        return Fit(mixture, bounds, converged)

    def step(self, mixture: Mixture) -> tuple[Mixture, float]:
        """Return the next parameters, and the rows' mean log-likelihood under the given ones."""
        if mixture.kind == "tied" and (stepped := self._tied_step(mixture)):
            return stepped
        densities = mixture.densities()
        points = densities.origin if isinstance(densities, Quadratics) else mixture.means
        found = estimate(
            partial(self._source, densities), mixture.kind, points, mixture.means, self._reg_covar
        )
        if not (self._reg_covar or mixture.has_matrices):
            _widen_collapsed(found)
        return maximize(mixture.kind, found, self._reg_covar), found.log_likelihood

    def _tied_step(self, mixture: Mixture) -> tuple[Mixture, float] | None:
        """Step at the cost of diagonal covariances, or return None if that would be inaccurate.

        The quadratic term is the same for all components, so responsibilities do not need it, and
        the shared covariance is that of all rows less that of the means.
        """
        self._whole = self._whole or self._measure_whole(mixture.means[:1])
        (origin,), (whole,) = self._whole.means, self._whole.covariances
        offsets, precision = mixture.means - origin, mixture.precisions()
        if ((offsets**2 + whole.diagonal()) @ precision.diagonal()).max() > _MAX_CANCELLATION:
            return None
        linear = offsets @ precision
        constants = mixture.gaussians().constants - np.vecdot(offsets, linear) / 2
        anchors = Anchors(origin, False)
        densities = Quadratics(constants, origin, linear, np.zeros_like(linear))
        found = _centered(self._source(densities, anchors), anchors, mixture.means)
        weights, offsets = _shares(found.counts), found.means - origin
        within = _symmetric(whole - (offsets.T * weights) @ offsets)
        if (whole.diagonal() > _MAX_CANCELLATION * (within.diagonal() + self._reg_covar)).any():
            return None
        bound = found.log_likelihood - float(np.vdot(precision, whole)) / 2
        return with_covariances("tied", weights, found.means, within, self._reg_covar), bound

    def _measure_whole(self, point: np.ndarray) -> Estimates:
        """Return the mean and covariance of all rows, starting from a `point` among them."""
        flat = Quadratics(np.zeros(1), point[0], np.zeros_like(point), np.zeros_like(point))
        return estimate(partial(self._source, flat), "full", point, point, self._reg_covar)


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    """Return the shape of covariances, precisions and factors."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def estimate(
    moments_about: Callable[[Anchors], Moments],
    kind: str,
    points: np.ndarray,
    idle: np.ndarray,
    reg_covar: float,
) -> Estimates:
    """Return accurate estimates, measured from these anchor `points` if they are near enough.

    A component that weighs no row keeps its mean in `idle`.
    """
    anchors = Anchors(points, kind in MATRIX_KINDS)
    for _ in range(_MAX_PASSES):
        found = _centered(moments_about(anchors), anchors, idle)
        if found.is_accurate(kind, reg_covar) or np.array_equal(found.means, anchors.points):
            break
        anchors = anchors._replace(points=found.means)
    return found


def maximize(kind: str, found: Estimates, reg_covar: float) -> Mixture:
    """Return the most likely mixture of this kind: the M-step."""
    weights, covariances = _shares(found.counts), found.covariances
    if kind == "tied":
        covariances = _symmetric(np.tensordot(weights, covariances, 1))
    elif kind == "spherical":
        covariances = covariances.mean(axis=1)
    return with_covariances(kind, weights, found.means, covariances, reg_covar)


def with_covariances(
    kind: str, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, reg_covar: float
) -> Mixture:
    """Complete a mixture, after adding `reg_covar` to the variances in place."""
    if kind not in MATRIX_KINDS:
        covariances += reg_covar
        if not covariances.min() > 0:
            raise _collapse(f"component {np.argwhere(~(covariances > 0))[0, 0]}", reg_covar)
        return Mixture(kind, weights, means, covariances, 1 / np.sqrt(covariances))
    np.einsum("...ii->...i", covariances)[...] += reg_covar
    matrices = covariances.reshape(-1, *covariances.shape[-2:])
    factors = matrices.copy()
    for j, factor in enumerate(factors):
        # In place: LAPACK sees the transpose, whose lower triangle is our upper one.
        if dpotrf(factor.T, lower=True, overwrite_a=True)[1]:
            raise _collapse("the components" if kind == "tied" else f"component {j}", reg_covar)
        dtrtri(factor.T, lower=True, overwrite_c=True)
    return Mixture(kind, weights, means, covariances, factors.reshape(covariances.shape))


def invert_precisions(kind: str, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return covariances and factors. Raise LinAlgError unless the precisions are definite."""
    if kind not in MATRIX_KINDS:
        if not precisions.min() > 0:
            raise np.linalg.LinAlgError("not positive")
        return 1 / precisions, np.sqrt(precisions)
    if np.abs(precisions - precisions.mT).max() > 1e-5 * np.abs(precisions).max():
        raise np.linalg.LinAlgError("not symmetric")
    # Reversing rows and columns turns Cholesky's lower factor into an upper one.
    factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()
    matrices = factors.reshape(-1, *factors.shape[-2:])
    inverses = np.reshape([dtrtri(matrix)[0] for matrix in matrices], factors.shape)
    return inverses.mT @ inverses, factors


def posteriors(
    backend: Backend, X: Array, mixture: Mixture
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield blocks of rows, each with its log-likelihoods and its responsibilities."""
    densities, (k, d) = mixture.densities(), mixture.means.shape
    terms = k * d * (d if mixture.has_matrices else 1)
    step = max(min(_BLOCK_VALUES // k, _BLOCK_TERMS // terms), 1)
    for start, stop in progress.slices("responsibilities", len(X), step):
        yield slice(start, stop), *backend.mixture.posteriors(X[start:stop], densities)


def draw(mixture: Mixture, n: int, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return `n` random rows, sorted by component, and their components."""
    (k, d), sizes = mixture.means.shape, rng.multinomial(n, mixture.weights / mixture.weights.sum())
    spreads = [mixture.covariances] * k if mixture.kind == "tied" else mixture.covariances
    blocks = [
        rng.multivariate_normal(mean, spread, size)
        if mixture.has_matrices
        else mean + np.sqrt(spread) * rng.standard_normal((size, d))
        for mean, spread, size in zip(mixture.means, spreads, sizes, strict=True)
    ]
    return np.concatenate(blocks), np.repeat(np.arange(k), sizes)


def _centered(moments: Moments, anchors: Anchors, idle: np.ndarray) -> Estimates:
    counts = moments.counts
    if not (
        math.isfinite(moments.log_likelihood) and np.isfinite(_diagonals(moments.second)).all()
    ):
        raise ValueError(
            "Squares of X, or of its distances from the means, overflow float64. Divide X by a "
            "constant, for example with sklearn.preprocessing.StandardScaler."
        )
    weighs = (counts > 0)[:, None]
    divisors = np.where(weighs, counts[:, None], 1.0)
    shifts = moments.first / divisors
    means = np.where(weighs, anchors.points + shifts, idle)
    if anchors.full:
        covariances = moments.second / divisors[:, None]
        squares = _diagonals(covariances).copy()
        step = 1 + _CACHED_VALUES // covariances[0].size
        for part in (slice(start, start + step) for start in range(0, len(counts), step)):
            covariances[part] -= shifts[part, :, None] * shifts[part, None]
    else:
        squares = moments.second / divisors
        covariances = squares - shifts**2
    # What is left of a constant column is rounding, of either sign.
    variances = _diagonals(covariances)
    variances[variances <= _ROUNDING * squares] = 0
    return Estimates(counts, means, covariances, squares, moments.log_likelihood / counts.sum())


def _widen_collapsed(found: Estimates) -> None:
    """Give a component that has shrunk onto one point the variances that scikit-learn's has.

    The floor under its weight acts there as a row of that weight at the origin.
    """
    collapsed = (found.counts > 0) & ~found.covariances.any(axis=1)
    share = _ROUNDING / (found.counts[collapsed, None] + _ROUNDING)
    found.covariances[collapsed] = share * found.means[collapsed] ** 2


def _diagonals(covariances: np.ndarray) -> np.ndarray:
    """Return a writable view of the variances."""
    return np.einsum("kii->ki", covariances) if covariances.ndim == 3 else covariances


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def _shares(counts: np.ndarray) -> np.ndarray:
    """Return the components' weights. As in scikit-learn, an empty one gets a tiny floor."""
    counts = counts + _ROUNDING
    return counts / counts.sum()


def _collapse(whose: str, reg_covar: float) -> ValueError:
    return ValueError(
        f"Fitting the mixture model failed because of an ill-defined empirical covariance: that of "
        f"{whose} is singular. Its rows are too few or equal, or a column is constant or follows "
        f"from others. Raise reg_covar (now {reg_covar:g}), ask for fewer components, drop such "
        "columns, or scale X."
    )
