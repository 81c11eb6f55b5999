"""A numba type for a row of float64 lanes held in vector registers, with the few operations that kernels need.

LLVM lowers it to whatever the processor has. Plain numba loops would keep these sums in memory, and call a scalar exp.
"""

import math
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else 32
"""Eight registers' worth, which is enough to hide the latency of a multiply-add."""

_REALS, _INTEGERS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _REALS)


_LANES = Lanes()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _REALS.as_pointer())


def _fma(builder: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(_REALS, [_REALS] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{WIDTH}f64"), operands
    )


def _constant(value: float, kind: Any = _REALS) -> Any:
    return ir.Constant(kind, [value] * WIDTH)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read WIDTH values of a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write WIDTH values of a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Put one value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_REALS, ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _constant(0, ir.VectorType(ir.IntType(32), WIDTH)))

    return _LANES(types.float64), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c."""
    return _LANES(_LANES, _LANES, _LANES), lambda context, builder, signature, args: _fma(builder, *args)


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """Return 2ˣ for x ≤ 1000, to within two roundings, as 2ᵏ times a Taylor series in x − k. It is at least 2⁻⁵⁰⁰."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floor, shifter = _constant(-500.0), _constant(1.5 * 2**52 + 1023)  # adding it leaves k + 1023 in the low bits
        x = builder.select(builder.fcmp_ordered(">", args[0], floor), args[0], floor)
        shifted = builder.fadd(x, shifter)
        fraction = builder.fsub(x, builder.fsub(shifted, shifter))
        series, *lower = (_constant(math.log(2) ** k / math.factorial(k)) for k in range(12, -1, -1))
        for coefficient in lower:
            series = _fma(builder, series, fraction, coefficient)
        power = builder.shl(builder.bitcast(shifted, _INTEGERS), _constant(52, _INTEGERS))
        return builder.fmul(series, builder.bitcast(power, _REALS))

    return _LANES(_LANES), emit
