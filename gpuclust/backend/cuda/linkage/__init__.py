"""Rounds of `merging`, the search for `ward` partners, and DIANA's `splinters`."""

# ruff: noqa: F401
from gpuclust.backend.cuda.linkage.dissimilarities import (
    distance_rows,
    reduce_segments,
    within_clusters,
)
from gpuclust.backend.cuda.linkage.merging import merge_rounds
from gpuclust.backend.cuda.linkage.splinters import find_splinters
from gpuclust.backend.cuda.linkage.ward import ward_partners
