"""The E-step of Gaussian mixtures, and the sums for the M-step."""

import numpy as np

from gpuclust.backend.interface.mixture import (
    NEGLIGIBLE,
    Anchors,
    Densities,
    Moments,
    MomentSource,
    Quadratics,
)
from gpuclust.backend.reference.arrays import as_float64, require_small


def _log_densities(X: np.ndarray, densities: Densities) -> np.ndarray:
    require_small(len(X), len(densities.constants))
    if isinstance(densities, Quadratics):
        y = X - densities.origin
        return densities.constants + y @ densities.linear.T + y**2 @ densities.squares.T
    logs = []
    for constant, mean, factor in zip(*densities, strict=True):
        whitened = (X - mean) @ factor if factor.ndim == 2 else (X - mean) * factor
        logs.append(constant - np.square(whitened).sum(axis=1) / 2)
    return np.column_stack(logs)


def posteriors(
    X: np.ndarray, densities: Densities, negligible: float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    logs = _log_densities(as_float64(X), densities)
    largest = logs.max(axis=1, keepdims=True)
    shares = np.exp(logs - largest) * (logs - largest > negligible)
    totals = shares.sum(axis=1, keepdims=True)
    return (largest + np.log(totals))[:, 0], shares / totals


def moments(X: np.ndarray, weights: np.ndarray | None) -> MomentSource:
    X, factors = as_float64(X), np.ones(len(X)) if weights is None else weights

    def source(members: Densities | np.ndarray, anchors: Anchors) -> Moments:
        if isinstance(members, np.ndarray):
            log_likelihoods, shares = np.zeros(len(X)), members
        else:
            log_likelihoods, shares = posteriors(X, members, NEGLIGIBLE)
        shares, first, second = shares.T * factors, [], []
        points = np.broadcast_to(anchors.points, (len(shares), X.shape[1]))
        for share, anchor in zip(shares, points, strict=True):
            y = X - anchor
            first.append(share @ y)
            second.append((y.T * share) @ y if anchors.full else share @ y**2)
        likelihood = float(factors @ log_likelihoods)
        return Moments(shares.sum(axis=1), np.array(first), np.array(second), likelihood)

    return source
