"""Test a user's formulas for the primal variables, such as w = X·Diag(y)·λ.

The primal is solved again with those variables held at the recovered values. The formulas are right if that costs
nothing. So any optimal b passes, although b need not be unique.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.derivation.checking.admissible import is_rounding
from svmqp.derivation.checking.experiment import Trial
from svmqp.derivation.optimum import Agreement, optimum, settle
from svmqp.derivation.parsing.calling import BuiltProblem, call
from svmqp.derivation.parsing.inputs import Data, InputTable, arguments, data_name
from svmqp.errors import DataError

LEEWAY = 1e-4  # how far a recovered value may be from an optimal one, relative to its size
FEWEST_CONFIRMED = 4  # fewer instances could all lack the case in which a formula fails


@dataclass(frozen=True)
class RecoveryTrial:
    """The formulas on one trial: the dual ``solution`` put in, and the values that came out."""

    trial: Trial
    solution: Data
    values: dict[str, np.ndarray]
    optimal: dict[str, np.ndarray]

    def outcome(self, names: list[str]) -> Agreement:
        built, best = self.trial.built[0], self.trial.primal
        variables, problem = _variables(built), built.problem
        held = []
        for name in names:
            value = self.values[name]
            leeway = LEEWAY * (1 + np.abs(value).max())
            held += [variables[name] >= value - leeway, variables[name] <= value + leeway]
        found = optimum(cp.Problem(problem.objective, [*problem.constraints, *held]))
        return settle(found.minimized(), best.minimized(), found.error + best.error)

    def breaks_down(self, recover: Callable[..., Any], inputs: InputTable) -> bool:
        """Whether the values are made of rounding errors, as when the formula inverts a singular matrix."""

        def values_on(data: Data) -> list[np.ndarray]:
            values = _values(call(recover, data | _solution(self.trial)), _variables(self.trial.built[0]))
            return [values[name] for name in self.values]

        try:
            return is_rounding(list(self.values.values()), values_on, inputs, self.trial.data)
        except Exception:  # a formula that fails so near to this instance has no value to speak of on it
            return True

    def complaint(self) -> str:
        wrong = [name for name in self.values if self.outcome([name]) == "different"] or list(self.values)
        found, optimal = (", ".join(f"{k} = {numbers(side[k])}" for k in wrong) for side in (self.values, self.optimal))
        solution = ", ".join(f"{name} = {numbers(value)}" for name, value in self.solution.items())
        return (
            f"The dual has the right optimal value, but the formula for {' and '.join(wrong)} is wrong. "
            f"From {solution} it gives {found}, which is not optimal in the primal, whereas {optimal} is."
        )


@dataclass
class RecoveryCheck:
    """On how many trials the formulas were right or gave no value, and the first on which they were wrong."""

    names: list[str]
    confirmed: int = 0
    undefined: int = 0
    wrong: RecoveryTrial | None = None

    @classmethod
    def run(cls, recover: Callable[..., Any], trials: list[Trial], inputs: InputTable) -> RecoveryCheck:
        """Only clear-cut solutions are used, so that no threshold in the formulas can trip on solver noise."""
        result = cls([])
        errors = []
        usable = [trial for trial in trials if trial.dual.clear_cut]
        for trial in usable:
            solution = _solution(trial)
            _check_arguments(recover, solution, trial.data)
            try:
                returned = call(recover, trial.data | solution)
            except Exception as error:
                errors.append(error)
                continue
            variables = _variables(trial.built[0])
            values = _values(returned, variables)
            result.names = list(values)
            defined = {name: value for name, value in values.items() if np.isfinite(value).all()}
            asked = {a.name: solution[a.name] for a in arguments(recover) if a.name in solution}
            recovered = RecoveryTrial(
                trial, asked or solution, defined, {name: variables[name].value for name in defined}
            )
            outcome = recovered.outcome(list(defined))
            if outcome == "different" and recovered.breaks_down(recover, inputs):
                result.undefined += 1
                continue
            if outcome == "different":
                result.wrong = recovered
                break
            result.undefined += len(defined) < len(values)
            result.confirmed += len(defined) == len(values) and outcome == "equal"
        if errors and len(errors) == len(usable):
            raise DataError(f"recover raised {type(errors[0]).__name__} on every instance: {errors[0]}") from errors[0]
        result.undefined += len(errors)
        return result


def numbers(value: Any) -> str:
    """A number or an array, on one line."""
    if np.ndim(value):
        return "[" + ", ".join(map(numbers, value)) + "]"
    return f"{round(float(value), 10) + 0.0:.8g}".replace("inf", "∞")


def _solution(trial: Trial) -> Data:
    return {name: _number(variable.value) for name, variable in _variables(trial.built[1]).items()}


def _number(value: np.ndarray) -> np.ndarray | float:
    return np.array(value) if np.ndim(value) else float(value)


def _variables(built: BuiltProblem) -> dict[str, cp.Variable]:
    """Each variable, under its own name and under the name of the local that held it."""
    variables = built.problem.variables()
    local = {built.local_names[v.id]: v for v in variables if v.id in built.local_names}
    return local | {built.name(v) or v.name(): v for v in variables}


def _check_arguments(recover: Callable[..., Any], solution: Data, data: Data) -> None:
    for argument in arguments(recover):
        if data_name(argument, solution | data) not in solution | data and argument.default is argument.empty:
            raise DataError(
                f"recover asks for {argument.name!r}, which is neither a variable of the dual ({', '.join(solution)}) "
                f"nor data ({', '.join(data)}). Name the variable, as in cp.Variable(n, name={argument.name!r})."
            )


def _values(returned: Any, variables: Mapping[str, cp.Variable]) -> dict[str, np.ndarray]:
    if not isinstance(returned, Mapping):
        pair = isinstance(returned, tuple) and len(returned) == 2
        returned = dict(zip("wb", returned, strict=True)) if pair else {"w": returned}
    if not returned or not set(returned) <= set(variables):
        raise DataError(
            f"recover must return w, (w, b), or a dict of the primal's variables ({', '.join(variables)}), "
            f"but it gave values for {list(returned)}."
        )
    values = {}
    for name, value in returned.items():
        try:
            if value is None:
                raise TypeError("it is None")
            values[name] = np.asarray(value, dtype=float)
            if values[name].squeeze().shape != np.empty(variables[name].shape).squeeze().shape:
                raise ValueError(f"it has shape {values[name].shape}")
        except (TypeError, ValueError) as error:
            raise DataError(
                f"recover must give {name} as numbers of shape {variables[name].shape}: {error}."
            ) from error
        values[name] = values[name].reshape(variables[name].shape)
    return values
