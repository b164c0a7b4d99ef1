"""A matrix of lengths in batches of whole rows, for any way of measuring them."""

from collections.abc import Callable

from gpuclust.backend import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.pairs import TakeTile

# A batch holds float64 reduced distances, up to three temporaries like them, and the result.
_SCRATCH_PER_PAIR = 40
# Small enough to leave Ctrl-C its turn, large enough to fill a GPU.
_MOST_PAIRS, _MOST_OPERATIONS = 2**24, 2**31


def length_batches(
    backend: Backend,
    measure: Callable[[Array, Array], Array],
    X: Array,
    Y: Array | None,
    pair_cost: int,
    take: TakeTile,
) -> None:
    """Do `Backend.length_tiles` with a function that returns new lengths between two sets."""
    columns, xp = X if Y is None else Y, backend.xp
    budget = backend.scratch_bytes() // _SCRATCH_PER_PAIR
    pairs = min(budget, _MOST_PAIRS, _MOST_OPERATIONS // pair_cost)
    for start, stop in progress.slices("distances", len(X), max(pairs // len(columns), 1)):
        lengths = measure(X[start:stop], columns)
        if Y is None:  # as a zero row under cosine would not be otherwise
            lengths[xp.arange(stop - start), xp.arange(start, stop)] = 0.0
        take(slice(start, stop), slice(None), lengths)
