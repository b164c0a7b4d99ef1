"""DBSCAN's searches (`within`), OPTICS' `ordering` and ST-DBSCAN's `expansion`."""

from gpuclust.backend.cpu.density.expansion import expand_by_value
from gpuclust.backend.cpu.density.ordering import reachability_order
from gpuclust.backend.cpu.density.within import (
    lowest_within,
    neighborhoods,
    number_components,
    weigh_within,
)

__all__ = [
    "expand_by_value",
    "lowest_within",
    "neighborhoods",
    "number_components",
    "reachability_order",
    "weigh_within",
]
