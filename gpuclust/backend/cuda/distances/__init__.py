"""Matrices of `exact` distances, and sums over `segments`."""

# ruff: noqa: F401
from gpuclust.backend.cuda.distances.exact import in_tiles, reduced, within
from gpuclust.backend.cuda.distances.segments import by_segment, matrix_by_segment, sum_segments
