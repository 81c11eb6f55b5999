"""Arithmetic that keeps track of its own rounding: each number comes with a radius that holds the true value."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.numerics.exact import ROUNDOFF, UNDERFLOW, halves, on_grid, roundings, two_product, two_sum
from svmqp.storage import Stored

GROWTH = 1 + 2.0**-20
"""A radius is itself computed in float64. This factor covers that, for sums of up to 10⁹ terms."""


@dataclass(frozen=True, eq=False)
class Ball(Stored):
    """An array of real numbers, each within `radius` of `middle + remainder`.

    `remainder` holds the digits that come after the last one of `middle`, which gives about 32 digits in all. The
    operators return a ball that holds the result for all numbers in their operands. Overflow gives NaN.
    """

    middle: Array
    remainder: Array
    radius: Array

    __array_ufunc__ = None  # so that an array times a ball reaches __rmul__

    @staticmethod
    def of(value: Any, radius: Any = 0.0) -> "Ball":
        """Return the ball about some floats. A ball is returned as it is."""
        if isinstance(value, Ball):
            return value
        middle = np.asarray(value, dtype=float)
        zero = np.zeros(middle.shape)
        return Ball(middle, zero, zero + GROWTH * radius)

    @staticmethod
    def of_fractions(values: Sequence[Fraction]) -> "Ball":
        """Return a vector that holds the given fractions."""
        middle = np.array([float(value) for value in values])
        remainder = np.array([float(value - Fraction(first)) for value, first in zip(values, middle, strict=True)])
        return Ball(middle, remainder, GROWTH * ROUNDOFF * np.abs(remainder) + UNDERFLOW)

    @staticmethod
    def of_sum(first: Array, second: Array, radius: Array) -> "Ball":
        """Return the ball about the exact sum of two floats."""
        return Ball(*two_sum(first, second), GROWTH * radius)

    @staticmethod
    def joined(balls: Sequence["Ball"], axis: int = 0) -> "Ball":
        """Concatenate some balls."""
        return Ball(*(np.concatenate(parts, axis) for parts in zip(*(ball.parts for ball in balls), strict=True)))

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.middle, self.remainder, self.radius

    @property
    def T(self) -> "Ball":
        return Ball(*(part.T for part in self.parts))

    @property
    def low(self) -> Array:
        """A float that is at most the true value."""
        return np.nextafter(self.middle - self.error, -np.inf)

    @property
    def high(self) -> Array:
        """A float that is at least the true value."""
        return np.nextafter(self.middle + self.error, np.inf)

    @property
    def error(self) -> Array:
        """The furthest that `middle` can be from the true value."""
        return GROWTH * (np.abs(self.remainder) + self.radius)

    @property
    def magnitude(self) -> Array:
        """A float that is at least the true absolute value."""
        return GROWTH * (np.abs(self.middle) + self.radius)

    def widened(self, by: Any) -> "Ball":
        return Ball(self.middle, self.remainder, GROWTH * (self.radius + by))

    def reshape(self, *shape: Any) -> "Ball":
        return Ball(*(part.reshape(*shape) for part in self.parts))

    def replaced(self, where: Any, values: Any) -> "Ball":
        """Return a copy with other values at some places."""
        copies = [np.array(part) for part in self.parts]
        for copy, part in zip(copies, Ball.of(values).parts, strict=True):
            copy[where] = part
        return Ball(*copies)

    def __getitem__(self, where: Any) -> "Ball":
        return Ball(*(part[where] for part in self.parts))

    def __neg__(self) -> "Ball":
        return Ball(-self.middle, -self.remainder, self.radius)

    def __add__(self, other: Any) -> "Ball":
        other = Ball.of(other)
        total, lost = two_sum(self.middle, other.middle)
        rounding = roundings(2) * (np.abs(lost) + np.abs(self.remainder) + np.abs(other.remainder))
        return Ball.of_sum(total, lost + self.remainder + other.remainder, self.radius + other.radius + rounding)

    def __sub__(self, other: Any) -> "Ball":
        return self + -Ball.of(other)

    def __rsub__(self, other: Any) -> "Ball":
        return -self + other

    def __mul__(self, other: Any) -> "Ball":
        other = Ball.of(other)
        product, lost = two_product(self.middle, other.middle)
        small = lost + (self.middle * other.remainder + self.remainder * other.middle)
        # Each of those three terms is at most u·|product|. Their four roundings and the term left out make 8u².
        rounding = 8 * ROUNDOFF**2 * np.abs(product) + UNDERFLOW
        inherited = np.abs(self.middle) * other.radius + self.radius * (np.abs(other.middle) + other.radius)
        return Ball.of_sum(product, small, inherited + rounding)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Ball":
        """Divide by a positive number. A guess q is off by (a − q·b)/b."""
        other = Ball.of(other)
        guess = Ball.of(self.middle / other.middle)
        guess = guess + (self - guess * other).middle / other.middle
        return guess.widened((self - guess * other).magnitude / np.maximum(other.low, 0.0))

    def sqrt(self) -> "Ball":
        """Return the root of a positive number. A guess q is off by at most |a − q²|/q."""
        guess = Ball.of(np.sqrt(self.middle))
        guess = guess + (self - guess * guess).middle / (2 * guess.middle)
        return guess.widened((self - guess * guess).magnitude / guess.low)

    def sum(self, axis: int | None = None) -> "Ball":
        """Add up the entries. Their leading bits add exactly, so only the sum of the others is rounded."""
        leading = on_grid(self.middle, np.abs(self.middle).sum(axis, keepdims=True))
        rest = (self.middle - leading) + self.remainder
        count = self.middle.size if axis is None else self.middle.shape[axis]
        rounding = roundings(count + 1) * np.abs(rest).sum(axis)
        return Ball.of_sum(leading.sum(axis), rest.sum(axis), self.radius.sum(axis) + rounding)

    def sum_of_squares(self) -> "Ball":
        """Add up the squares of all entries, to about 20 digits. That is several times as quick as a product's 32."""
        head, tail = halves(self.middle)
        squares = head * head  # exact
        rest = tail * (head + self.middle) + 2 * self.middle * self.remainder
        # The rest is at most 2⁻²⁵ of a square. The other half of 2⁻²⁴ covers the square of the remainder.
        rounding = roundings(3) * 2.0**-24 * squares + UNDERFLOW
        inherited = self.radius * (2 * np.abs(self.middle) + self.radius)
        return Ball(squares, rest, inherited + rounding).sum()
