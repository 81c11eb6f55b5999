"""Solve any convex program: a QP by OSQP and the exact finish, and a conic one by Clarabel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse as sp

from svmqp.certificate.program_conditions import Optimality, shows_infeasible, shows_unbounded
from svmqp.errors import SolveError
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.program import MatrixProgram, Point
from svmqp.routes.through_cvxpy import SolveOptions
from svmqp.solvers.qp import conic, external, pipeline
from svmqp.solvers.qp.matrices import QP
from svmqp.solvers.qp.substitutions import ShiftSlacks, SubstitutePairs

PRICED = 1e-11
"""A constraint whose multiplier is above this share of the largest is tight at every optimum."""
HIGHS_UNBOUNDED = 3


class Solved(NamedTuple):
    """The best point that was found, and the stages that led to it."""

    optimality: Optimality
    stages: dict[str, str]


def solve(program: MatrixProgram, options: SolveOptions, what: str) -> Solved:
    """Return the first answer that meets the KKT conditions, or else the nearest. `what` names the program.

    Raises `SolveError` if a ray shows that the program is infeasible or unbounded.
    """
    tried = []
    with np.errstate(all="ignore"):
        for point, stages in _attempts(program, options, what):
            tried.append(Solved(Optimality(program, point, options.tol), stages))
            if tried[-1].optimality.ok or not options.refine:
                return tried[-1]
        return min(tried, key=lambda solved: np.nan_to_num(solved.optimality.gap, nan=np.inf))


def optimal_range(optimality: Optimality, column: int, fixed: Array) -> tuple[Array, Array] | None:
    """Return the steps from an optimum of a QP to those where one variable is least and greatest.

    Along such a step the `fixed` and the squared variables stay, and so does each constraint that has a price. A step
    is infinite if there is no end to it. None means that the linear programs that find them failed.
    """
    program, z = optimality.program, optimality.point.z
    moves = program.P.diagonal() == 0
    moves[fixed] = False
    if not moves[column]:
        return np.zeros(len(moves)), np.zeros(len(moves))
    A, room = sp.csr_array(program.A[:, np.flatnonzero(moves)]), np.maximum(optimality.slack, 0.0)
    tight = (np.arange(len(z)) < program.equalities) | (z > PRICED * largest(z))
    unit = optimality.row_scale or 1.0  # HiGHS's tolerances are absolute
    steps = []
    for direction in (1.0, -1.0):
        cost = direction * (np.flatnonzero(moves) == column)
        found = scipy.optimize.linprog(
            cost, A[~tight], room[~tight] / unit, A[tight], np.zeros(tight.sum()), bounds=(None, None)
        )
        step = np.zeros(len(moves))
        if found.status == HIGHS_UNBOUNDED:
            step[column] = -direction * np.inf
        elif found.success:
            step[moves] = unit * found.x
        else:
            return None
        steps.append(step)
    return steps[0], steps[1]


def _attempts(program: MatrixProgram, options: SolveOptions, what: str) -> Iterator[tuple[Point, dict[str, str]]]:
    solver = external.installed(options.solver)
    if program.cones and solver not in ("OSQP", "CLARABEL"):
        raise SolveError(f"The {what} is a conic program, which svmqp gives to Clarabel. Leave out solver=.")
    if not program.cones:
        pairs = SubstitutePairs(QP(program.P, program.q, program.A, program.b, program.equalities))
        slacks = ShiftSlacks(pairs.reduced)
        for v, stages in pipeline.answers(slacks.reduced, solver, options.for_solver, options.refine):
            x, z = np.split(pairs.restore(slacks.restore(v)), [len(program.q)])
            yield Point(x, program.b - program.A @ x, z), {name: stage.text for name, stage in stages.items()}
    for settings in conic.ATTEMPTS:
        try:
            point = _clarabel(program, settings | (options.for_solver if program.cones else {}))
        except (AttributeError, TypeError) as error:
            raise SolveError(f"Clarabel refused the options {options.for_solver}: {error}") from error
        _require_solvable(program, point, what)
        yield point, {"Clarabel": "interior point"}


def _clarabel(program: MatrixProgram, settings: dict[str, object]) -> Point:
    cones = [conic.Cone("zero", program.equalities), conic.Cone("nonnegative", program.inequalities), *program.cones]
    stated = conic.ConicProgram(program.P, program.q, program.A, program.b, [cone for cone in cones if cone.size])
    return Point(*stated.run(settings))


def _require_solvable(program: MatrixProgram, point: Point, what: str) -> None:
    unbounded = shows_unbounded(program, point.x, point.s)
    if unbounded:  # a direction shows that only if there is a point to start from
        point = _clarabel(replace(program, P=0 * program.P, q=0 * program.q), {})
    if shows_infeasible(program, point.z):
        raise SolveError(
            f"The {what} is infeasible: no point meets all of its constraints on this data. Check the parameters, or "
            "give the constraints some slack."
        )
    if unbounded:
        raise SolveError(
            f"The {what} is unbounded: its objective improves without end on this data. Check the parameters, the "
            "sign of each term, and whether a constraint is missing."
        )
