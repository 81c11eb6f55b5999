"""Let a function take its points as columns, as textbooks write them. Inside svmqp they are rows."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from svmqp.errors import DataError

POINTS = re.compile(r"Phi|X(_\w+|star|\d)?")


class OnColumns:
    """A function that is called with the ``names`` of its arguments transposed."""

    def __init__(self, function: Callable[..., Any], names: frozenset[str]) -> None:
        self.__wrapped__, self.names = function, names
        self.__name__ = getattr(function, "__name__", "The function")

    def __call__(self, *positional: Any, **named: Any) -> Any:
        bound = inspect.signature(self.__wrapped__).bind(*positional, **named)
        bound.arguments.update(transposed(bound.arguments, self.names))
        return self.__wrapped__(*bound.args, **bound.kwargs)


def oriented(function: Any, points: str, params: Mapping[str, Any] | None) -> Any:
    """A function that takes rows, given one that takes ``points``. A matrix with declared sizes keeps them."""
    if points not in ("rows", "columns"):
        raise DataError(f'points must be "rows" or "columns", not {points!r}.')
    if points == "rows" or not callable(function):
        return function
    declared = params if isinstance(params, Mapping) else {}
    shaped = {name for name, spec in declared.items() if isinstance(spec, tuple | list) and isinstance(spec[-1], str)}
    fixed = getattr(function, "keywords", {})
    return OnColumns(function, names_of_points(function) - shaped - set(fixed))


def names_of_points(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(name for name in inspect.signature(function).parameters if POINTS.fullmatch(name))


def transposed(data: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: np.transpose(value) if name in names and value is not None else value for name, value in data.items()}


def as_columns(*functions: Any) -> frozenset[str]:
    """The names under which some functions take columns. X and Phi are one name."""
    names = frozenset(name for function in functions if isinstance(function, OnColumns) for name in function.names)
    return names | {"X", "Phi"} if names & {"X", "Phi"} else names
