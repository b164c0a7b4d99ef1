"""Estimates the memory that work on a matrix takes, and refuses what cannot fit."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend import budget
from gpuclust.backend.interface import Array, Backend
from gpuclust.inputs.arrays import working_dtype

# Kernels, and the gaps between allocations, need the rest.
_USABLE = 0.9
_MOST_TILE_BYTES = 128 << 20
_PANEL = 64


class Footprint(NamedTuple):
    """The memory of a method, beside the points themselves and `Backend.scratch_bytes`."""

    copies: float = 0.0
    """Further copies of the points."""
    per_row: int = 0
    per_tile_row: int = 0
    """Bytes for each row of a tile, whose size is bounded however many rows there are."""
    fixed: int = 0
    pairs: bool = False
    """Whether two blocks of rows meet on the device when the method streams."""

    def row_bytes(self, point_bytes: int) -> float:
        """Return the bytes for each row, with its point."""
        return (1 + self.copies) * point_bytes + self.per_row

    def total(self, n_rows: int, point_bytes: int) -> int:
        """Return the bytes for all rows at once."""
        tile = min(n_rows * self.per_tile_row, _MOST_TILE_BYTES)
        return int(n_rows * self.row_bytes(point_bytes)) + tile + self.fixed


def of_centers(n_features: int, n_centers: int) -> Footprint:
    """Return k-means' footprint: 16-bit rows in whole panels, labels, and the limbs of sums."""
    rounded = 2 * _PANEL * -(-n_features // _PANEL) if n_features > 4 else 0
    return Footprint(per_row=rounded + 48, fixed=96 * n_centers * (n_features + 1) + 256 * rounded)


def of_mixture(n_features: int, n_components: int, full: bool) -> Footprint:
    """Return the footprint of a mixture, with its start by k-means."""
    start = of_centers(n_features, n_components)
    moments = 48 * n_components * n_features * (n_features if full else 1)
    tile = 24 * (n_components + n_features)
    return start._replace(per_tile_row=tile, fixed=start.fixed + moments)


def of_search(n_neighbors: int = 0) -> Footprint:
    """Return the footprint of an index, of queries arranged for it, and of lists of neighbours."""
    return Footprint(copies=1.5, per_row=128 + 48 * n_neighbors, pairs=True)


def of_distance_sums() -> Footprint:
    """Return the footprint of `by_segment`, which reorders, centres and splits the points."""
    return Footprint(copies=4.0, per_row=192, pairs=True)


def row_bytes(matrix: Array) -> int:
    """Return the size of one row as a back end holds it."""
    return matrix.shape[1] * np.dtype(working_dtype(matrix)).itemsize


def shortfall(backend: Backend, matrix: np.ndarray, needed: int) -> int | None:
    """Return None if work on a host matrix may take the `needed` bytes, and else what it may."""
    allowed = budget.limit()
    if allowed is not None:
        allowed -= allowed // budget.SCRATCH_SHARE
    if needed <= min(budget.SURELY_FREE, allowed or budget.SURELY_FREE):
        return None
    free = usable_bytes(backend)
    in_place = backend.xp is np and matrix.flags.c_contiguous
    held = matrix.nbytes if in_place and matrix.dtype == working_dtype(matrix) else 0
    fits = needed - held <= free and needed <= (allowed or needed)
    return None if fits else min(free, budget.limit() or free)


def usable_bytes(backend: Backend) -> int:
    """Return the budget that holds if the caller sets none."""
    return int(_USABLE * backend.free_bytes())


def require_room(backend: Backend, matrix: np.ndarray) -> None:
    """Refuse a host matrix on behalf of a method that needs all of its rows at once."""
    rows = len(matrix) * row_bytes(matrix)
    needed = of_search().total(len(matrix), row_bytes(matrix))
    # An estimate is reason enough only where the caller has asked for a limit.
    allowed = shortfall(backend, matrix, rows if budget.limit() is None else needed)
    if allowed is not None:
        raise MemoryError(
            f"This method cannot stream. It needs about {in_budget_terms(needed)} on "
            f"{backend.name} for {len(matrix):,} rows of {matrix.shape[1]:,} columns, but the "
            f"memory budget is {budget.in_words(allowed)}. Raise the budget, pass fewer rows, or "
            "choose KMeans, GaussianMixture or DBSCAN, which stream dense rows under a norm."
        )


def in_budget_terms(needed: float) -> str:
    """Name the budget that leaves these bytes beside its share for temporary tiles."""
    return budget.in_words(1.01 * needed * budget.SCRATCH_SHARE / (budget.SCRATCH_SHARE - 1))
