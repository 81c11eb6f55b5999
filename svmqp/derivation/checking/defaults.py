"""Find the values over which to vary a number that has a default, and say what a verdict varied and held.

A dual is a claim about every value of its parameters, and many slips vanish at a default such as λ = 1 or τ = ½.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Any, cast

from svmqp.derivation.checking.admissible import MOST_ROUNDS, Assumption
from svmqp.derivation.optimum import optimum
from svmqp.derivation.parsing.calling import build
from svmqp.derivation.parsing.inputs import (
    BUILT_IN,
    Data,
    Input,
    InputTable,
    ProblemFunction,
    arguments,
    bound_keywords,
)
from svmqp.derivation.parsing.instances import SMALL_TRIALS, trials
from svmqp.errors import DataError

SPREAD = 10  # a default is varied by up to this factor
SHARES = (1, 1 / 2, 1 / 8, 1 / 64)  # of the way from the default to an end of its range: the first valid one is taken
PROBES = 3  # instances on which a value must leave both problems valid
MOST_CANDIDATES = 12  # instances that are tried to find those


def with_defaults_varied(
    primal: ProblemFunction, dual: ProblemFunction, params: Mapping[str, Any] | None, assumption: Assumption
) -> InputTable:
    """The inputs of the two functions, with each number that both take and to which either gives a default."""
    declared = params if isinstance(params, Mapping) else {}
    defaults, fixed = _shared_defaults(primal, dual, declared), _fixed_on_one_side(primal, dual)
    at_default = [Input(name, choices=(value,)) for name, value in defaults.items()]
    inputs = InputTable.of([primal, dual], params, fixed + at_default)
    assumption.check_arguments(inputs)
    if not defaults:
        return inputs
    probes = _probes(primal, dual, inputs, assumption)

    def is_valid(name: str, value: float) -> bool:
        if not probes:  # the default itself is degenerate, as a penalty of 0 may be, so look for others at this value
            moved = InputTable(inputs | {name: Input(name, choices=(value,))})
            return any(dual_solved for _, dual_solved in _probes(primal, dual, moved, assumption))
        changed = [(data | {name: value}, dual_solved) for data, dual_solved in probes]
        return all(_has_optimum(primal, data) and _can_be_solved(dual, data, solved) for data, solved in changed)

    varied = [_varied(name, value, partial(is_valid, name)) for name, value in defaults.items()]
    return InputTable.of([primal, dual], params, fixed + varied)


def varied_and_held(
    functions: Mapping[str, ProblemFunction], inputs: InputTable
) -> tuple[dict[str, str], dict[str, str]]:
    """In words, the values of each parameter that was varied, and the value of each argument that was not."""
    varied, held = {}, {}
    for item in inputs.values():
        if item.sizes:
            continue
        if len(item.choices) == 1:
            held[item.name] = _brief(item.choices[0])
        elif item.choices:
            varied[item.name] = "among " + ", ".join(map(_brief, item.choices))
        else:
            varied[item.name] = f"from {_brief(item.low)} to {_brief(item.high)}"
    kept: dict[str, dict[str, str]] = {}
    for side, function in functions.items():
        for argument in arguments(function):
            if argument.default is not argument.empty and argument.name not in {*inputs, *inputs.sizes}:
                kept.setdefault(argument.name, {})[side] = _brief(argument.default)
    for name, values in kept.items():
        if len(set(values.values())) == 1:
            held[name] = next(iter(values.values()))
        else:
            held[name] = " and ".join(f"{value} in the {side}" for side, value in values.items())
    return varied, held


def _shared_defaults(primal: ProblemFunction, dual: ProblemFunction, params: Mapping[str, Any]) -> dict[str, float]:
    """The primal's default comes first. A number that ``functools.partial`` has fixed is no default."""
    has_range = {*params, *(item.name for item in BUILT_IN), "K", "n", "d"}
    in_dual = {argument.name: argument for argument in arguments(dual)}
    defaults = {}
    for argument in arguments(primal):
        name = argument.name
        if name in has_range or name not in in_dual or name in bound_keywords(primal) or name in bound_keywords(dual):
            continue
        given = [a.default for a in (argument, in_dual[name]) if a.default is not a.empty]
        numbers = [value for value in given if _is_number(value)]
        if numbers:
            defaults[name] = numbers[0]
    return defaults


