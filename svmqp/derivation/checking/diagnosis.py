"""Name the slip in a refuted dual from numbers alone, where its terms could not be compared with the derived dual's.

Each guess is a repair, such as leaving one constraint out. It is reported only if it makes the dual right on the
counterexample and on other instances too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import cvxpy as cp
import numpy as np

from svmqp.derivation.checking.experiment import DualityClaim, Trial
from svmqp.derivation.checking.recovery import numbers
from svmqp.derivation.optimum import TOLERANCE, compare, optimum
from svmqp.derivation.parsing.instances import SMALL_TRIALS
from svmqp.errors import DataError
from svmqp.solvers.cvxpy_internals import summands

WITNESSES = 6  # further instances on which a repair must work
FEWEST_REPAIRED = 3  # of all those, which the repair must change from wrong to right
MOST_PARTS = 8  # with more constraints or terms than this they come from a loop, and have no numbers to speak of
FACTORS = {
    0.0: "should not be there",
    -1.0: "has the wrong sign",
    2.0: "should be twice as large",
    0.5: "should be half as large",
}
Repair = Callable[[cp.Problem], cp.Problem]


def diagnosed(counterexample: Trial, claim: DualityClaim) -> str:
    """A sentence that names the slip, or else says on which side to look for it."""
    trials = [counterexample]
    for data in islice(claim.instances(rounds=1), len(SMALL_TRIALS), len(SMALL_TRIALS) + 3 * WITNESSES, 3):
        with suppress(DataError):
            trials.append(claim.trial(data))
    trials = [trial for trial in trials if trial.outcome != "undecided"]
    wrong = [trial for trial in trials if trial.outcome == "different"]
    if sentence := _by_a_number(trials):
        return sentence
    if len(wrong) >= FEWEST_REPAIRED:
        for sentence, repair in _repairs(counterexample.built[1].problem):
            if all(_is_repaired(trial, repair) for trial in trials):
                return f"{sentence}: with that change it is right wherever it was tried."
    too_good = {trial.primal.minimized() < -trial.dual.minimized() for trial in wrong}
    if too_good == {True}:
        return "Its value is too good, as when a constraint is missing or loose, or a penalty too small."
    if too_good == {False}:
        return "Its value is too poor, as when a constraint is extra or tight, or a multiplier missing."
    return "Its value is too good on some data and too poor on other, as when two things are swapped."


def _by_a_number(trials: list[Trial]) -> str | None:
    """Whether the two values always have one ratio or one difference."""
    pairs = np.array([(trial.primal.minimized(), -trial.dual.minimized()) for trial in trials]).reshape(-1, 2)
    P, D = pairs[np.isfinite(pairs).all(axis=1) & (np.abs(pairs[:, 0]) > 100 * TOLERANCE)].T
    if len(P) < FEWEST_REPAIRED or np.ptp(P) <= 100 * TOLERANCE:
        return None
    if np.ptp(D / P) <= 100 * TOLERANCE * np.abs(D / P).max() and abs(D[0] / P[0] - 1) > 100 * TOLERANCE:
        return f"Its optimum is always {np.median(D / P):.4g} times the primal's, so a factor is lost or extra."
    if np.ptp(D - P) <= 100 * TOLERANCE * np.abs(D - P).max():
        return (
            f"Its optimum is always off by {numbers(round(abs(D[0] - P[0]), 4))}, so a constant term is lost or extra."
        )
    return None


def _repairs(problem: cp.Problem) -> Iterator[tuple[str, Repair]]:
    def left_out(k: int) -> Repair:
        return lambda p: cp.Problem(p.objective, [c for i, c in enumerate(p.constraints) if i != k])

    def rescaled(k: int, factor: float) -> Repair:
        def repair(p: cp.Problem) -> cp.Problem:
            terms = [term * factor if i == k else term for i, term in enumerate(summands(p.objective.expr))]
            return cp.Problem(type(p.objective)(sum(terms)), p.constraints)

        return repair

    if len(problem.constraints) <= MOST_PARTS:
        for k in range(len(problem.constraints)):
            yield f"Constraint {k + 1} of its list should not be there", left_out(k)
    if len(terms := summands(problem.objective.expr)) <= MOST_PARTS:
        for k in range(len(terms)):
            for factor, verdict in FACTORS.items():
                yield f"Term {k + 1} of its objective {verdict}", rescaled(k, factor)


def _is_repaired(trial: Trial, repair: Repair) -> bool:
    return compare(trial.primal, optimum(repair(trial.built[1].problem))) == "equal"
