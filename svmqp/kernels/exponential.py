"""A compiled exp for large sums of Gaussian kernels. Importing this module imports numba.

NumPy vectorizes its float64 exp only with AVX-512. Elsewhere it would take most of a certificate's time. The solver has
an exp of its own, by another reduction, so that a fault in either one shows in the certificate.
"""

import math

import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.numerics.jit import compiled

LN2_HEAD, LN2_TAIL = float.fromhex("0x1.62e42ffp-1"), -4.2009150726810846e-11
"""ln 2 in two parts. The head is short, so that its product with any k is exact."""
DEGREE = 13
"""With |r| ≤ ½·ln 2, the Taylor series is within rounding of its sum at this degree."""
SERIES = tuple(1 / math.factorial(k) for k in range(DEGREE, -1, -1))
LOWEST, HIGHEST = -708.0, 710.0
"""Between these, 2ᵏ fits the exponent field of a float64. The highest gives ∞."""
FRACTION_BITS, EXPONENT_BIAS = 52, 1023
"""The layout of a float64."""
SHIFTER = 2.0**FRACTION_BITS + EXPONENT_BIAS
"""Adding this to an integer k leaves the exponent field of 2ᵏ in the low bits of the sum."""


def exp(x: Array) -> Array:
    """Return eˣ to within one unit in the last place, for |x| ≤ 708. A contiguous x is overwritten."""
    x = np.ascontiguousarray(x)
    _overwrite(x.reshape(-1))
    return x


@compiled(fastmath={"contract"})
def _overwrite(x: Array) -> None:
    """eˣ = 2ᵏ·eʳ, where k is the integer nearest to x / ln 2 and r = x − k·ln 2."""
    for i in range(len(x)):
        value = LOWEST if x[i] < LOWEST else HIGHEST if x[i] > HIGHEST else x[i]  # NaN passes
        k = np.rint(value * (1 / math.log(2)))
        r = value - k * LN2_HEAD - k * LN2_TAIL
        series = 0.0
        for coefficient in SERIES:
            series = series * r + coefficient
        exponent_bits = np.float64(k + SHIFTER).view(np.int64) << FRACTION_BITS
        x[i] = series * np.int64(exponent_bits).view(np.float64)
