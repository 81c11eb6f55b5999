"""A CVXPY problem as the matrices of a quadratic program, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.arrays import Array
from svmqp.errors import SolveError


@dataclass(frozen=True)
class QP:
    """min ½xᵀPx + qᵀx subject to Ax ≤ u, where the first `equalities` rows hold with equality."""

    P: Any
    q: Array
    A: Any
    u: Array
    equalities: int


def to_matrices(problem: cp.Problem) -> tuple[QP, Callable[[Array, Array], None]]:
    """Return the QP that CVXPY makes of `problem`, and a function that writes a point and its multipliers back."""
    try:
        data, chain, inverse = problem.get_problem_data(cp.OSQP, ignore_dpp=True)
    except (cp.SolverError, cp.error.DCPError) as error:
        raise SolveError(
            f"The statement is not a convex quadratic program, so solve it with problem.solve() instead. {error}"
        ) from error
    A = sp.vstack([data["A"], data["F"]], format="csc")
    qp = QP(sp.csc_array(data["P"]), data["q"], A, np.concatenate([data["b"], data["G"]]), data["A"].shape[0])

    def write_back(x: Array, y: Array) -> None:
        value = x @ (qp.P @ x) / 2 + qp.q @ x
        info = SimpleNamespace(status_val=1, obj_val=value, run_time=None, iter=None)
        problem.unpack_results(SimpleNamespace(x=x, y=y, info=info), chain, inverse)

    return qp, write_back
