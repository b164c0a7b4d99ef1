"""A counter that many threads advance at once."""

from typing import Any

from numba import types

from gpuclust.jit import internals
from gpuclust.jit.compiler import instruction


@instruction
def fetch_add(_: Any, counters: Any, place: Any, amount: Any) -> Any:
    """Add to `counters[place]` atomically, and return its former value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = internals.element_pointer(context, builder, counters, *arguments[:2])
        return builder.atomic_rmw("add", slot, arguments[2], "monotonic")

    return counters.dtype(counters, types.intp, counters.dtype), generate
