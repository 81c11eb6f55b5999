"""The edges that no solution reaches, because the objective grows infinitely steep there, as entr(C − λ) does at C.

Such an edge is part of a term's shape. So equal optima test it once a solution comes near, if the term has weight.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from svmqp.derivation.optimum import SMALLEST_SCALE
from svmqp.solvers.cvxpy_internals import Power

NEAR = 0.9  # a solution that has come this share of the way to an edge has met the term's curvature
FELT = 1e-3  # a thousand times the share of the optimum to which two duals are compared


class Barrier(Inequality):
    """The edge of an ``atom``'s domain, at some ``entries`` of its one varying ``argument``."""

    atom: Any
    argument: cp.Expression
    entries: np.ndarray

    @classmethod
    def at(cls, edge: Inequality, atom: cp.Expression, argument: cp.Expression, entries: np.ndarray) -> Barrier:
        barrier = cls(*edge.args)
        barrier.atom, barrier.argument, barrier.entries = atom, argument, entries
        return barrier

    def is_felt(self, objective: cp.Expression) -> bool:
        """Whether the objective would change if this atom alone saw its nearest entry twice as far from the edge."""
        distances, moved = -np.ravel(self.expr.value), np.array(self.argument.value, dtype=float)
        moved.flat[self.entries[distances.argmin()]] += distances.min()
        other = self.atom.copy([cp.Constant(moved) if old is self.argument else old for old in self.atom.args])
        change = _replaced(objective, self.atom, other).value - objective.value
        return bool(FELT * max(abs(objective.value), SMALLEST_SCALE) < abs(change) < np.inf)


def is_steep(atom: Any) -> bool:
    """Whether an atom has an infinite slope at the edge of its domain, as long as only one argument varies."""
    if isinstance(atom, Power):
        return bool(atom.p.value < 1)
    return isinstance(atom, cp.entr | cp.log | cp.rel_entr | cp.kl_div)


def _replaced(node: Any, old: cp.Expression, new: cp.Expression) -> Any:
    if node is old:
        return new
    arguments = [_replaced(argument, old, new) for argument in node.args]
    return node if all(a is b for a, b in zip(arguments, node.args, strict=True)) else node.copy(arguments)
