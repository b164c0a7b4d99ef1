"""What lets a float32 copy decide under a `Grouped` norm: two limits about each group's own.

`kernels/search/float32_copy.cuh` bounds how far the copy moves a distance. Here one slack, from the
points' extent, serves all queries.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array
from gpuclust.backend.norms import Grouped, root

_THREADS = 256  # for each multiprocessor
_LONGEST, _SHORTEST = 1e15, 1e-15
_EXACT_WHOLE = 2.0**22
_RADII_PER_SLACK = 16
"""With more slack than this, the copy would leave too many pairs in doubt."""


class Margins(NamedTuple):
    """The `margins` of the struct `Grouped`: with the points as queries, and with any others."""

    own: Array
    others: Array


def margins_for(device: Device, X: Array, origin: Array, norm: Grouped) -> Margins | None:
    """Return the margins for a copy of `X` about `origin`, or None if it would not help."""
    xp, width = device.xp, X.shape[1]
    report = xp.zeros((2, width), np.uint64)
    threads = width * min(len(X), _THREADS * device.multiprocessors // width + 1)
    sizes = {"size": X.size, "width": width, "stride": threads}
    device.each("MeasureColumns", threads, values=X, origin=origin, **sizes, report=report)
    bits, fractions = report.get()
    extents = bits.view(np.float64)
    # Columns inside a group, and those that pad the points, have no limits.
    own = np.tile(np.array([2, -1, -1, -0.0], np.float32), (len(origin), 1))
    others, first = own.copy(), 0
    for last, (p, limit, ends) in enumerate(norm.rules()):
        own[last, 0] = others[last, 0] = p
        if not ends:
            continue
        extent = float(extents[first : last + 1].sum())
        whole = first == last and p == 1 and not fractions[last] and extent <= _EXACT_WHOLE
        if (limits := _limits(p, limit, extent, last + 1 - first)) is None:
            return None
        others[last, 1:3] = limits
        own[last, 1:3] = math.floor(min(limit, 4 * _EXACT_WHOLE)) if whole else limits
        first = last + 1
    own[width - 1, 3] = others[width - 1, 3] = 1
    return Margins(xp.asarray(own), xp.asarray(others))


def _limits(p: float, limit: float, extent: float, width: int) -> tuple[float, float] | None:
    """Return the estimates up to which a group is certainly, and possibly, within its limit."""
    if p not in (1, 2) or extent > _LONGEST:
        return None
    if limit == 0 and p == 1:
        return -1, 0  # equal points have equal copies
    radius, slack, error = root(limit, p), extent * 2.0**-22, (width + 6) * 2.0**-23
    if not max(_SHORTEST, _RADII_PER_SLACK * slack) <= radius <= _LONGEST:
        return None
    return (radius - slack) ** p * (1 - error), (radius + slack) ** p * (1 + error)
