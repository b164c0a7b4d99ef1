"""All pairs of two sets of points in batches of whole rows, for any way of measuring them."""

from collections.abc import Callable, Iterator

from gpuclust import progress
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.device import Scratch
from gpuclust.backend.interface.distances import TakeTile

# A batch holds float64 reduced distances, up to four temporaries like them, and the result.
_SCRATCH_PER_PAIR = 48
# Small enough to leave Ctrl-C its turn, large enough to fill a GPU.
_MOST_PAIRS, _MOST_OPERATIONS = 2**24, 2**31


def values_per_row(X: Array) -> int:
    """Return the width of dense rows, or the mean number of entries in sparse ones, at least 1."""
    return max(-(-X.size // max(X.shape[0], 1)), 1)


def pair_slices(
    backend: Scratch, stage: str, n: int, others: Array, pair_cost: int | None = None
) -> Iterator[tuple[int, int]]:
    """Cut `n` points into slices whose distances to all `others` fit the budget.

    `pair_cost` is in coordinate operations. None means one for each value of a row.
    """
    affordable = _MOST_OPERATIONS // (pair_cost or values_per_row(others))
    pairs = min(backend.scratch_bytes() // _SCRATCH_PER_PAIR, _MOST_PAIRS, affordable)
    return progress.slices(stage, n, max(pairs // len(others), 1))


def distance_batches(
    backend: Scratch,
    measure: Callable[[Array, Array], Array],
    X: Array,
    Y: Array | None,
    pair_cost: int,
    take: TakeTile,
) -> None:
    """Compute `DistancePrimitives.in_tiles` with a function that measures two sets of points."""
    columns, xp = X if Y is None else Y, backend.xp
    for start, stop in pair_slices(backend, "distances", len(X), columns, pair_cost):
        distances = measure(X[start:stop], columns)
        if Y is None:  # under cosine, a zero row would not be at 0 from itself
            distances[xp.arange(stop - start), xp.arange(start, stop)] = 0.0
        take(slice(start, stop), slice(None), distances)
