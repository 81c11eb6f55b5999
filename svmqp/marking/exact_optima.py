"""Every optimal λ in exact arithmetic.

A certificate bounds the objective. Where two points are nearly tied, a λ that is far from the optimal one can have the
same objective to every digit of float64. Fractions tell the two apart.
"""

from fractions import Fraction

import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.exact import pivoting
from svmqp.routes.exact.numbers import Scaled, as_fractions
from svmqp.routes.exact.solution import ExactSolution, Rational

WRITTEN_DIGITS, WRITTEN_DENOMINATOR = 14, 10**6
"""A number with more digits, unless it is such a simple fraction, is taken to be a rounding of something like √3/2."""


class ExactOptima:
    """The optima of a problem whose numbers are read as they print. Its arrays have the points that have weight."""

    def __init__(self, problem: Problem, rational: Rational, solution: ExactSolution) -> None:
        self.problem, self.solution, self._rational = problem, solution, rational
        self._lam = np.array(solution.lam)[problem.space.rows]
        self.scores = pivoting.scores(rational.K, rational.y * self._lam)
        self.excess = rational.y * (self.scores + solution.b) - 1
        self.is_on_margin = self.excess == 0

    def has_lam(self, lam: Array, allowed: Array) -> bool:
        """Whether some optimal λ is within `allowed` of `lam`, entry by entry.

        Only the multipliers on the margin can move. A move d of y∘λ that keeps 1ᵀd = 0 lowers the dual objective by
        ½dᵀKd. So find the least dᵀKd among the moves that end near `lam`, and see whether it is 0.
        """
        (_, K, y, C), rows, moving = self._rational, self.problem.space.rows, self.is_on_margin
        if np.delete(np.abs(lam) > allowed, rows).any():
            return False
        given, error = as_fractions(lam[rows]), as_fractions(allowed[rows])
        least, most = np.maximum(given - error, 0) - self._lam, np.minimum(given + error, C) - self._lam
        may_stay = (least <= 0) & (most >= 0)
        if may_stay.all():
            return True
        if (least > most).any() or not may_stay[~moving].all():
            return False
        low, high = np.where(y > 0, least, -most)[moving], np.where(y > 0, most, -least)[moving]
        bias, zero = bool(self.problem.form.biases), np.full(len(low), Fraction(0))
        if bias and not low.sum() <= 0 <= high.sum():
            return False
        block = Scaled(K.integers[np.ix_(moving, moving)], K.denominator)
        d = pivoting.maximize(block, zero, low, high, bias, np.minimum(np.maximum(zero, low), high))
        return not pivoting.scores(block, d).any()


def was_rounded(rational: Rational) -> bool:
    """Whether some number has so many digits that it stands for another. Rounding breaks ties that were meant."""
    values = {value for value in [*rational.X.flat, *rational.upper] if isinstance(value, Fraction)}
    return any(
        value.denominator > WRITTEN_DENOMINATOR and value != Fraction(f"{float(value):.{WRITTEN_DIGITS}g}")
        for value in values
    )
