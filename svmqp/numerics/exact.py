"""Float64 operations that lose nothing, and the size of what the ordinary ones lose.

A rounded sum or product differs from the true one by another float, which a few more operations find. See T. Ogita,
S. Rump and S. Oishi, "Accurate sum and dot product", SIAM J. Sci. Comput. 26 (2005).
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.numerics.arrays import Array

ROUNDOFF = 2.0**-53
"""The largest relative error of one float64 operation."""
UNDERFLOW = 1e-290
"""Close to zero a product loses digits whatever is done, but never more than this."""
SPLITTER = 2.0**27 + 1
"""Multiplying by this cuts the 53 bits of a float in half."""


def roundings(count: Any) -> Any:
    """Return the largest relative error of `count` operations in a row, γₙ = nu/(1 − nu).

    A sum of n products, taken in any order, is within γₙ·Σ|terms| of the truth. See N. Higham, "Accuracy and
    Stability of Numerical Algorithms" (2002), section 3.1.
    """
    return count * ROUNDOFF / (1 - count * ROUNDOFF)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded a + b, and exactly what the rounding lost."""
    total = a + b
    part_of_b = total - a
    return total, (a - (total - part_of_b)) + (b - part_of_b)


def halves(a: Array) -> tuple[Array, Array]:
    """Write a = head + tail with at most 26 bits in each, so that any product of two halves is exact."""
    scaled = SPLITTER * a
    head = scaled - (scaled - a)
    return head, a - head


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded a·b, and exactly what the rounding lost."""
    product = a * b
    (a_head, a_tail), (b_head, b_tail) = halves(a), halves(b)
    return product, (((a_head * b_head - product) + a_head * b_tail) + a_tail * b_head) + a_tail * b_tail


def on_grid(a: Array, size: Array, bits: int = 51) -> Array:
    """Round each of `a` to a grid so coarse that any number up to `size` has about `bits` bits on it.

    What is cut off is itself a float. If `size` is at least Σ|a|, the rounded values add up with no error. A size
    that has overflowed has no grid, and gives NaN.
    """
    shift = np.ldexp(np.where(size < np.inf, 1.0, np.nan), np.frexp(size)[1] + (53 - bits))
    return (shift + a) - shift


def exact_sum(values: Array) -> Fraction:
    """Return the sum of some finite floats as a fraction."""
    terms, total = values[values != 0].tolist(), Fraction(0)
    while part := math.fsum(terms):  # fsum rounds only once, so each pass finds the next 53 bits
        total += Fraction(part)
        terms.append(-part)
    return total
