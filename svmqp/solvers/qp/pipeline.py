"""Solve a CVXPY problem in stages: an external solver, then svmqp's own finish on the same matrices."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.errors import SolveError
from svmqp.numerics.arrays import Array
from svmqp.solvers.qp import active_set, damped, external, interior
from svmqp.solvers.qp.matrices import QP, ToMatrices
from svmqp.solvers.qp.newton import step_cost
from svmqp.solvers.qp.reductions import ChangeUnits, ToSaddle
from svmqp.solvers.qp.saddle import Saddle
from svmqp.solvers.qp.sketch import RANK, Sketch
from svmqp.solvers.stage import Stage

SEARCH_TIME = 10
"""The active set may search for as long as this many interior-point steps take, which is about half of that route."""
MIN_GUESSES, MAX_GUESSES = 30, 300
"""The limits on that search, since its time is only an estimate."""
COSTLY_STEP = 5e7
"""Past this `step_cost`, a guess is too large to mend by single changes in that time."""
POLISH = Stage("the last digits, by accurate sums")


def attempts(problem: cp.Problem, solver: str, options: dict[str, Any], refine: bool) -> Iterator[dict[str, Stage]]:
    """Write ever better answers into the variables and constraints of `problem`, yielding the stages after each.

    The caller judges each answer, and stops when one is good enough.
    """
    matrices = ToMatrices(problem)
    for v, stages in answers(matrices.reduced, solver, options, refine):
        matrices.restore(v)
        yield stages


def answers(
    qp: QP, solver: str, options: dict[str, Any], refine: bool, hasty: bool = False
) -> Iterator[tuple[Array, dict[str, Stage]]]:
    """Yield ever better answers v = (x, y) to a QP, each with the stages that led to it.

    The solver gets a sketch of a large dense QP. If the finish never converges from that start, it gets the QP itself.
    A `hasty` caller also gets the inexact answer that a sketch leads to, before the costly interior-point steps.
    """
    conditions = ToSaddle(qp)
    saddle = conditions.reduced
    units = ChangeUnits(qp, saddle)
    if not refine:
        v, stage = external.run(units.reduced, solver, options, rough=False)
        if v is None:
            raise SolveError(f"{solver} gave no answer (its status: {stage.text}). Try refine=True, or another solver.")
        yield units.restore(v), {solver: stage}
        return

    for cut in (True, False):
        sketch, converged = Sketch(units.reduced, cut), False
        rough, stage = external.run(sketch.reduced, solver, options, rough=True)
        stages = {"sketch": Stage(f"rank {RANK} and a diagonal")} if sketch else {}
        stages[solver] = stage
        start = np.zeros(len(saddle.c)) if rough is None else units.restore(sketch.restore(rough))[conditions.kept]
        for v, more in _refinements(saddle, np.clip(start, saddle.lower, saddle.upper), bool(sketch), hasty):
            yield conditions.restore(v), stages | more
            if all(stage.converged for stage in more.values()):
                converged = True
                with np.errstate(all="ignore"):
                    polished = active_set.polish(saddle, v)
                yield conditions.restore(polished), stages | more | {"polish": POLISH}
        if converged or not sketch:
            return


def _refinements(saddle: Saddle, start: Array, sketched: bool, hasty: bool) -> Iterator[tuple[Array, dict[str, Stage]]]:
    """Try the active set straight from `start`, and then after interior-point steps."""
    movable = saddle.lower < saddle.upper
    with np.errstate(all="ignore"):
        side = active_set.guess_sides(saddle, start)
        step = step_cost(saddle, side == 0)
        budget = np.clip(SEARCH_TIME * step_cost(saddle, movable) / step, MIN_GUESSES, MAX_GUESSES)
        stages, nearer = {}, start
        if sketched:
            nearer, side, stages["damped steps"] = damped.approach(saddle, start, side)
        v, stage = active_set.finish(saddle, nearer, side, int(budget) if step < COSTLY_STEP else 0)
    has_bounds = (np.isfinite([saddle.lower, saddle.upper]) & movable).any()
    if stage.converged or (sketched and hasty) or not has_bounds:  # interior-point steps add nothing with no bounds
        yield v, stages | {"active set": stage}
    if sketched:  # a sketch that led nowhere is a worse start than none
        start = np.clip(np.zeros(len(start)), saddle.lower, saddle.upper)
    for attempt in interior.finishes(saddle, start):
        yield attempt.v, attempt.stages
