"""Distances: `exact` ones that decide, `tiles` of reported ones, and sums over `segments`."""

# ruff: noqa: F401
from gpuclust.backend.cpu.distances.exact import reduced, within
from gpuclust.backend.cpu.distances.segments import by_segment, matrix_by_segment, sum_segments
from gpuclust.backend.cpu.distances.tiles import in_tiles
