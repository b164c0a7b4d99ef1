"""DBSCAN's searches (`within`), OPTICS' `ordering` and ST-DBSCAN's `expansion`."""

# ruff: noqa: F401
from gpuclust.backend.cpu.density.expansion import expand_by_value
from gpuclust.backend.cpu.density.ordering import reachability_order
from gpuclust.backend.cpu.density.within import (
    lowest_within,
    neighborhoods,
    number_components,
    weigh_within,
)
