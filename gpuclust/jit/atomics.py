"""Counters that many threads read and advance at once."""

from typing import Any

from numba import types

from gpuclust.jit import internals
from gpuclust.jit.compiler import instruction


@instruction
def fetch_add(_: Any, counters: Any, place: Any, amount: Any) -> Any:
    """Add to `counters[place]` atomically, and return its former value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = internals.element_pointer(context, builder, counters, *arguments[:2])
        return builder.atomic_rmw("add", slot, arguments[2], "seq_cst")

    return counters.dtype(counters, types.intp, counters.dtype), generate


@instruction
def fetch(_: Any, counters: Any, place: Any) -> Any:
    """Read `counters[place]` afresh. What threads wrote before they added to it is visible then."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = internals.element_pointer(context, builder, counters, *arguments)
        kind = context.get_value_type(counters.dtype)
        return builder.load_atomic(slot, "seq_cst", counters.dtype.bitwidth // 8, typ=kind)

    return counters.dtype(counters, types.intp), generate


@instruction
def exchange(_: Any, counters: Any, place: Any, expected: Any, value: Any) -> Any:
    """Set `counters[place]` to `value` if it is as `expected`, atomically. Tell whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = internals.element_pointer(context, builder, counters, *arguments[:2])
        return builder.extract_value(builder.cmpxchg(slot, *arguments[2:], "seq_cst"), 1)

    return types.boolean(counters, types.intp, counters.dtype, counters.dtype), generate


@instruction
def publish(_: Any, counters: Any, place: Any, value: Any) -> Any:
    """Set `counters[place]`. A thread that reads the value sees what this one wrote before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = internals.element_pointer(context, builder, counters, *arguments[:2])
        builder.store_atomic(arguments[2], slot, "release", counters.dtype.bitwidth // 8)

    return types.void(counters, types.intp, counters.dtype), generate
