"""Powers and quotients of the float32 vectors of `vectors`, which every device rounds alike."""

from typing import Any

from llvmlite import ir

from gpuclust.jit.compiler import instruction


@instruction
def quotients(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda context, builder, signature, operands: builder.fdiv(*operands)


@instruction
def rough_powers(_: Any, x: Any, b: Any) -> Any:
    """Do `gpuclust.backend.reference.layout.rough_power` in each lane."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        floats = operands[0].type
        integers = ir.VectorType(ir.IntType(32), floats.count)
        add, subtract, multiply = builder.fadd, builder.fsub, builder.fmul
        floor = builder.module.declare_intrinsic(
            f"llvm.floor.v{floats.count}f32", fnty=ir.FunctionType(floats, [floats])
        )

        def number(value: float) -> Any:
            return floats([value] * floats.count)

        def bulge(t: Any) -> Any:
            fraction = subtract(t, builder.call(floor, [t]))
            return multiply(number(0.345), multiply(fraction, subtract(number(1), fraction)))

        bits = builder.sitofp(builder.bitcast(operands[0], integers), floats)
        t = subtract(multiply(bits, number(2.0**-23)), number(127))
        t = multiply(operands[1], add(t, bulge(t)))
        for inside, bound in ((">", number(-60)), ("<", number(60))):
            t = builder.select(builder.fcmp_ordered(inside, t, bound), t, bound)
        bits = multiply(add(subtract(t, bulge(t)), number(127)), number(2.0**23))
        return builder.bitcast(builder.fptosi(bits, integers), floats)

    return x(x, x), generate
