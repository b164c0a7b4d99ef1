"""Makes one matrix of a column of lists of numbers, such as embeddings, as its parts arrive."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from gpuclust.files import blocks
from gpuclust.inputs.parameters import InputError


def holds_numbers(kind: Any) -> bool:
    """Tell whether a type of Arrow's is a list of numbers."""
    from pyarrow import types

    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))


def as_matrix(
    parts: Iterable[Any], types: Iterable[Any], length: int, locate: Callable[[int], str]
) -> np.ndarray:
    """Stack Arrow arrays of these `types`, with `length` lists in all. An empty list gives NaNs."""
    import pyarrow
    from pyarrow import compute

    def sizes(part: Any) -> np.ndarray:
        return compute.list_value_length(part).fill_null(0).to_numpy()

    parts, top, width = iter(parts), [], 0
    while not width and (part := next(parts, None)) is not None:
        top.append(part)
        width = int(next(filter(None, sizes(part)), 0))
    # As elsewhere, float32 serves if it holds every value of the type.
    values = [kind.value_type for kind in types]
    fits = all(each.bit_width < 32 or each == "float32" for each in values)
    dtype = np.float32 if fits else np.float64

    def matrices() -> Iterator[np.ndarray]:
        start = 0
        for part in chain(top, parts):
            lengths = sizes(part)
            if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
                raise InputError(
                    f"{locate(start + odd[0])} holds a list of {lengths[odd[0]]} numbers. Give "
                    f"every row one of the same length; the first has {width}."
                )
            values = part.flatten().cast(pyarrow.from_numpy_dtype(dtype), safe=False)
            rows = values.to_numpy(zero_copy_only=False).reshape(-1, width or 1)
            if len(rows) < len(part):
                rows, filled = np.full((len(part), width or 1), np.nan, dtype), rows
                rows[lengths > 0] = filled
            yield rows
            start += len(part)

    return blocks.stacked((length, width or 1), dtype, matrices())
