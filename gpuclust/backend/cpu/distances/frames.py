"""Centres and scales points for products in low precision. That affects speed, never a result."""

import math
from typing import NamedTuple

import numpy as np

_MAX_EXPONENT = 400
"""Within this, what a frame tells apart neither underflows nor overflows in float64."""

# The places of a sample, in no step with periodic data. Their number is a power of 3.
_PLACES = np.arange(27) * ((math.sqrt(5) - 1) / 2) % 1


class Frame(NamedTuple):
    """Points become (x - origin) * scale. The scale is a power of two."""

    origin: np.ndarray
    scale: float


def fit_frame(X: np.ndarray) -> Frame:
    """Centre and scale by medians of a sample, so that an outlier costs only its own precision.

    A typical point's largest coordinate comes to lie between 1/2 and 1.
    """
    medians = sample = X[(_PLACES * len(X)).astype(np.intp)]
    while len(medians) > 1:  # medians of three: unlike a sort, that vectorises over the columns
        a, b, c = medians.reshape(3, -1, X.shape[1])
        medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    with np.errstate(over="ignore"):
        reaches = sorted(filter(None, np.abs(sample - medians).max(axis=1).tolist()))
    exponent = math.frexp(reaches[(len(reaches) - 1) // 2])[1] if reaches else 0
    scale = 2.0 ** -min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT)
    return Frame(medians[0].astype(np.float64), scale)
