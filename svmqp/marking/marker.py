"""Decide whether an answer is right, and if it is not, choose the simplest explanation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp.certificate.solution import DualSolution
from svmqp.errors import DataError, NotSeparableError, SolveError, TooLargeError, without_warnings
from svmqp.inputs.parameters import as_number
from svmqp.marking import mistakes
from svmqp.marking.answer import Answer, Tolerance
from svmqp.marking.feedback import Grade, broken_conditions, feedback
from svmqp.marking.mistakes import MISSTATEMENTS, Explanation, Misstatement
from svmqp.marking.optima import Optima
from svmqp.marking.reference import certified, in_fractions
from svmqp.problem.problem import Problem
from svmqp.routes.exact.solution import ExactSolution

MAX_POINTS = 1_000
"""The search among the optimal λ is a dense linear program, with up to this many variables."""
SMALLEST_RTOL = 1e-8
"""The optimum that an answer is compared with is certified to this tolerance, and no further."""


class Marker:
    """Grades answers to one SVM. `solve(C, bias)` solves its dual with those two changed, and runs once for each."""

    def __init__(
        self, problem: Problem, solve: Callable[[float, bool], DualSolution], exact: Callable[[], ExactSolution]
    ) -> None:
        if len(problem.sample) > MAX_POINTS:
            raise TooLargeError(
                f"grade() takes at most {MAX_POINTS:,} points, and this has {len(problem.sample):,}. "
                "certify() judges an answer at any size."
            )
        self._problem, self._solve = problem, solve
        self._solved: dict[tuple[float, bool], Optima] = {}
        if reference := in_fractions(problem, exact):
            self._solved[self._key(Misstatement())] = Optima(reference)

    def grade(self, lam: Any, w: Any, b: Any, rtol: float) -> Grade:
        if not SMALLEST_RTOL <= as_number(rtol, "rtol") < 1:
            raise DataError(f"rtol must be at least {SMALLEST_RTOL:g} and below 1, but is {float(rtol):g}.")
        answer, tolerance = Answer.checked(self._problem, lam, w, b), Tolerance(float(rtol))
        optima = self._optima(Misstatement())
        with np.errstate(over="ignore", invalid="ignore"):  # an absurdly large answer fails every comparison
            wrong = [part for part in answer.parts if not _is_right(part, answer, optima, tolerance)]
            found = self._explain(answer, wrong, tolerance) if wrong else []
            hints = broken_conditions(answer, wrong, optima, tolerance)
        return feedback(answer.parts, wrong, found, hints, tolerance.rtol)

    def _key(self, stated: Misstatement) -> tuple[float, bool]:
        return self._problem.parameters["C"] * stated.C_factor, bool(self._problem.form.biases) and stated.balance

    def _optima(self, stated: Misstatement) -> Optima:
        if (key := self._key(stated)) not in self._solved:
            with without_warnings():
                self._solved[key] = Optima(certified(self._solve(*key)))
        return self._solved[key]

    def _explain(self, answer: Answer, wrong: list[str], tolerance: Tolerance) -> list[Explanation]:
        """Return the explanations that cover most of the answer with the fewest mistakes."""
        truth = self._optima(Misstatement())
        solved = [(Misstatement(), truth)]
        for stated in MISSTATEMENTS:
            try:
                solved.append((stated, self._optima(stated)))
            except (NotSeparableError, SolveError):  # it has no optimum, so no student has found one
                continue

        def made(tolerance: Tolerance) -> list[Explanation]:
            return [found for each in solved for found in mistakes.explanations(answer, *each, tolerance)]

        def fitting(candidates: list[Explanation]) -> list[Explanation]:
            needed = answer.parts[: answer.parts.index(wrong[0]) + 1]  # later parts may only have inherited the error
            return [found for found in candidates if found.mistakes and set(needed) <= set(found.parts)]

        def too_rough() -> list[Explanation]:
            rough = tolerance._replace(rough=True)
            found = [Explanation((*each.mistakes, "few-digits"), each.parts) for each in made(rough)]
            return [*found, mistakes.carried_rounding(answer, truth, rough)]

        def simplest(candidates: list[Explanation]) -> list[Explanation]:
            ranks = [(len(set(wrong) - set(each.parts)), len(each.mistakes)) for each in candidates]
            return [each for each, rank in zip(candidates, ranks, strict=True) if rank == min(ranks)]

        if found := simplest(fitting(made(tolerance))):
            return found
        found = simplest(fitting(too_rough()))
        only_rounded = any(each.mistakes == ("few-digits",) for each in found)
        if wrong[0] == answer.parts[0] and not only_rounded:  # a rough match to another mistake may be chance
            found += fitting([mistakes.stopped_early(answer, truth, tolerance)])
        return found


def _is_right(part: str, answer: Answer, optima: Optima, tolerance: Tolerance) -> bool:
    """Any optimal λ goes with any optimal b, so each part is judged by itself."""
    if part == "lam" and answer.lam is not None:
        return optima.lam_near(answer.lam, tolerance) is not None
    if part == "w" and answer.w is not None:
        return optima.has_w(answer.w, tolerance)
    assert answer.b is not None
    low, high = optima.bias_interval
    return bool(low - tolerance.of_bias(answer.b) <= answer.b <= high + tolerance.of_bias(answer.b))
