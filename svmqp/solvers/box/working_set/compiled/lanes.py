"""A numba type for a row of float64 lanes held in vector registers, with the few operations that kernels need.

LLVM lowers it to whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_, _, TARGET_FEATURES = cpu_target.target_context.codegen().magic_tuple()
WIDTH = 64 if "+avx512f" in TARGET_FEATURES else 32
"""Eight registers' worth, which is enough to hide the latency of a multiply-add. Compiled code has it built in, so it
must depend only on what numba's cache is keyed on. That is the processor that numba compiles for, not the host's."""

REALS, INTEGERS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class Lanes(types.Type):
    """The numba type of WIDTH float64 values."""

    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, REALS)


LANES = Lanes()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), REALS.as_pointer())


def emit_fma(builder: Any, *operands: Any) -> Any:
    """Emit a·b + c on three LLVM vectors."""
    signature = ir.FunctionType(REALS, [REALS] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{WIDTH}f64"), operands
    )


def constant(value: float, kind: Any = REALS) -> Any:
    """Return the LLVM vector with `value` in every lane."""
    return ir.Constant(kind, [value] * WIDTH)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read WIDTH values of a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write WIDTH values of a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.intp, LANES), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Put one value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(REALS, ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, constant(0, ir.VectorType(ir.IntType(32), WIDTH)))

    return LANES(types.float64), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c."""
    return LANES(LANES, LANES, LANES), lambda context, builder, signature, args: emit_fma(builder, *args)
