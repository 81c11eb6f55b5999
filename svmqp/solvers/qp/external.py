"""Run OSQP, or another of CVXPY's solvers, quietly. Whatever status it reports is only a hint.

B. Stellato, G. Banjac, P. Goulart, A. Bemporad and S. Boyd, "OSQP: an operator splitting solver for quadratic
programs", Mathematical Programming Computation 12 (2020).
"""

import contextlib
import itertools
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, TextIO, cast

import cvxpy as cp
import numpy as np
import osqp
import scipy.sparse as sp

from svmqp.errors import SolveError
from svmqp.numerics.arrays import TINY, Array
from svmqp.solvers.qp.matrices import QP
from svmqp.solvers.stage import Stage

PLAIN_SETTINGS = {"eps_abs": 1e-5, "eps_rel": 1e-5, "max_iter": 10_000}
"""CVXPY's own settings for OSQP, for an answer that will not be refined."""
ROUGH_SETTINGS = {"eps_abs": 1e-4, "eps_rel": 1e-4, "scaling": 4}
"""An answer that will be refined need only suggest which bounds hold."""
ROUGH_WORK, MIN_ITERATIONS, MAX_ITERATIONS = 2e8, 100, 500
"""A rough run gets as many iterations as this work pays for, within these limits. Later ones gain little."""
A_ENTRY_WORK, ROW_WORK = 4, 50
"""The work of one iteration for each nonzero of A and for each of its rows, where a nonzero of P counts as 1."""
RHO_INTERVAL, RHO_CHANGE = 50, 5
"""After so many iterations, OSQP takes up its estimate of the step size ρ, if that is off by more than this factor."""

# OSQP swaps the process's Ctrl-C handler while it runs, and overlapping runs would never swap it back.
_ONE_AT_A_TIME = threading.Lock()

# With these statuses, what OSQP returns is not an estimate of the solution.
_NO_POINT = (
    osqp.SolverStatus.OSQP_PRIMAL_INFEASIBLE,
    osqp.SolverStatus.OSQP_PRIMAL_INFEASIBLE_INACCURATE,
    osqp.SolverStatus.OSQP_DUAL_INFEASIBLE,
    osqp.SolverStatus.OSQP_DUAL_INFEASIBLE_INACCURATE,
    osqp.SolverStatus.OSQP_NON_CVX,
)


def installed(solver: str) -> str:
    """Return CVXPY's name for `solver`, or raise if there is no such solver here."""
    name = str(solver).upper()
    if name != "OSQP" and name not in cp.installed_solvers():
        raise SolveError(f"The solver {solver!r} is not installed. Choose from: {', '.join(cp.installed_solvers())}.")
    return name


def run(qp: QP, solver: str, options: dict[str, Any], rough: bool) -> tuple[Array | None, Stage]:
    """Solve `qp`. Return v = (x, y), or None if the solver gave no point, and a stage that quotes its status.

    If `rough` is set the answer will be refined, so OSQP may stop early. As the status is only a hint, the stage is
    never marked as having failed to converge.
    """
    quiet = contextlib.nullcontext() if options.get("verbose") else _quiet()
    with _ONE_AT_A_TIME, quiet:
        v, stage = _osqp(qp, options, rough) if solver == "OSQP" else _through_cvxpy(qp, solver, options)
    if v is None or not np.isfinite(v).all():
        return None, stage
    return v, stage


