"""A CVXPY problem as the matrices of a quadratic program, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.errors import SolveError
from svmqp.numerics.arrays import Array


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


def without_definitions(qp: QP) -> tuple[QP, Array, Callable[[Array], Array]]:
    """Substitute away the variables that CVXPY adds to name the argument of a dense quadratic form, t = y∘λ.

    Also returns which entries of (x, y) remain, and the function that rebuilds all of (x, y) from them.
    """
    A, n, m = qp.A, len(qp.q), len(qp.u)
    named = np.flatnonzero((np.diff(A.indptr) == 1) & (np.diff(qp.P.indptr) > 1))
    rows, a = A.indices[A.indptr[named]], A.data[A.indptr[named]]
    alone = (rows < qp.equalities) & (np.bincount(rows, minlength=m)[rows] == 1) & (a != 0)
    named, rows, a = named[alone], rows[alone], a[alone]
    if not len(named):
        return qp, np.arange(n + m), lambda v: v
    others, other_rows = np.setdiff1d(np.arange(n), named), np.setdiff1d(np.arange(m), rows)
    order = np.argsort(np.concatenate([others, named]))
    T = sp.vstack([sp.eye_array(len(others)), sp.diags_array(-1 / a) @ A[rows][:, others]], format="csr")[order]
    origin = np.concatenate([np.zeros(len(others)), qp.u[rows] / a])[order]  # x = T·x′ + origin
    P, q = sp.csc_array(T.T.tocsc() @ qp.P @ T.tocsc()), T.T @ (qp.q + qp.P @ origin)

    def restore(v: Array) -> Array:
        x, y = T @ v[: len(others)] + origin, np.zeros(m)
        y[other_rows], y[rows] = v[len(others) :], -(qp.P @ x + qp.q)[named] / a
        return np.concatenate([x, y])

    smaller = QP(P, q, A[other_rows][:, others], qp.u[other_rows], qp.equalities - len(rows))
    return smaller, np.concatenate([others, n + other_rows]), restore
