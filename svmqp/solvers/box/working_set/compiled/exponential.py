"""The solver's 2ˣ, on all lanes at once."""

import math
from typing import Any

from numba.extending import intrinsic

from svmqp.solvers.box.working_set.compiled.lanes import INTEGERS, LANES, REALS, constant, emit_fma

LOWEST = -500.0
"""Smaller powers are raised to this one. It is as good as zero, and keeps products clear of slow subnormal numbers."""
DEGREE = 12
"""With |x − k| ≤ ½, the Taylor series is within rounding of its sum at this degree."""
FRACTION_BITS, EXPONENT_BIAS = 52, 1023
"""The layout of a float64."""
SHIFTER = 1.5 * 2**FRACTION_BITS + EXPONENT_BIAS
"""Adding this rounds x to the nearest integer k, and leaves the exponent field of 2ᵏ in the low bits of the sum."""


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """Return 2ˣ for x ≤ 1000, to within two roundings, as 2ᵏ times a Taylor series in x − k. It is at least 2⁻⁵⁰⁰."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floor, shifter = constant(LOWEST), constant(SHIFTER)
        x = builder.select(builder.fcmp_ordered(">", args[0], floor), args[0], floor)
        shifted = builder.fadd(x, shifter)
        fraction = builder.fsub(x, builder.fsub(shifted, shifter))
        series, *lower = (constant(math.log(2) ** k / math.factorial(k)) for k in range(DEGREE, -1, -1))
        for coefficient in lower:
            series = emit_fma(builder, series, fraction, coefficient)
        power = builder.shl(builder.bitcast(shifted, INTEGERS), constant(FRACTION_BITS, INTEGERS))
        return builder.fmul(series, builder.bitcast(power, REALS))

    return LANES(LANES), emit
