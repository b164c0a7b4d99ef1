"""Eight exact distances at once, each with the bits of `formulas.squared_distance`.

A distance must be summed from left to right, so its terms cannot share a vector. Eight points'
squares are therefore transposed, eight columns at a time, and each lane sums for one point.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpuclust.jit import internals
from gpuclust.jit.compiler import inlined, instruction
from gpuclust.jit.vectors import transposed

GROUP = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), GROUP)
_I64 = ir.IntType(64)


@inlined
def squared_distances(
    query: np.ndarray, points: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` for the first `GROUP` of the int64 `rows`, and start to load the second `GROUP`.

    All arrays are C-contiguous.
    """
    width = len(query)
    _sum_blocks(query, points, rows, width, sums)
    for column in range(width - width % GROUP, width):
        for slot in range(GROUP):
            sums[slot] += (np.float64(query[column]) - np.float64(points[rows[slot], column])) ** 2


@instruction
def _sum_blocks(_: Any, query: Any, points: Any, rows: Any, width: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(number: int, offset: Any) -> Any:
            kind, array = signature.args[number], arguments[number]
            return internals.element_pointer(context, builder, kind, array, offset)

        def doubles(number: int, first: Any) -> Any:
            kind = ir.VectorType(context.get_value_type(signature.args[number].dtype), GROUP)
            values = builder.load(builder.bitcast(first, kind.as_pointer()), align=4)
            return values if kind == _DOUBLES else builder.fpext(values, _DOUBLES)

        numbers = [builder.load(address(2, _I64(slot))) for slot in range(2 * GROUP)]
        starts = [address(1, builder.mul(number, arguments[3])) for number in numbers]
        total = internals.variable(builder, _DOUBLES(None))
        with internals.counted_loop(builder, builder.udiv(arguments[3], _I64(GROUP))) as block:
            column = builder.mul(block.index, _I64(GROUP))
            own, places = doubles(0, address(0, column)), [builder.gep(s, [column]) for s in starts]
            for place in places[GROUP:]:
                internals.prefetch(builder, builder.ptrtoint(place, _I64))
            differences = [builder.fsub(own, doubles(1, place)) for place in places[:GROUP]]
            for each in transposed(builder, differences):
                builder.store(builder.fadd(builder.load(total), builder.fmul(each, each)), total)
        out = builder.bitcast(address(4, _I64(0)), _DOUBLES.as_pointer())
        builder.store(builder.load(total), out, align=8)

    return types.void(query, points, rows, types.int64, sums), generate
