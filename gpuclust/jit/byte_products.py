"""Dot products of bytes, by the instruction that multiplies and adds four in each 32-bit lane.

x86 has it as `vpdpbusd`, in AVX-512 VNNI and AVX-VNNI. AVX2 takes three instructions, at twice the
rate of float32 and for a smaller range. Elsewhere the same sums come from portable code, which is
right but slower than float32.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types

from gpuclust.jit import internals
from gpuclust.jit.compiler import instruction
from gpuclust.jit.vectors import WIDTH

_FEATURES = internals.processor_features()
_WIDE = "+avx512vnni" in _FEATURES
_VNNI = _WIDE or "+avxvnni" in _FEATURES
_IN_PAIRS = not _VNNI and "+avx2" in _FEATURES
# AVX-512 without VNNI multiplies float32 as fast as AVX2 does bytes.
IS_FAST = _VNNI or (_IN_PAIRS and "+avx512f" not in _FEATURES)
"""Whether the processor multiplies bytes faster than float32."""
LARGEST = 79 if _IN_PAIRS else 127
"""Of a signed byte, and of an unsigned one less 128. AVX2 adds two products in 15 bits."""

TILE_ROWS = 5 if _IN_PAIRS else 6
_LANES, _VECTORS = (16, 4) if _WIDE else (8, 2)
PANEL = _LANES * _VECTORS
"""The points of a tile. Its sums take 24 of AVX-512's 32 registers, or 10 to 12 of AVX's 16."""
NARROW_ROWS = 10 if _WIDE else TILE_ROWS
"""The rows of a tile of only `WIDTH` points, which wastes less on small groups."""

# At import, since a loop from the disk cache brings its assembly into a new one that calls it.
binding.initialize_native_asmparser()

_I32 = ir.IntType(32)
_SUMS = ir.VectorType(_I32, _LANES)


def _products(n_rows: int, n_points: int) -> Callable[..., Any]:
    """Return the instruction that multiplies rows of unsigned bytes by a panel of signed ones.

    All its arrays but the int64 `offsets` are C-contiguous int32, of which each holds four bytes.
    Row r begins at `offsets[r]` in the flat `rows`, and `panel` has the shape (step, point).
    `out[r, point]` becomes `starts[point]` plus the products of the first `steps` words.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(number: int, offset: Any) -> Any:
            kind, array = signature.args[number], arguments[number]
            offset = ir.IntType(64)(offset) if isinstance(offset, int) else offset
            return internals.element_pointer(context, builder, kind, array, offset)

        def vectors(first: Any) -> list[Any]:
            base = builder.bitcast(first, _SUMS.as_pointer())
            return [builder.gep(base, [_I32(v)]) for v in range(n_points // _LANES)]

        own = [address(0, builder.load(address(1, r))) for r in range(n_rows)]
        initial = [builder.load(each, align=4) for each in vectors(address(4, 0))]
        sums = [[internals.variable(builder, each) for each in initial] for _ in own]
        with internals.counted_loop(builder, arguments[3]) as step:
            words = vectors(address(2, builder.mul(step.index, step.index.type(n_points))))
            words = [builder.load(each, align=4) for each in words]
            for row, slots in zip(own, sums, strict=True):
                word = builder.load(builder.gep(row, [step.index]))
                first = builder.insert_element(_SUMS(None), word, _I32(0))
                filled = builder.shuffle_vector(first, first, _SUMS([0] * _LANES))
                for slot, signed in zip(slots, words, strict=True):
                    builder.store(_add_products(builder, builder.load(slot), filled, signed), slot)
        for r, slots in enumerate(sums):
            for slot, place in zip(slots, vectors(address(5, r * n_points)), strict=True):
                builder.store(builder.load(slot), place, align=4)

    def multiply(
        _: Any, rows: Any, offsets: Any, panel: Any, steps: Any, starts: Any, out: Any
    ) -> Any:
        return types.void(rows, offsets, panel, types.int64, starts, out), generate

    return instruction(multiply)


tile_products = _products(TILE_ROWS, PANEL)
narrow_products = _products(NARROW_ROWS, WIDTH)


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    # As assembly, since LLVM has changed the signatures of its intrinsics.
    if _IN_PAIRS:
        kind, ones = ir.FunctionType(_SUMS, [_SUMS] * 4), _SUMS([0x10001] * _LANES)
        text = "vpmaddubsw $3, $2, %ymm15; vpmaddwd $4, %ymm15, %ymm15; vpaddd %ymm15, $0, $0"
        operands = [sums, unsigned, signed, ones]
        return builder.asm(kind, text, "=x,0,x,x,x,~{ymm15}", operands, side_effect=False)
    if _VNNI:
        text = ("" if _WIDE else "{vex} ") + "vpdpbusd $3, $2, $0"
        kind, registers = ir.FunctionType(_SUMS, [_SUMS] * 3), "=v,0,v,v" if _WIDE else "=x,0,x,x"
        return builder.asm(kind, text, registers, [sums, unsigned, signed], side_effect=False)
    for byte in range(4):
        left, right = _SUMS([8 * byte] * _LANES), _SUMS([24] * _LANES)
        a = builder.lshr(builder.shl(unsigned, left), right)
        sums = builder.add(sums, builder.mul(a, builder.ashr(builder.shl(signed, left), right)))
    return sums
