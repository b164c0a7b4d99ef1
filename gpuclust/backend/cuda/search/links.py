"""Nearest neighbours among the rows within two links, through `kernels/search/linked.cu`."""

from gpuclust import progress
from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors

_TERMS_PER_LAUNCH = 1 << 34
"""Coordinates of candidates. Reading them takes a fraction of a second on any card."""


def nearest_linked(
    device: Device, X: Array, known: Neighbors, links: Array, order: Array
) -> Neighbors:
    """See `SearchPrimitives.nearest_linked`."""
    found, width = Neighbors(known.rows.copy(), known.reduced.copy()), links.shape[1]
    step = max(_TERMS_PER_LAUNCH // (width * (width + 1) * X.shape[1]), 1)
    for start, stop in progress.slices("nearest neighbours", len(X), step):
        device.each(
            "NearestLinked",
            32 * (stop - start),
            points=rows_struct(X),
            links=links,
            queries=order[start:stop],
            n_queries=stop - start,
            n_links=width,
            k=found.rows.shape[1],
            neighbors=found.rows,
            distances=found.reduced,
        )
    return found
