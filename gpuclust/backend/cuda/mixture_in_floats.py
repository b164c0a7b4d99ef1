"""Quadratic densities for `kernels/mixture/two_floats.cu`, and the check of what that returns."""

import numpy as np

from gpuclust.backend.interface.mixture import Moments, Quadratics

_MOST_ERROR = 2.0**-23
"""The bound on the mean error of a component's log-densities, and on the share of a variance."""

_MOMENT_ERROR = 2.0**-37
_UNDERFLOW = 2.0**-146
_SLAB_COLUMNS = 8


class TwoFloatQuadratics:
    """Densities in a frame where columns have no unit and the largest constant is 0."""

    def __init__(self, densities: Quadratics) -> None:
        constants, origin, linear, squares = densities
        inverse_lengths = np.maximum(np.sqrt(abs(squares)), abs(linear)).max(axis=0)
        self._scales = np.ldexp(1.0, np.frexp(inverse_lengths)[1].clip(-500, 500))
        self._frame = np.stack([self._scales, origin * self._scales])
        self._largest = float(constants.max())
        self._terms = np.empty((1 + 2 * len(origin), len(constants)))
        self._terms[0] = constants - self._largest
        self._terms[1::2] = (linear / self._scales).T
        self._terms[2::2] = (squares / self._scales**2).T
        self._error = 2.0**-39 + (len(origin) / _SLAB_COLUMNS + 2) * 2.0**-45

    def may_suffice(self) -> bool:
        """Tell whether the constants alone leave two floats enough digits."""
        return bool(-self._terms[0].min() * self._error <= _MOST_ERROR)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the members of the kernels."""
        high = self._terms.astype(np.float32)
        pairs = np.stack([high, (self._terms - high).astype(np.float32)], axis=-1)
        return {"terms": pairs.view(np.float64), "frame": self._frame, "anchors": self._frame}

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
