"""Solve one side through CVXPY: state it, run the solver's stages, and stop at the first certified answer."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.certificate.solution import Solution
from svmqp.errors import SolveError
from svmqp.numerics.arrays import EPS, largest
from svmqp.problem.problem import Candidate
from svmqp.routes.answer_map import Entries, variables_by_name
from svmqp.routes.finish import best_of, conclude
from svmqp.routes.normalization import Normalization
from svmqp.routes.separability import require_separable
from svmqp.routes.sides import Side
from svmqp.solvers.qp import external, pipeline
from svmqp.solvers.stage import Stage

RUNAWAY = 1e-4
"""If the last digits of λ move a score by this share of its scale, λ has run off along an unbounded direction."""


class SolveOptions(NamedTuple):
    """The arguments of `Statement.solve`."""

    solver: str
    tol: float
    refine: bool
    for_solver: dict[str, Any]


def solve_normalized(side: Side[Any], options: SolveOptions) -> Solution:
    """State the side on normalized data, and map its answer back."""
    problem, solver = side.problem, external.installed(options.solver)
    if problem.form.hard.any():
        require_separable(problem, problem.space.rows, problem.space.basis)
    change = Normalization(problem)
    statement = side.normalized(change)

    def read() -> Candidate:
        return side.read_normalized(Entries(statement), change, options.refine)

    before = {"normalize": Stage(change.describe())}
    solutions = _solutions(side, statement, read, before, options._replace(solver=solver), options.refine)
    return best_of(solution for solution, _ in solutions) if options.refine else next(solutions)[0]


def solve_as_written(side: Side[Any], original: cp.Problem, edited: cp.Problem, options: SolveOptions) -> Solution:
    """Solve an edited problem just as it stands, and read the answer through the names of the original."""
    main, name = variables_by_name(original)[side.main_variable], side.solution_type.side
    if all(variable is not main for variable in edited.variables()):
        raise SolveError(f"The edited problem does not use the statement's own variable, variables[{main.name()!r}].")

    def read() -> Candidate:
        return side.read_as_given(Entries(original, edited))

    options = options._replace(solver=external.installed(options.solver))
    solution, converged = next(_solutions(side, edited, read, {}, options, refined=False))
    radii = side.problem.space.radii
    last_digits = EPS * largest(radii) * np.sum(np.abs(solution.alpha).T @ radii)
    if options.refine and not (converged and last_digits < RUNAWAY * (side.problem.form.score_scale or np.inf)):
        raise SolveError(
            f"No optimum of the edited {name} was found. It is unbounded or infeasible, or too badly scaled to solve "
            "as written: an edited statement is not normalized."
        )
    return solution


def _solutions(
    side: Side[Any],
    statement: cp.Problem,
    read: Callable[[], Candidate],
    before: dict[str, Stage],
    options: SolveOptions,
    refined: bool,
) -> Iterator[tuple[Solution, bool]]:
    """Yield the solution of each attempt, and whether its stages converged."""
    for stages in pipeline.attempts(statement, options.solver, options.for_solver, options.refine):
        with np.errstate(all="ignore"):
            solution = conclude(side.solution_type, side.problem, read(), before | stages, options.tol, refined)
        yield solution, all(stage.converged for stage in stages.values())
