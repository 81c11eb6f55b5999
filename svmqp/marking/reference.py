"""The one optimum that answers are marked against: exact where that is possible, and otherwise certified.

A certificate bounds the objective. Where two points are nearly tied, a λ that is far from the optimal one can have the
same objective to every digit of float64. Fractions tell the two apart.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from svmqp.certificate.solution import DualSolution
from svmqp.errors import DataError, NotPSDError, SolveError, TooLargeError
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.exact.solution import MOST_SHOWN, ExactSolution
from svmqp.routes.finish import AT_THE_LIMIT

WRITTEN_DIGITS, WRITTEN_DENOMINATOR = 14, 10**6
"""A number with more digits, unless it is such a simple fraction, is taken to be a rounding of something like √3/2."""


class Reference(NamedTuple):
    """An optimum, with its scores f(xᵢ) before the bias. `on_margin` has the rows with margin exactly 1, if known."""

    problem: Problem
    lam: Array
    scores: Array
    bias_interval: tuple[float, float]
    w: Callable[[], Array]
    on_margin: Array | None = None


def certified(solution: DualSolution) -> Reference:
    """Take a solution in float64, if it has a certificate."""
    if not solution.certificate.ok:
        raise SolveError(f"Nothing can be graded, as the optimum itself is not certified. {AT_THE_LIMIT}")
    interval = solution.bias_interval or (solution.b, solution.b)
    return Reference(solution.problem, solution.lam, solution.candidate.w.scores.middle, interval, lambda: solution.w)


def in_fractions(problem: Problem, solve: Callable[[], ExactSolution]) -> Reference | None:
    """Solve a small problem exactly. Return None if its numbers were rounded, as that breaks ties that were meant."""
    if len(problem.space.rows) > MOST_SHOWN:
        return None
    try:
        exact = solve()
    except (DataError, NotPSDError, TooLargeError):  # its kernel has no exact values, or it has too many features
        return None
    data, lam, space = exact.data, np.array(exact.lam, dtype=float), problem.space
    if data is None or not all(_is_written(value) for value in [*data.X.flat, *data.C] if isinstance(value, Fraction)):
        return None
    f, scores = data.K @ (data.y * np.array(exact.lam)[data.rows]), np.zeros(len(lam))
    scores[data.rows] = f

    def w() -> Array:
        return space.to_w(problem.recover(lam).u) if exact.w is None else np.array(exact.w, dtype=float)

    low, high = map(float, exact.bias_interval)
    return Reference(problem, lam, scores, (low, high), w, data.rows[f + exact.b == data.y])


def _is_written(value: Fraction) -> bool:
    return value.denominator <= WRITTEN_DENOMINATOR or value == Fraction(f"{float(value):.{WRITTEN_DIGITS}g}")
