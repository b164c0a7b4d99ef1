"""The distance of each point to its own centre, whose weighted sum is the inertia."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array


def own_distances(device: Device, X: Array, centers: Array, labels: Array) -> Array:
    """See `KMeansPrimitives.own_distances`."""
    n, d = X.shape
    reduced = device.xp.empty(n, np.float64)
    device.each(
        "OwnDistances", n, X=X, centers=centers, labels=labels, rows=n, columns=d, reduced=reduced
    )
    return reduced
