"""Densities for `kernels/mixture/two_floats.cu`, and the checks that two floats suffice."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from gpuclust.backend.interface.mixture import Anchors, Densities, Gaussians, Moments, Quadratics

_MOST_ERROR = 2.0**-23
"""The bound on the mean error of a component's log-densities, and on the share of a variance."""

_MOMENT_ERROR = 2.0**-37
_UNDERFLOW = 2.0**-100
"""More than a term of a moment can lose that way."""

_SLAB_TERMS = 16

_MOST_SHARE_OF_NORM = 2.0**-27
"""The bound on the relative error of a squared distance under a triangular factor."""

_MOST_SHARE_OF_MATRIX = 2.0**-21
"""The bound on the relative error of a covariance matrix, along any direction."""


def in_two_floats(
    densities: Densities, anchors: Anchors, with_moments: bool
) -> "TwoFloatQuadratics | TwoFloatTriangles | None":
    """Return the densities in two floats, or None if no kernel takes them or digits are too few."""
    split: TwoFloatQuadratics | TwoFloatTriangles
    if isinstance(densities, Gaussians) and densities.factors.ndim == 3:
        split = TwoFloatTriangles(densities, anchors, with_moments and anchors.full)
    elif isinstance(densities, Quadratics) and with_moments:
        if not np.array_equal(anchors.points, densities.origin):
            return None
        split = TwoFloatQuadratics(densities)
    else:
        return None
    return split if split.may_suffice() else None


def _sum_error(terms: int) -> float:
    """Return the kernels' bound on the error of a sum, as a share of its terms' magnitudes."""
    return 2.0**-39 + (terms / _SLAB_TERMS + 2) * 2.0**-45


def _powers_of_two(values: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(values)[1].clip(-500, 500))


def _pairs(values: np.ndarray) -> np.ndarray:
    """Return the bits of each value's two floats as one float64."""
    high = values.astype(np.float32)
    return np.stack([high, (values - high).astype(np.float32)], axis=-1).view(np.float64)


class TwoFloatTriangles:
    """Triangular factors, each in a frame where its columns have no unit.

    With w = y F, the terms of w have the magnitudes |y| |F| <= |w| |inverse of F| |F|. So the norm
    of that matrix bounds the relative error of |w|², wherever a row lies.
    """

    def __init__(self, densities: Gaussians, anchors: Anchors, with_moments: bool) -> None:
        constants, means, factors = densities
        self._scales = scales = _powers_of_two(abs(factors).max(axis=2))
        self._with_moments = with_moments
        self._triangles = factors / scales[:, :, None]
        frames = np.stack([scales, means * scales], axis=1)
        self._others = {"frames": frames, "constants": constants, "anchors": anchors.points}
        if with_moments:
            self._others["anchors"] = np.stack([scales, anchors.points * scales], axis=1)

    def may_suffice(self) -> bool:
        """Tell whether the factors are conditioned well enough."""
        most = _MOST_SHARE_OF_NORM / (2 * _sum_error(self._triangles.shape[1]))
        with np.errstate(all="ignore"):
            return all(np.linalg.norm(abs(dtrtri(F)[0]) @ abs(F)) <= most for F in self._triangles)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the members of the kernels."""
        return {"triangles": _pairs(self._triangles), **self._others}

    def accepted(self, found: Moments, n_rows: int, weighted: bool) -> Moments | None:
        """Return the kernels' moments in the caller's units, unless they may be inaccurate."""
        if not np.isfinite(found.log_likelihood):  # all densities of a row overflowed
            return None
        if not self._with_moments:
            return found
        with np.errstate(all="ignore"):
            for count, first, second in zip(*found[:3], strict=True):
                if (count or weighted) and not _resolves(count, first, second, n_rows):
                    return None
        scales = self._scales
        second = found.second / scales[:, :, None] / scales[:, None]
        return found._replace(first=found.first / scales, second=second)


def _resolves(count: float, first: np.ndarray, second: np.ndarray, n_rows: int) -> bool:
    """Tell whether a component's scatter matrix exceeds its error by far in every direction."""
    errors = len(first) * (3 * _MOMENT_ERROR * second.diagonal() + n_rows * _UNDERFLOW)
    rest = second - np.outer(first, first / count) - np.diag(errors / _MOST_SHARE_OF_MATRIX)
    return bool(np.isfinite(rest).all()) and count > 2.0**-70 and dpotrf(rest)[1] == 0


class TwoFloatQuadratics:
    """Densities in a frame where columns have no unit and the largest constant is 0."""

    def __init__(self, densities: Quadratics) -> None:
        constants, origin, linear, squares = densities
        inverse_lengths = np.maximum(np.sqrt(abs(squares)), abs(linear)).max(axis=0)
        self._scales = _powers_of_two(inverse_lengths)
        self._frame = np.stack([self._scales, origin * self._scales])
        self._largest = float(constants.max())
        self._terms = np.empty((1 + 2 * len(origin), len(constants)))
        self._terms[0] = constants - self._largest
        self._terms[1::2] = (linear / self._scales).T
        self._terms[2::2] = (squares / self._scales**2).T
        self._error = _sum_error(len(self._terms))

    def may_suffice(self) -> bool:
        """Tell whether the constants alone leave two floats enough digits."""
        return bool(-self._terms[0].min() * self._error <= _MOST_ERROR)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the members of the kernels."""
        return {"terms": _pairs(self._terms), "frame": self._frame, "anchors": self._frame}

    def accepted(self, found: Moments, n_rows: int, weighted: bool) -> Moments | None:
        """Return the kernels' moments in the caller's units, unless they may be inaccurate."""
        with np.errstate(all="ignore"):
            # Only tiny weights can make a whole count underflow.
            sound = self._are_accurate(found, n_rows) | ((found.counts == 0) & (not weighted))
        if not (sound.all() and np.isfinite(found.log_likelihood)):
            return None
        log_likelihood = found.log_likelihood + self._largest * found.counts.sum()
        first, second = found.first / self._scales, found.second / self._scales**2
        return Moments(found.counts, first, second, float(log_likelihood))

    def _are_accurate(self, found: Moments, n_rows: int) -> np.ndarray:
        counts, terms = found.counts[:, None], abs(self._terms)
        squares, curvatures = found.second / counts, terms[2::2].T
        linear = terms[1::2].T * np.sqrt(squares)  # the root bounds the mean magnitude of y
        magnitudes = terms[0] + (linear + curvatures * squares).sum(axis=1)
        variances = squares - (found.first / counts) ** 2
        errors = 3 * _MOMENT_ERROR * squares + n_rows * _UNDERFLOW / counts
        # A constant column has no variance. Its error is nothing beside the one it is given.
        constant = (curvatures > 0) & (curvatures * (squares + errors) <= 2.0**-60)
        resolved = (errors <= _MOST_ERROR * variances) | constant
        return resolved.all(axis=1) & (magnitudes * self._error <= _MOST_ERROR)
