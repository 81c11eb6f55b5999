"""Which instances may count against a dual: those that meet its assumptions, and on which its arithmetic holds up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.derivation.parsing.calling import build, call
from svmqp.derivation.parsing.inputs import Data, InputTable, ProblemFunction, arguments, data_name
from svmqp.derivation.parsing.instances import with_grams
from svmqp.errors import DataError
from svmqp.numerics.arrays import dense, largest

NUDGE = 1e-14  # a relative change of the data that redraws every rounding error, and does nothing else
NUDGES = 3  # rounding errors take few values, so a single nudge could draw the same ones again
UNSTABLE = 1e-8  # a constant that a nudge moves by this share has too few right digits to compare optima to 1e-6
NOISE_FLOOR = 1e-3  # smaller constants are measured against this, since a sum that cancels is all rounding, harmlessly
ARITHMETIC_ERRORS = (ArithmeticError, np.linalg.LinAlgError)
MOST_ROUNDS = 40  # of instances that are drawn to find enough that meet an assumption


@dataclass(frozen=True)
class Assumption:
    """The caller's ``assume``: a function of the data that says whether an instance counts."""

    function: Callable[..., Any] | None = None

    def check_arguments(self, inputs: InputTable) -> None:
        """Raise unless the function asks only for data that the instances have."""
        if self.function is None:
            return
        if not callable(self.function):
            raise DataError(f"assume must be a function, such as lambda X: len(X) > X.shape[1], not {self.function!r}.")
        known = [*inputs, *inputs.sizes]
        for argument in arguments(self.function):
            if argument.default is argument.empty and data_name(argument, inputs) not in known:
                raise DataError(f"assume asks for {argument.name!r}, but the instances have only {', '.join(known)}.")

    def holds(self, data: Data) -> bool:
        if self.function is None:
            return True
        try:
            answer = call(self.function, data)
        except Exception as error:
            raise DataError(f"assume raised {type(error).__name__} on {data['n']} points: {error}.") from error
        if not isinstance(answer, bool | np.bool_):
            raise DataError(f"assume must return True or False, but it returned a {type(answer).__name__}.")
        return bool(answer)


def breaks_down(function: ProblemFunction, inputs: InputTable, data: Data, problem: cp.Problem) -> bool:
    """Whether the numbers in the ``problem`` that a function built on ``data`` are made of rounding errors.

    NumPy inverts a singular matrix without complaint, and a quotient of two rounded zeros looks like any other number.
    Either shows when the data is moved by a few units in its last place, and the problem's constants jump.
    """

    def constants_on(moved: Data) -> list[np.ndarray]:
        return _constants(build(function, moved).problem)

    try:
        return is_rounding(_constants(problem), constants_on, inputs, data)
    except DataError as error:
        return is_arithmetic(error)


def is_rounding(
    arrays: list[np.ndarray], compute: Callable[[Data], list[np.ndarray]], inputs: InputTable, data: Data
) -> bool:
    """Whether the ``arrays`` that ``compute`` gave on ``data`` hold NaN, or jump when the data is nudged."""
    if any(np.isnan(array).any() for array in arrays):
        return True
    rng = np.random.default_rng(0)
    for _ in range(NUDGES):
        moved = compute(_nudged(inputs, data, rng))
        if len(moved) == len(arrays) and any(map(_jumped, arrays, moved)):
            return True
    return False


def is_arithmetic(error: DataError) -> bool:
    """Whether a user's function failed on its numbers, as on an exactly singular matrix."""
    return isinstance(error.__cause__, ARITHMETIC_ERRORS)


def _nudged(inputs: InputTable, data: Data, rng: np.random.Generator) -> Data:
    """Arrays of real numbers move. Labels and single parameters, which a function may test for equality, do not."""
    moved = dict(data)
    for item in inputs.values():
        if item.sizes and not item.choices and not item.gram_of:
            moved[item.name] = data[item.name] * (1 + NUDGE * rng.uniform(-1, 1, data[item.name].shape))
    return with_grams(inputs, moved)


def _constants(problem: cp.Problem) -> list[np.ndarray]:
    return [dense(constant.value) * 1.0 for constant in problem.constants()]


def _jumped(before: np.ndarray, after: np.ndarray) -> bool:
    if before.shape != after.shape:
        return False  # the function selected other points, at a tie
    finite = np.isfinite(before)
    if (finite != np.isfinite(after)).any():
        return True
    return largest(before[finite] - after[finite]) > UNSTABLE * max(largest(before[finite]), NOISE_FLOOR)
