"""A student's answer, and how far each of its numbers may lie from an optimum."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import DataError
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.problem import Problem
from svmqp.routes.given_answer import as_answer_array, as_multipliers

FEWEST_DIGITS = 2
"""A vector with fewer digits than this in its largest entry is too rough to count as a rounding of anything."""


class Answer(NamedTuple):
    """What the student gave, checked. A part that was left out is None."""

    lam: Array | None
    w: Array | None
    b: float | None

    @staticmethod
    def checked(problem: Problem, lam: Any, w: Any, b: Any) -> "Answer":
        if lam is None and w is None and b is None:
            raise DataError("There is no answer to grade. Give lam, w or b, or several of them.")
        return Answer(
            None if lam is None else as_multipliers(problem, lam),
            None if w is None else as_answer_array(w, "w", [(problem.space.features.shape[1],)]),
            None if b is None else float(as_answer_array(b, "b", [(1,)])[0]),
        )

    @property
    def parts(self) -> list[str]:
        """The names of the parts that were given, in the order in which they are worked out."""
        return [name for name, value in self._asdict().items() if value is not None]


class Tolerance(NamedTuple):
    """The meaning of "within rtol". A `rough` tolerance also lets through a rounding to too few digits."""

    rtol: float
    rough: bool = False

    def of_vector(self, given: Array, harmless: Array) -> Array:
        """Return the error that each entry may have.

        It is at most rtol of the largest entry. That alone would say nothing of a small entry, which can still decide
        the classifier. So an entry must also be within rtol of its own size or of its `harmless` size, or else be
        correctly rounded to something other than zero.
        """
        share = self.rtol / (1 + self.rtol)  # this share of what was given is at most rtol of the optimum
        rounding = half_of_last_place(given)
        own = np.maximum(share * np.maximum(np.abs(given), harmless), np.where(given != 0, rounding, 0.0))
        allowed = np.minimum(own, share * largest(given))
        return np.maximum(allowed, rounding) if self.rough else allowed

    def of_bias(self, given: float) -> float:
        """Return the error that b may have. A b near zero is measured against the margin, which is 1."""
        allowed = self.rtol * max(abs(given) / (1 + self.rtol), 1.0)
        return max(allowed, half_of_last_place(np.array([given]))) if self.rough else allowed


def half_of_last_place(values: Array) -> float:
    """Return the most that rounding can have changed these numbers: 0.0005 for (2.5, 7.333)."""
    decimals = max(0, *(-int(Decimal(repr(float(value))).normalize().as_tuple().exponent) for value in values))
    unit = 10.0**-decimals
    return unit / 2 if largest(values) >= unit * 10 ** (FEWEST_DIGITS - 1) else 0.0
