"""The traversals (`tree`, `product`, `tiles`), the `index` that picks one, and nearest rows."""

from gpuclust.backend.cuda.search.index import build_index, matrix_index, nearest

__all__ = ["build_index", "matrix_index", "nearest"]
