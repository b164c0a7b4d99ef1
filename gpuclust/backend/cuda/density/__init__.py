"""DBSCAN's searches (`within`) and OPTICS' `ordering`. ST-DBSCAN expands on the host."""

# ruff: noqa: F401
from gpuclust.backend.cuda.density.ordering import reachability_order
from gpuclust.backend.cuda.density.within import (
    lowest_within,
    neighborhoods,
    number_components,
    weigh_within,
)
