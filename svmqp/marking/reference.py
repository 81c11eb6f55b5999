"""The one optimum that answers are marked against: exact for a small problem, and otherwise certified."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.certificate.solution import DualSolution
from svmqp.errors import SolveError
from svmqp.marking.exact_optima import ExactOptima
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.finish import AT_THE_LIMIT


class Reference(NamedTuple):
    """An optimum, with its scores f(xᵢ) before the bias. `exact` is there if it was rounded from fractions."""

    problem: Problem
    lam: Array
    scores: Array
    bias_interval: tuple[float, float]
    w: Callable[[], Array]
    exact: ExactOptima | None = None


def certified(solution: DualSolution) -> Reference:
    """Take a solution in float64, if it has a certificate."""
    if not solution.certificate.ok:
        raise SolveError(f"Nothing can be graded, as the optimum itself is not certified. {AT_THE_LIMIT}")
    interval = solution.bias_interval or (solution.b, solution.b)
    return Reference(solution.problem, solution.lam, solution.candidate.w.scores.middle, interval, lambda: solution.w)


def from_fractions(exact: ExactOptima) -> Reference:
    """Round an exact solution to float64."""
    problem, solution = exact.problem, exact.solution
    lam, scores = np.array(solution.lam, dtype=float), np.zeros(len(solution.lam))
    scores[problem.space.rows] = exact.scores

    def w() -> Array:
        if solution.w is None:
            return problem.space.to_w(problem.recover(lam).u)
        return np.array(solution.w, dtype=float)

    low, high = map(float, solution.bias_interval)
    return Reference(problem, lam, scores, (low, high), w, exact)
