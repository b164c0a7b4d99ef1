"""The `SparseLoops` of the CPU: pairs through the `inverted` index, and single `passes`."""

from gpuclust.backend.cpu.sparse.inverted import block_pairs, distances, index, reachability_order
from gpuclust.backend.cpu.sparse.passes import (
    blend,
    center_squares,
    group_sums,
    least_excess,
    powers,
    products,
    transposed,
    unit_values,
)

__all__ = [
    "blend",
    "block_pairs",
    "center_squares",
    "distances",
    "group_sums",
    "index",
    "least_excess",
    "powers",
    "products",
    "reachability_order",
    "transposed",
    "unit_values",
]