def _fixed_on_one_side(primal: ProblemFunction, dual: ProblemFunction) -> list[Input]:
    """A number that ``functools.partial`` fixes in one function goes to the other too, if that asks for it."""
    fixed = []
    for function, other in ((primal, dual), (dual, primal)):
        for argument in arguments(other):
            value = bound_keywords(function).get(argument.name)
            asks = argument.default is argument.empty or argument.name == "C"  # C is supplied despite a default
            if asks and isinstance(value, Real) and argument.name not in bound_keywords(other):
                fixed.append(Input(argument.name, choices=(cast(float, value),)))
    return fixed


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _varied(name: str, default: float, is_valid: Callable[[float], bool]) -> Input:
    """A range around the default if one is valid, else neighbouring integers, else the default alone."""
    low, high = (_furthest_valid(default, end, is_valid) for end in _widest_range(name, default))
    if low < high:
        return Input(name, low=low, high=high, default=default)
    choices = [default]
    if isinstance(default, Integral):  # a degree, or a number of classes
        choices += [value for value in (default - 1, default + 1, default + 2) if is_valid(value)]
    return Input(name, choices=tuple(sorted(choices)))


def _widest_range(name: str, default: float) -> tuple[float, float]:
    """A range that keeps the default's sign. What may be a share, such as a quantile or ν, also stays below 1."""
    if default < 0:
        low, high = _widest_range(name, -default)
        return -high, -low
    if default == 0:
        return 0, 1 - 1 / SPREAD
    if default < 1 or (default == 1 and name in ("nu", "tau")):
        return default / SPREAD, min(default * SPREAD, 1 - (1 - default) / SPREAD)
    return default / SPREAD, default * SPREAD


def _furthest_valid(default: float, end: float, is_valid: Callable[[float], bool]) -> float:
    """A value towards ``end``. A point on the way must be valid too, lest the end be valid only as an integer."""
    for share in SHARES:
        value = float(f"{default + share * (end - default):.6g}")
        if value != default and is_valid(value) and is_valid(default + (value - default) / math.pi):
            return value
    return float(default)


def _probes(
    primal: ProblemFunction, dual: ProblemFunction, inputs: InputTable, assumption: Assumption
) -> list[tuple[Data, bool]]:
    """Instances on which the primal has an optimum at the defaults, and whether the dual can be solved on each."""
    large = filter(assumption.holds, islice(trials(inputs, MOST_ROUNDS), len(SMALL_TRIALS), None))
    usable = (
        data
        for data in islice(large, MOST_CANDIDATES)
        if _has_optimum(primal, data) and _can_be_solved(dual, data, needs_value=False)
    )
    return [(data, _can_be_solved(dual, data, needs_value=True)) for data in islice(usable, PROBES)]


def _has_optimum(primal: ProblemFunction, data: Data) -> bool:
    try:
        return math.isfinite(optimum(build(primal, data).problem).value)
    except DataError:
        return False


def _can_be_solved(dual: ProblemFunction, data: Data, needs_value: bool) -> bool:
    """An infeasible or unbounded dual counts as solved: beside a primal with an optimum, it is simply wrong."""
    try:
        problem = build(dual, data).problem
    except DataError:
        return False
    return not needs_value or not math.isnan(optimum(problem).value)


def _brief(value: Any) -> str:
    if _is_number(value):
        return f"{float(value):g}"
    return repr(value) if isinstance(value, bool | float | str | None) else "its default"
