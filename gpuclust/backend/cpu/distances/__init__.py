"""Distances: `exact` ones that decide, `tiles` of reported ones, and sums over `segments`."""

from gpuclust.backend.cpu.distances.exact import reduced, within
from gpuclust.backend.cpu.distances.segments import by_segment, matrix_by_segment, sum_segments
from gpuclust.backend.cpu.distances.tiles import in_tiles

__all__ = ["by_segment", "in_tiles", "matrix_by_segment", "reduced", "sum_segments", "within"]
