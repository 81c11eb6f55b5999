"""Solve a primal and a claimed dual on the trial instances, and shrink any instance on which they differ."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from svmqp.derivation.optimum import SMALLEST_SCALE, Agreement, Optimum, best_feasible, compare, optimum
from svmqp.derivation.parsing.calling import BuiltProblem, build
from svmqp.derivation.parsing.inputs import Data, InputTable, ProblemFunction
from svmqp.derivation.parsing.instances import SMALL_TRIALS, smaller, trials
from svmqp.errors import DataError

FEWEST_TELLING = 6  # instances with a finite optimum that is not zero
MOST_UNDECIDED = 0.15  # as a share of the instances
MOST_SHRINKS = 60
NEARLY_ZERO = 1e-6  # an optimum below this would agree with almost any dual
VISIBLE_GAP = 1e-3  # a relative difference that shows in the first few digits


class Clarity(IntEnum):
    """How well an instance serves as a counterexample."""

    NONE = 0
    FAINT = 1  # the values differ only in late digits
    INFINITE = 2  # one problem has no optimum
    PLAIN = 3  # both values are finite, and visibly apart


@dataclass(frozen=True)
class Trial:
    """Both problems on one instance. The built problems hold their solutions."""

    data: Data
    built: tuple[BuiltProblem, BuiltProblem]
    primal: Optimum
    dual: Optimum

    @classmethod
    def run(cls, primal: ProblemFunction, dual: ProblemFunction, data: Data) -> Trial:
        first, second = build(primal, data), build(dual, data)
        P, D = optimum(first.problem), optimum(second.problem)
        if np.isnan(D.value) and np.isfinite(P.value):
            bound = best_feasible(second.problem, D.trouble)
            D = D if np.isnan(bound.value) else bound
        return cls(data, (first, second), P, D)

    @property
    def outcome(self) -> Agreement:
        return compare(self.primal, self.dual)

    @property
    def clarity(self) -> Clarity:
        if self.outcome != "different":
            return Clarity.NONE
        P, D = self.primal.minimized(), -self.dual.minimized()
        if np.isinf(P - D):
            return Clarity.INFINITE
        return Clarity.PLAIN if abs(P - D) > VISIBLE_GAP * max(abs(P), abs(D), SMALLEST_SCALE) else Clarity.FAINT


@dataclass
class Experiment:
    """What the trials showed. They stop early at a counterexample."""

    agreeing: list[Trial] = field(default_factory=list)
    troubles: Counter[str] = field(default_factory=Counter)
    counterexample: Trial | None = None

    @classmethod
    def run(cls, primal: ProblemFunction, dual: ProblemFunction, inputs: InputTable, rounds: int) -> Experiment:
        result = cls()
        errors = []
        for index, data in enumerate(trials(inputs, rounds)):
            found = result.counterexample
            if found and (
                found.clarity == Clarity.PLAIN or (found.clarity == Clarity.INFINITE and index >= len(SMALL_TRIALS))
            ):
                break
            try:
                result._record(Trial.run(primal, dual, data))
            except DataError as error:
                errors.append(error)
        if errors and not (result.agreeing or result.troubles or result.counterexample):
            raise errors[-1]
        result.troubles.update(str(errors[0]).rstrip(".") for _ in errors)
        if result.counterexample:
            result.counterexample = _shrunk(result.counterexample, primal, dual, inputs)
        return result

    @property
    def telling(self) -> list[Trial]:
        return [trial for trial in self.agreeing if NEARLY_ZERO < abs(trial.primal.value) < np.inf]

    @property
    def size(self) -> int:
        return len(self.agreeing) + self.troubles.total()

    @property
    def agrees(self) -> bool:
        enough = len(self.telling) >= FEWEST_TELLING and self.troubles.total() <= MOST_UNDECIDED * self.size
        return enough and self.counterexample is None

    def _record(self, trial: Trial) -> None:
        if trial.outcome == "equal":
            self.agreeing.append(trial)
        elif trial.outcome == "undecided":
            if np.isnan(trial.primal.value):
                self.troubles[f"the primal could not be solved: {trial.primal.trouble}"] += 1
            elif np.isnan(trial.dual.value) or trial.dual.only_a_bound:
                self.troubles[f"the dual could not be solved: {trial.dual.trouble}"] += 1
            else:
                self.troubles["the solves could not tell the two values apart or together"] += 1
        elif self.counterexample is None or trial.clarity > self.counterexample.clarity:
            self.counterexample = trial


def _shrunk(trial: Trial, primal: ProblemFunction, dual: ProblemFunction, inputs: InputTable) -> Trial:
    """Take any simpler instance that is as clear a counterexample, until there is none."""
    candidates = smaller(inputs, trial.data)
    for _ in range(MOST_SHRINKS):
        if (data := next(candidates, None)) is None:
            break
        try:
            simpler = Trial.run(primal, dual, data)
        except DataError:
            continue
        if simpler.clarity >= trial.clarity:
            trial, candidates = simpler, smaller(inputs, data)
    return trial
