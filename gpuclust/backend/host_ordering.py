"""The order of reachability for host points that only offer their distances one row at a time."""

from collections.abc import Callable

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering

_UNREACHED = float(np.finfo(np.float64).max)


def reachability_order(
    distances_from: Callable[[int, Array], Array], core: Array, limit: float
) -> Ordering:
    """See `DensityPrimitives.reachability_order`.

    `distances_from(row, caps)` returns reduced distances, or the point's cap where that is less.
    """
    n, cores = len(core), core.tolist()
    ordering = Ordering(np.empty(n, np.int32), np.full(n, np.inf), np.full(n, -1, np.int32))
    caps, turns = np.full(n, np.nextafter(limit, np.inf)), np.full(n, _UNREACHED)
    for step, _ in progress.slices("ordering", n, 1):
        row = int(turns.argmin())
        ordering.rows[step], turns[row], caps[row] = row, np.inf, 0.0
        if cores[row] < np.inf:
            offers = np.maximum(distances_from(row, caps), cores[row])
            better = np.flatnonzero(offers < caps)
            ordering.reach[better] = caps[better] = turns[better] = offers[better]
            ordering.predecessors[better] = row
    return ordering
