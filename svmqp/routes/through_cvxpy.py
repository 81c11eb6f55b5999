"""Solve a statement: restate it on normalized data, run the solver's stages, and stop at the first certified answer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.certificate.solution import Solution
from svmqp.dual import Factored
from svmqp.errors import SolveError, TooLargeError
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.numerics.arrays import EPS, Array, largest
from svmqp.problem.problem import Candidate, Problem
from svmqp.program import Program
from svmqp.routes.finish import EXACT, answer_from, best_of, conclude
from svmqp.routes.separability import require_separable
from svmqp.solvers.qp import external, pipeline

MAX_GRAM_POINTS = 5_000
MAX_POINTS = 100_000
MAX_ENTRIES = 10_000_000


class Settings(NamedTuple):
    """The arguments of `Statement.solve`."""

    solver: str
    tol: float
    refine: bool
    options: dict[str, Any]


def size_problem(instance: Problem) -> str | None:
    """Say which limit of the CVXPY route the problem is past, if any."""
    n, copies = len(instance.space.rows), instance.form.p[0].size
    each = f" for {copies} classes" if instance.form.outputs > 1 else " for a tube's two sides" * (copies > 1)
    if not isinstance(instance.space, ExplicitSpace):
        most = MAX_GRAM_POINTS // copies
        return f"{n:,} points need a whole Gram matrix, and the limit{each} is {most:,}" if n > most else None
    if n * copies > MAX_POINTS:
        return f"There are {n:,} points, and the limit{each} is {MAX_POINTS // copies:,}"
    d, most = instance.space.dimension, MAX_ENTRIES // copies**2
    return f"{n:,} points span {d:,} dimensions, and the limit{each} is {most:,} entries" if n * d > most else None


def require_size(instance: Problem) -> None:
    """Raise `TooLargeError` before anything large is allocated."""
    if problem := size_problem(instance):
        advice = "svm.solve() certifies the same dual at any size." if instance.form.scalable else "Use a subset."
        advice += " svmqp.estimators.SVC takes the classes in pairs, at any size." * (instance.form.outputs > 1)
        raise TooLargeError(f"This is too large for CVXPY and OSQP. {problem}. {advice}")


def plain_data(side: str, instance: Problem) -> Any:
    """Return the points or the Gram matrix in the caller's units."""
    space = instance.space
    if side == "primal":
        return space.features
    return space.gram if len(space.rows) <= MAX_GRAM_POINTS else Factored(space.features)


def solve_normalized(side: str, instance: Problem, state: Callable[[Any], Program], settings: Settings) -> Solution:
    """State the problem on centred points, in an orthonormal basis of their span, and map the answer back."""
    space, solver = instance.space, external.installed(settings.solver)
    Z = space.basis.points
    if instance.form.hard.any() and not instance.form.ridge.any():
        require_separable(instance, space.rows, space.basis)
    stages = {"normalize": f"{'centred, ' * space.shifts}rank {Z.shape[1]}"}
    origin = space.origin
    if space.shifts and space.basis.corner is not None:
        Z = Z - Z[space.basis.corner]
    data: Any = Z
    if side == "dual" and (isinstance(space, ExplicitSpace) or 3 * Z.shape[1] <= len(Z)):
        data = Factored(Z)
    elif side == "dual":
        data, origin = _centred_gram(instance), space.rows
    program = Program(state(data))

    def read() -> Candidate:
        parts = program.read(side, program.problem, instance.form, space.rows)
        answer = _answer(instance, parts, space.basis.lift, settings.refine)
        if not space.shifts:
            return answer
        beta = parts["beta"].copy()
        beta[: instance.form.biases] -= answer.w.scores[origin].mean(axis=0).astype(float)
        if instance.form.outputs > 1:
            beta -= beta.mean()
        if side == "primal":
            return replace(answer, beta=beta)
        return replace(
            answer, multiplier=beta, beta=answer.beta if settings.refine and instance.form.outputs == 1 else beta
        )

    return _first_certified(
        side, instance, program.problem, read, stages, settings._replace(solver=solver), settings.refine
    )


def solve_as_written(
    side: str, instance: Problem, program: Program, problem: cp.Problem, settings: Settings
) -> Solution:
    """Solve an edited problem just as it stands, and read the answer through the names of the original."""
    main = "w" if side == "primal" else "lam"
    if all(variable is not program.variables[main] for variable in problem.variables()):
        raise SolveError(f"The edited problem does not use the statement's own variable, variables[{main!r}].")

    def read() -> Candidate:
        return _answer(
            instance, program.read(side, problem, instance.form, instance.space.rows), instance.space.from_w, False
        )

    settings = settings._replace(solver=external.installed(settings.solver))
    solution = _first_certified(side, instance, problem, read, {}, settings, exact=False)
    rounding = EPS * largest(instance.space.radii) * np.sum(np.abs(solution.alpha).T @ instance.space.radii)
    if settings.refine and (
        "did not converge" in solution.stages.values() or not rounding < 1e-4 * (instance.form.unit or np.inf)
    ):
        raise SolveError(
            f"No optimum of the edited {side} was found. It is unbounded or infeasible, or too badly scaled to solve "
            "as written: an edited statement is not normalized."
        )
    return solution


def write(program: Program, solution: Solution) -> None:
    """Show a solution in the variables of the caller's own problem."""
    instance, answer = solution._instance, solution._answer
    parts = {"lam": answer.lam, "beta": answer.beta}
    if solution._side == "primal":
        mu = instance.form.price - instance.form.per_slack(answer.lam)
        parts |= {
            "w": solution.w,
            "slack": solution.slack.reshape(mu.shape),
            "mu": mu if answer.mu is None else answer.mu,
        }
    program.write(solution._side, parts, instance.form, instance.space.rows, solution.certificate.ok)


def _centred_gram(instance: Problem) -> Array:
    K = instance.space.gram
    if not instance.space.shifts:
        return K
    means = K.mean(axis=0)
    return K - np.add.outer(means, means) + means.mean()


def _answer(
    instance: Problem, parts: dict[str, Array], lift: Callable[[Array, Array], Array], implied_bias: bool
) -> Candidate:
    lam, beta = parts["lam"], parts.get("beta", np.zeros(len(instance.form.e)))
    if "w" in parts:
        w = instance.direction(lift(parts["w"], instance.form.alpha(lam)))
        return Candidate(w, beta, lam, parts.get("slack"), parts.get("mu"))
    answer = answer_from(instance, lam, EXACT, multiplier=beta)
    return answer if implied_bias else replace(answer, beta=beta)


def _first_certified(
    side: str,
    instance: Problem,
    problem: cp.Problem,
    read: Callable[[], Candidate],
    stages: dict[str, str],
    settings: Settings,
    exact: bool,
) -> Solution:
    def solutions() -> Iterator[Solution]:
        for more in pipeline.attempts(problem, settings.solver, settings.options, settings.refine):
            with np.errstate(all="ignore"):
                texts = {name: stage.text for name, stage in more.items()}
                solution = conclude(side, instance, read(), stages | texts, settings.tol, exact)
            yield solution

    return best_of(solutions()) if exact else next(solutions())