def iterates(qp: QP) -> Iterator[Array]:
    """Yield v = (x, y) after each of OSQP's iterations, for as long as it has a point.

    Each call of the solver makes one iteration, from where the last one stopped. So ρ has to be adapted from here.
    """
    never = dict.fromkeys(["eps_prim_inf", "eps_dual_inf"], TINY)  # a verdict of "infeasible" would end the run
    with _ONE_AT_A_TIME, _quiet():
        solver = _set_up(qp, {"verbose": False, "polishing": False, "max_iter": 1, "adaptive_rho": False} | never, {})
    if solver is None:
        raise SolveError("OSQP could not factor the problem. Rescale the features.")
    rho = solver.settings.rho
    for iteration in itertools.count(1):
        with _ONE_AT_A_TIME, _quiet():
            v, info = _solve(solver)
            if iteration % RHO_INTERVAL == 0 and not rho / RHO_CHANGE <= info.rho_estimate <= rho * RHO_CHANGE:
                rho = info.rho_estimate
                solver.update_settings(rho=rho)
        if v is None or not np.isfinite(v).all():
            return
        yield v


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Drop what this thread prints, since OSQP prints some messages whatever its settings. Other threads go on."""
    stream, thread = sys.stdout, threading.get_ident()

    class Filter:
        def write(self, text: str) -> int:
            return len(text) if threading.get_ident() == thread else stream.write(text)

        def __getattr__(self, name: str) -> Any:
            return getattr(stream, name)

    with contextlib.redirect_stdout(cast(TextIO, Filter())):
        yield


def _osqp(qp: QP, options: dict[str, Any], rough: bool) -> tuple[Array | None, Stage]:
    settings = PLAIN_SETTINGS | {"verbose": False}
    settings["polishing"] = False  # it can fail unnoticed, and a Ctrl-C that arrives meanwhile is lost
    if rough:
        work = qp.P.nnz + A_ENTRY_WORK * qp.A.nnz + ROW_WORK * len(qp.u) + 1
        settings |= ROUGH_SETTINGS | {"max_iter": int(np.clip(ROUGH_WORK / work, MIN_ITERATIONS, MAX_ITERATIONS))}
    solver = _set_up(qp, settings, options)
    if solver is None:
        return None, Stage("could not factor the problem")
    v, info = _solve(solver)
    return v, Stage(f"{info.status} after {info.iter} iterations", info.iter)


def _set_up(qp: QP, settings: dict[str, Any], options: dict[str, Any]) -> Any:
    """Return a solver with svmqp's settings and the caller's options, or None if it cannot factor the problem."""
    lower = np.where(np.arange(len(qp.u)) < qp.equalities, qp.u, -np.inf)
    solver = osqp.OSQP()
    try:
        solver.setup(_csc(sp.triu(qp.P)), qp.q, _csc(qp.A), lower, qp.u, **(settings | options))
    except (ValueError, TypeError, AssertionError) as error:
        raise SolveError(f"OSQP refused the options {options}: {error}") from error
    except osqp.OSQPException as error:
        if error == osqp.SolverError.OSQP_SETTINGS_VALIDATION_ERROR:
            raise SolveError(f"OSQP refused the options {options}: a value is out of range.") from error
        return None
    return solver


def _solve(solver: Any) -> tuple[Array | None, Any]:
    result = solver.solve(raise_error=False)
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt
    return None if result.info.status_val in _NO_POINT else np.concatenate([result.x, result.y]), result.info


def _csc(matrix: Any) -> Any:
    matrix = sp.csc_matrix(matrix).sorted_indices()  # a copy, or OSQP would sort the caller's entries in place
    return sp.csc_matrix((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape)


def _through_cvxpy(qp: QP, solver: str, options: dict[str, Any]) -> tuple[Array | None, Stage]:
    x, k = cp.Variable(len(qp.q)), qp.equalities
    constraints = [qp.A[:k] @ x == qp.u[:k]] if k else []
    constraints += [qp.A[k:] @ x <= qp.u[k:]] if k < len(qp.u) else []
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(qp.P)) / 2 + qp.q @ x), constraints)
    try:
        problem.get_problem_data(solver)
    except cp.SolverError as error:
        raise SolveError(f"{solver} does not solve quadratic programs. Choose OSQP or CLARABEL.") from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the certificate says how accurate the answer is
            problem.solve(solver=solver, **options)
    except cp.SolverError:
        return None, Stage("failed")
    except (TypeError, ValueError) as error:
        if options:
            raise SolveError(f"{solver} refused the options {options}: {error}") from error
        return None, Stage("failed")
    if x.value is None or any(constraint.dual_value is None for constraint in constraints):
        return None, Stage(problem.status)
    return np.concatenate([x.value, *(constraint.dual_value for constraint in constraints)]), Stage(problem.status)
