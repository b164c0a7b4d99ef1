"""The traversals (`tree`, `product`, `tiles`), the `index` that picks one, and their searches."""

# ruff: noqa: F401
from gpuclust.backend.cuda.search.cells import nearest_in_cells
from gpuclust.backend.cuda.search.index import build_index, matrix_index, nearest
from gpuclust.backend.cuda.search.links import nearest_linked
from gpuclust.backend.cuda.search.pairs import pairs_within
