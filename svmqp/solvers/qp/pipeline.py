"""Solve a CVXPY problem in stages: an external solver, then svmqp's own finish on the same matrices."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.errors import SolveError
from svmqp.numerics.arrays import Array, largest
from svmqp.solvers.qp import active_set, external, interior
from svmqp.solvers.qp.matrices import QP, to_matrices
from svmqp.solvers.qp.newton import step_cost
from svmqp.solvers.qp.saddle import Saddle, from_qp
from svmqp.solvers.stage import Stage

Stages = dict[str, Stage]
"""The stages that ran, in order, each with a few words on how it went."""


def attempts(problem: cp.Problem, solver: str, options: dict[str, Any], refine: bool) -> Iterator[Stages]:
    """Write ever better answers into the variables and constraints of `problem`, yielding after each.

    The caller judges each answer, and stops when one is good enough.
    """
    qp, write_back = to_matrices(problem)
    saddle, kept, restore = from_qp(qp)
    x, y, status, steps = _run_in_units(qp, saddle, solver, options, refine)
    stages = {solver: Stage(status, steps)}  # its status is only a hint, so it never marks the stage as failed
    if not refine:
        if x is None or y is None:
            raise SolveError(f"{solver} gave no answer (its status: {status}). Try refine=True, or another solver.")
        write_back(x, y)
        yield stages
        return

    start = np.zeros(len(kept)) if x is None or y is None else np.concatenate([x, y])[kept]
    for v, more in _refinements(saddle, np.clip(start, saddle.lower, saddle.upper)):
        write_back(*np.split(restore(v), [len(qp.q)]))
        yield stages | more


def _run_in_units(qp: QP, saddle: Saddle, solver: str, options: dict[str, Any], rough: bool) -> external.Outcome:
    """Measure the bounded entries in units of their range when that is tiny, as solvers have absolute tolerances."""
    width = saddle.upper - saddle.lower
    boxed = np.isfinite(width) & (width > 0)
    unit = 2.0 ** np.ceil(np.log2(min(largest(width[boxed]), 1.0))) if boxed.any() else 1.0
    x_unit = unit if np.any(saddle.sign[boxed] > 0) else 1.0
    scaled = replace(qp, P=qp.P * (x_unit**2 / unit), q=qp.q * (x_unit / unit), u=qp.u / x_unit) if unit < 1 else qp
    x, y, status, steps = external.run(scaled, solver, options, rough)
    if x is None or y is None:
        return external.Outcome(None, None, status, steps)
    return external.Outcome(x * x_unit, y * (unit / x_unit), status, steps)


def _refinements(saddle: Saddle, start: Array) -> Iterator[tuple[Array, Stages]]:
    with np.errstate(all="ignore"):
        side = active_set.guess_sides(saddle, start)
        # Search for as long as ten interior-point steps would take, which is about half of that route.
        # Single changes cannot mend a large guess in that time.
        step = step_cost(saddle, side == 0)
        budget = np.clip(10 * step_cost(saddle, saddle.lower < saddle.upper) / step, 30, 300)
        v, guesses, exact = active_set.finish(saddle, start, side, int(budget) if step < 5e7 else 0)
    if exact or not (np.isfinite([saddle.lower, saddle.upper]) & (saddle.lower < saddle.upper)).any():
        yield v, active_set.stage(guesses, exact)
    for attempt in interior.finishes(saddle, start):
        yield attempt.v, attempt.stages
