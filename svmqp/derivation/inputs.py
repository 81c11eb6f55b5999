"""The data that a user's function can ask for by argument name, and how it is called with them."""

from __future__ import annotations

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from types import FrameType
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm

from svmqp.derivation.algebra import Factor, Kind, dense
from svmqp.errors import DataError

Data = dict[str, Any]
ProblemFunction = Callable[..., cp.Problem]


@dataclass(frozen=True)
class Input:
    """One named piece of data. Its entries are among ``choices`` if there are any, and otherwise in a range."""

    name: str
    sizes: tuple[str, ...] = ()
    low: float = -2.0
    high: float = 2.0
    choices: tuple[float, ...] = ()
    gram_of: str | None = None
    open_ended: bool = False  # the range is only where it is usually tried

    @property
    def labels(self) -> bool:
        return self.choices == (-1, 1)

    @property
    def positive(self) -> bool:
        return self.choices[0] > 0 if self.choices else self.low >= 0

    @property
    def points(self) -> bool:
        """Whether this has one point a row, and so is printed transposed."""
        return len(self.sizes) == 2 and self.sizes[0] == "n" != self.sizes[1]

    @property
    def factor(self) -> Factor:
        """The symbol: a vector stands for its diagonal matrix."""
        if len(self.sizes) == 1:
            (size,) = self.sizes
            return Factor(Kind.DIAGONAL, self.name, size, size, positive=self.positive, labels=self.labels)
        rows, cols = (self.sizes[::-1] if self.points else self.sizes) or ("1", "1")
        return Factor(Kind.DATA, self.name, rows, cols, positive=self.positive, gram=self.gram_of is not None)


LABELS = Input("y", ("n",), choices=(-1, 1))
TARGETS = Input("y", ("n",), -3.0, 3.0, open_ended=True)
BUILT_IN = (
    Input("X", ("n", "d"), open_ended=True),
    LABELS,
    Input("C", (), 0.01, 1000.0, open_ended=True),
    Input("sample_weight", ("n",), 0.25, 4.0, open_ended=True),
)
USUAL = (  # for an argument with neither a declaration nor a default
    Input("nu", (), 0.0, 1.0),
    Input("tau", (), 0.0, 1.0),
    Input("epsilon", (), 0.0, 1.0),
    Input("eps", (), 0.0, 1.0),
)


class Statement(NamedTuple):
    """What a user's function returned, with the local name under which it held each variable."""

    problem: cp.Problem
    local_names: dict[int, str]

    def name(self, variable: cp.Variable) -> str | None:
        given = variable.name()
        return self.local_names.get(variable.id) if given == f"var{variable.id}" else given


class Inputs(dict[str, Input]):
    """The inputs of some functions, by name. Each matrix of points comes with its Gram matrix."""

    @classmethod
    def of(cls, functions: Iterable[Callable[..., Any]], params: Mapping[str, Any] | None) -> Inputs:
        if not isinstance(params, Mapping | None):
            raise DataError(f'params must be a dict such as {{"tau": (0, 1)}}, not {params!r}.')
        asked = [argument for function in functions for argument in arguments(function)]
        known = {item.name: item for item in BUILT_IN}
        declared = {name: _declare(name, spec, known.get(name)) for name, spec in (params or {}).items()}
        required = {argument.name for argument in asked if argument.default is argument.empty}
        known |= {item.name: item for item in USUAL if item.name in required} | declared
        for name in (argument.name for argument in asked):
            match = re.fullmatch(r"[XK](_\w+|star|\d)", name)
            if match and name not in known and name.removeprefix("K_") not in known:
                known.setdefault("X" + match[1], Input("X" + match[1], ("n", "d" + match[1]), open_ended=True))
        for item in [item for item in known.values() if item.points]:
            name = "K" + item.name[1:] if item.name.startswith("X") else "K_" + item.name
            known.setdefault(name, Input(name, ("n", "n"), gram_of=item.name, open_ended=True))
        names = {argument.name for argument in asked}
        if unused := [name for name in declared if name not in names]:
            raise DataError(f"params declares {unused[0]!r}, but no function has an argument of that name.")
        names |= {item.gram_of or name for name, item in known.items() if name in names}
        inputs = cls({name: item for name, item in known.items() if name in names or item.gram_of in names})
        if clash := set(inputs) & set(inputs.sizes):
            raise DataError(f"{min(clash)!r} is the name of a size, so params cannot declare it. Choose another name.")
        for argument in asked:
            if argument.default is argument.empty and argument.name not in {*inputs, *inputs.sizes}:
                raise DataError(
                    f"A function asks for {argument.name!r}, which is none of X, y, K, C, n, d, nu, epsilon, tau and "
                    f'sample_weight. Give its range, as in params={{"{argument.name}": (0.1, 0.9)}}.'
                )
        return inputs

    @property
    def sizes(self) -> list[str]:
        return list(dict.fromkeys(["n", "d", *(size for item in self.values() for size in item.sizes)]))

    def asked_by(self, function: Callable[..., Any]) -> list[Input]:
        names = {argument.name for argument in arguments(function)}
        return [item for item in self.values() if item.name in names]

    def sizes_in(self, function: Callable[..., Any]) -> list[str]:
        """The sizes that a function can know."""
        known = {"n", *(argument.name for argument in arguments(function))}
        known |= {size for item in self.asked_by(function) for size in item.sizes}
        return [size for size in self.sizes if size in known]

    def stretched(self, data: Data) -> Inputs | None:
        """Inputs that take the extreme values in ``data``, if any of those is beyond its range or on a bound of 0."""
        changed, beyond = {}, False
        for item in self.values():
            if item.name in data and not item.choices and not (item.open_ended and item.sizes):
                low, high = float(np.min(data[item.name])), float(np.max(data[item.name]))
                beyond |= low < item.low or high > item.high or low == item.low == 0
                choices = tuple(sorted({low, high})) if len(item.sizes) < 2 else ()
                changed[item.name] = replace(item, low=low, high=high, choices=choices)
        return Inputs(self | changed) if beyond else None

    def with_targets(self) -> Inputs:
        """The same inputs, with real targets in place of the labels."""
        return Inputs(self | {"y": TARGETS})

    def symbols(self, data: Data) -> Data:
        """The data as the formulas see it, with points in columns."""
        return {name: value.T if name in self and self[name].points else value for name, value in data.items()}


def arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    if not callable(function):
        raise DataError(
            f"Expected a function that builds the problem from data, such as `def f(X, y, C): ...`, but got a "
            f"{type(function).__name__}. Pass the function itself, without calling it."
        )
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def call(function: Callable[..., Any], data: Data) -> Any:
    """Call a function with its own copy of the data that it asks for."""
    positional, named = [], {}
    for argument in arguments(function):
        value = data.get(argument.name, argument.default)
        value = value.copy() if isinstance(value, np.ndarray) else value
        if argument.kind == argument.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[argument.name] = value
    return function(*positional, **named)


def state(function: ProblemFunction, data: Data) -> Statement:
    """Build the user's problem on some data. Any failure of the function becomes a ``DataError``."""
    title = getattr(function, "__name__", "The function")
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    frames: list[FrameType] = []

    def keep_frame(frame: FrameType, event: str, _: object) -> None:
        if frame.f_code is code:  # its locals outlive the call, and name the variables that have no name=
            frames.append(frame)
            sys.setprofile(None)

    watching = sys.getprofile() is None
    try:
        if watching:
            sys.setprofile(keep_frame)
        problem = call(function, data)
    except Exception as error:
        raise DataError(
            f"{title} raised {type(error).__name__} on {data.get('n', 'no')} points: {error}. It must build its "
            "problem for data of any size, given as NumPy arrays with one point a row."
        ) from error
    finally:
        if watching:
            sys.setprofile(None)
    if not isinstance(problem, cp.Problem):
        raise DataError(f"{title} must return a cvxpy.Problem, but it returned a {type(problem).__name__}.")
    if not problem.variables():
        raise DataError(f"{title} returned a problem with no variables.")
    if any(parameter.value is None for parameter in problem.parameters()):
        raise DataError(f"{title} holds a cvxpy.Parameter with no value. Take it as an argument, named in params.")
    for part in (problem.objective, *problem.constraints):
        _vouch_for_semidefinite(part, set())
    held = frames[0].f_locals if frames else {}
    return Statement(problem, {value.id: name for name, value in held.items() if isinstance(value, cp.Variable)})


def _vouch_for_semidefinite(node: Any, seen: set[int]) -> None:
    """Mark each semidefinite matrix of a quad_form, since CVXPY's iterative test can fail on it, and print."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, QuadForm) and isinstance(node.args[1], cp.Constant):
        matrix = dense(node.args[1].value)
        if matrix.ndim == 2 and np.isfinite(matrix).all():
            eigenvalues = np.linalg.eigvalsh(matrix)
            if eigenvalues[0] >= -1e-13 * eigenvalues[-1] and eigenvalues[-1] > 0:
                node.args[1] = cp.psd_wrap(node.args[1])
    for argument in node.args:
        _vouch_for_semidefinite(argument, seen)


def _declare(name: str, spec: Any, built_in: Input | None) -> Input:
    """Read one entry of ``params``: a range or a set of values, followed by the names of any sizes."""
    parts = list(spec) if isinstance(spec, tuple | list) else [spec]
    sizes = tuple(part for part in parts if isinstance(part, str))
    values = parts[: len(parts) - len(sizes)]
    is_set = len(values) == 1 and isinstance(values[0], set | frozenset | range)
    numbers = list(values[0]) if is_set else values
    valid = bool(numbers) and all(isinstance(number, Real) and math.isfinite(number) for number in numbers)
    valid = valid and len(sizes) <= 2 and all(size.isidentifier() for size in sizes)
    if not valid or not (is_set or len(numbers) == 1 or (len(numbers) == 2 and numbers[0] <= numbers[1])):
        raise DataError(
            f"params[{name!r}] is {spec!r}. Give a finite range (low, high) or a set of values, followed by the sizes "
            'of an array, as in (0.1, 0.9), (0.5, 2, "n") or ({0, 1}, "n").'
        )
    if name == "K" or (built_in and sizes and sizes != built_in.sizes):
        raise DataError(f"{name} is built in, with a fixed shape. Choose another name for params[{name!r}].")
    sizes = built_in.sizes if built_in else sizes
    if is_set or len(set(numbers)) == 1:
        return Input(name, sizes, choices=tuple(sorted(set(numbers))))
    return Input(name, sizes, float(numbers[0]), float(numbers[1]))
