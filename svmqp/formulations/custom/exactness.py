"""Decide whether CVXPY's matrices hold the user's primal exactly enough for a proof.

CVXPY multiplies and adds the constants of a problem in float64. A proof on its matrices is one on the user's primal
only if that arithmetic is known to be harmless. So the expression trees are read here, and anything unusual is refused:

- in a constraint or a loss, each variable's coefficient is exact, and the constant is off by one rounding at most;
- the objective only adds nonnegative multiples of the losses and of ‖w‖², so each is off by a known share.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from svmqp.numerics.arrays import dense
from svmqp.numerics.exact import roundings
from svmqp.solvers.cvxpy_internals import AddExpression, MulExpression, Power

REARRANGING = ("Promote", "index", "special_index", "reshape", "transpose", "broadcast_to")
FORM_ROUNDINGS = 4
"""A multiplier's bound is a cost, times a difference of slopes, over the curvature."""


class Rounding(NamedTuple):
    """The share by which each term of the objective, and each right-hand side, may be off."""

    objective: float
    limits: float


class Paths(NamedTuple):
    """How an affine expression was put together. A factor is inexact unless it is 0 or ± a power of two."""

    variables: frozenset[int] = frozenset()
    factors: int = 0
    """The most inexact factors that multiply one variable."""
    constants: int = 0
    """How many constants are added up."""
    constant_factors: int = 0
    """The most inexact factors in one of those constants, itself included."""


class _Unusual(Exception):
    """The tree has something whose rounding is not accounted for."""


def rounding_of(problem: cp.Problem, w: cp.Variable) -> Rounding | None:
    """Return what compiling a primal can have changed in it, or None if that is not known."""
    if not isinstance(problem.objective, cp.Minimize) or not all(
        isinstance(c, Inequality) for c in problem.constraints
    ):
        return None
    losses: list[Any] = []
    try:
        operations = _count_operations(problem.objective.expr, w, losses)
        rows = [_paths(node, w) for node in (*losses, *(constraint.expr for constraint in problem.constraints))]
    except _Unusual:
        return None
    limit_roundings = max((max(row.constants - 1, 0) + max(row.constant_factors - 1, 0) for row in rows), default=0)
    if limit_roundings > 1 or any(row.factors > 1 or (row.constants > 1 and row.constant_factors > 1) for row in rows):
        return None
    return Rounding(float(roundings(operations + FORM_ROUNDINGS)), float(roundings(2 * limit_roundings)))


def _count_operations(node: Any, w: cp.Variable, losses: list[Any]) -> int:
    """Bound the roundings in one coefficient of the objective, and collect the losses that it adds up."""
    if isinstance(node, cp.Variable) and node is not w:
        return 0
    if isinstance(node, cp.maximum | cp.abs):
        losses.append(node)
        return 0
    if (isinstance(node, cp.quad_over_lin) or (isinstance(node, Power) and node.p.value == 2)) and node.args[0] is w:
        return 2
    varying = [argument for argument in node.args if argument.variables()]
    constants = [_constant(argument) for argument in node.args if not argument.variables()]
    is_scaling = isinstance(node, MulExpression) or type(node).__name__ == "DivExpression"
    is_adding = isinstance(node, AddExpression) or type(node).__name__ in ("Sum", *REARRANGING)
    if not varying or not (is_scaling or is_adding) or any(np.any(value < 0) for value in constants):
        raise _Unusual
    if is_adding and any(value.any() for value in constants):
        raise _Unusual
    additions = node.size if type(node).__name__ in REARRANGING and node.size > varying[0].size else len(varying)
    if is_scaling and constants and constants[0].ndim > 1:
        additions = constants[0].size
    return 2 + additions + sum(_count_operations(argument, w, losses) for argument in varying)


def _paths(node: Any, w: cp.Variable) -> Paths:
    if isinstance(node, cp.Variable):
        return Paths(frozenset([node.id]))
    if not node.variables():
        value = _constant(node)
        return Paths(constants=int(value.any()), constant_factors=_inexact(value))
    if type(node).__name__ in ("NegExpression", *REARRANGING) or isinstance(node, cp.abs):
        return _paths(node.args[0], w)
    if isinstance(node, AddExpression | cp.maximum):  # one piece of a maximum at a time takes its place
        variables, factors, constants, constant_factors = zip(*(_paths(part, w) for part in node.args), strict=True)
        union, is_sum = frozenset().union(*variables), isinstance(node, AddExpression)
        if is_sum and len(union) < sum(map(len, variables)):
            raise _Unusual
        return Paths(union, max(factors), sum(constants) if is_sum else max(constants), max(constant_factors))
    if not isinstance(node, MulExpression):
        raise _Unusual
    inner, factor = node.args if node.args[0].variables() else node.args[::-1]
    value = _constant(factor)
    if not isinstance(node, cp.multiply):  # X @ w, whose first column shows what the points were multiplied by
        if inner is not w or (value.ndim > 1 and node.args[0] is w) or _inexact(value[..., 0]):
            raise _Unusual
        return _paths(w, w)
    paths = _paths(inner, w)
    more = _inexact(value)
    in_constants = paths.constant_factors + more if paths.constants else 0
    return paths._replace(factors=paths.factors + more, constant_factors=in_constants)


def _constant(node: Any) -> np.ndarray:
    """Return a constant that CVXPY has done no arithmetic on."""
    inner = node
    while type(inner).__name__ in ("NegExpression", *REARRANGING):
        inner = inner.args[0]
    if not isinstance(inner, cp.Constant):
        raise _Unusual
    return np.asarray(dense(node.value), dtype=float)


def _inexact(value: np.ndarray) -> int:
    return int(not np.isin(np.abs(np.frexp(value)[0]), (0.0, 0.5)).all())
