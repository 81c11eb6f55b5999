"""Solve a primal and a claimed dual on the trial instances, and shrink any instance on which they differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice

import numpy as np

from svmqp.derivation.checking.admissible import MOST_ROUNDS, Assumption, breaks_down, is_arithmetic
from svmqp.derivation.optimum import SMALLEST_SCALE, Agreement, Optimum, best_feasible, compare, optimum
from svmqp.derivation.parsing.calling import BuiltProblem, build
from svmqp.derivation.parsing.inputs import Data, InputTable, ProblemFunction
from svmqp.derivation.parsing.instances import LARGE_TRIALS, SMALL_TRIALS, smaller, trials
from svmqp.errors import DataError

FEWEST_TELLING = 6  # instances with a finite optimum that is not zero
MOST_UNDECIDED = 0.15  # as a share of the instances
MOST_BROKEN = 0.25  # with more breakdowns than this, the dual rests on an assumption that the caller should state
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
    broken: bool = False  # whether either function's own arithmetic broke down

    @property
    def outcome(self) -> Agreement:
        return "undecided" if self.broken else compare(self.primal, self.dual)

    @property
    def clarity(self) -> Clarity:
        if self.outcome != "different":
            return Clarity.NONE
        P, D = self.primal.minimized(), -self.dual.minimized()
        if np.isinf(P - D):
            return Clarity.INFINITE
        return Clarity.PLAIN if abs(P - D) > VISIBLE_GAP * max(abs(P), abs(D), SMALLEST_SCALE) else Clarity.FAINT


@dataclass(frozen=True)
class DualityClaim:
    """That two functions have the same optimum on every instance of the ``inputs`` that meets the ``assumption``."""

    primal: ProblemFunction
    dual: ProblemFunction
    inputs: InputTable
    assumption: Assumption
    _solved: dict[str, tuple[BuiltProblem, Optimum]] = field(default_factory=dict)

    def instances(self, rounds: int) -> Iterator[Data]:
        """As many instances as ``rounds`` rounds hold, drawing more in place of those that the assumption rules out."""
        wanted = len(SMALL_TRIALS) + rounds * len(LARGE_TRIALS)
        return islice(filter(self.assumption.holds, trials(self.inputs, MOST_ROUNDS)), wanted)

    def solved_primal(self, data: Data) -> tuple[BuiltProblem, Optimum]:
        """The primal on one instance. It is remembered, since the derived dual is confirmed on some of the same."""
        key = repr({name: np.asarray(value).tolist() for name, value in data.items()})
        if key not in self._solved:
            built = build(self.primal, data)
            self._solved[key] = built, optimum(built.problem)
        return self._solved[key]

    def trial(self, data: Data) -> Trial:
        """Solve both problems on one instance."""
        (first, P), second = self.solved_primal(data), build(self.dual, data)
        D = optimum(second.problem)
        if np.isnan(D.value) and np.isfinite(P.value):
            bound = best_feasible(second.problem, D.trouble)
            D = D if np.isnan(bound.value) else bound
        broken = compare(P, D) != "equal" and (
            breaks_down(self.primal, self.inputs, data, first.problem)
            or breaks_down(self.dual, self.inputs, data, second.problem)
        )
        return Trial(data, (first, second), P, D, broken)


@dataclass
class Experiment:
    """What the trials showed. They stop early at a counterexample."""

    agreeing: list[Trial] = field(default_factory=list)
    troubles: Counter[str] = field(default_factory=Counter)
    broken: int = 0  # instances on which a function's own arithmetic broke down
    counterexample: Trial | None = None
    sought: str = ""  # the constraint that the counterexample was made to reach, if the usual instances did not

    @classmethod
    def run(cls, claim: DualityClaim, rounds: int) -> Experiment:
        result = cls()
        errors = []
        for index, data in enumerate(claim.instances(rounds)):
            found = result.counterexample
            if found and (
                found.clarity == Clarity.PLAIN or (found.clarity == Clarity.INFINITE and index >= len(SMALL_TRIALS))
            ):
                break
            try:
                result._record(claim.trial(data))
            except DataError as error:
                errors.append(error)
        if errors and not (result.agreeing or result.troubles or result.broken or result.counterexample):
            raise errors[-1]
        failures = [error for error in errors if not is_arithmetic(error)]
        result.broken += len(errors) - len(failures)
        if failures:
            result.troubles[str(failures[0]).rstrip(".")] += len(failures)
        if result.counterexample:
            result.counterexample = _shrunk(result.counterexample, claim)
        return result

    def extend(self, claim: DualityClaim, instances: Iterable[Data]) -> None:
        """Try further instances. They are unusual ones, so it is no trouble if some of them show nothing."""
        for data in instances:
            with suppress(DataError):
                if (trial := claim.trial(data)).outcome != "undecided":
                    self._record(trial)
            if self.counterexample and self.counterexample.clarity > Clarity.FAINT:
                break
        if self.counterexample:
            self.counterexample = _shrunk(self.counterexample, claim)

    @property
    def telling(self) -> list[Trial]:
        return [trial for trial in self.agreeing if NEARLY_ZERO < abs(trial.primal.value) < np.inf]

    @property
    def sizeable(self) -> list[Trial]:
        """The agreeing trials whose optimum is large enough to have been compared relatively."""
        return [trial for trial in self.telling if abs(trial.primal.value) >= SMALLEST_SCALE]

    @property
    def size(self) -> int:
        return len(self.agreeing) + self.troubles.total() + self.broken

    @property
    def agrees(self) -> bool:
        few_skipped = self.troubles.total() <= MOST_UNDECIDED * self.size and self.broken <= MOST_BROKEN * self.size
        return len(self.sizeable) >= FEWEST_TELLING and few_skipped and self.counterexample is None

    def _record(self, trial: Trial) -> None:
        if trial.broken:
            self.broken += 1
        elif trial.outcome == "equal":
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


def _shrunk(trial: Trial, claim: DualityClaim) -> Trial:
    """Take any simpler instance that is as clear a counterexample, until there is none."""
    candidates = filter(claim.assumption.holds, smaller(claim.inputs, trial.data))
    for _ in range(MOST_SHRINKS):
        if (data := next(candidates, None)) is None:
            break
        try:
            simpler = claim.trial(data)
        except DataError:
            continue
        if simpler.clarity >= trial.clarity:
            trial, candidates = simpler, filter(claim.assumption.holds, smaller(claim.inputs, data))
    return trial
