"""Rounds of `merging`, the search for `ward` partners, and DIANA's `splinters`."""

from gpuclust.backend.cpu.linkage.dissimilarities import (
    distance_rows,
    reduce_segments,
    within_clusters,
)
from gpuclust.backend.cpu.linkage.merging import merge_rounds
from gpuclust.backend.cpu.linkage.splinters import find_splinters
from gpuclust.backend.cpu.linkage.ward import ward_partners

__all__ = [
    "distance_rows",
    "find_splinters",
    "merge_rounds",
    "reduce_segments",
    "ward_partners",
    "within_clusters",
]
