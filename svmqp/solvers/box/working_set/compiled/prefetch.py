"""Ask for memory before it is needed. Points that are visited in a random order would each wait for theirs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FOR_READING, EVERY_CACHE, DATA = 0, 3, 1
"""The options of LLVM's instruction."""


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load the cache line at a flat index of a contiguous array. It changes no result."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        options = [cgutils.int32_t(option) for option in (FOR_READING, EVERY_CACHE, DATA)]
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind), [address, *options])

    return types.void(array, types.intp), emit
