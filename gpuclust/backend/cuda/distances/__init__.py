"""Matrices of `exact` distances, and sums over `segments`."""

from gpuclust.backend.cuda.distances.exact import in_tiles, reduced, within
from gpuclust.backend.cuda.distances.segments import by_segment, matrix_by_segment, sum_segments

__all__ = ["by_segment", "in_tiles", "matrix_by_segment", "reduced", "sum_segments", "within"]
