"""State each distinct point once, at its total weight.

That is the same problem, without the equal constraints in which an active set can lose its way.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.display.activity import report_activity
from svmqp.display.words import counted
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.duplicates import first_copies
from svmqp.routes.groups import LEFT_OUT, Groups
from svmqp.routes.separability import require_separable
from svmqp.routes.sides import Answer, Side
from svmqp.solvers.stage import Stage


def names_of_repeats(problem: Problem) -> Array:
    """Number the points from 0, with one number for those that have the same features and the same y."""
    rows, y = problem.space.rows, problem.task.y
    key = first_copies(problem.space.X, rows)[rows]
    if y is not None:
        key = key * len(rows) + np.unique(y[rows], return_inverse=True)[1]
    names = np.full(len(problem.sample_weights), LEFT_OUT)
    names[rows] = np.unique(key, return_inverse=True)[1]
    return names


def solve_without_repeats(
    side: Side[Any], most: int, answers: Callable[[Side[Any]], Iterator[Answer]]
) -> Iterator[Answer]:
    """Yield the `answers` of the smaller statement, unless more than `most` points are distinct."""
    problem, names = side.problem, names_of_repeats(side.problem)
    if names.max() + 1 > most:
        return
    problem.space.require_mercer()
    groups = Groups(side.source, names)
    summary = Stage(f"{counted(len(groups), 'distinct point')} of {len(groups.members):,}")
    report_activity(f"{side.solution_type.side}, on {summary.text}")
    if problem.form.hard.any():
        require_separable(problem, groups.leaders, groups.reduced.problem.space.basis)
    for small, stages in answers(replace(side, source=groups.reduced)):
        answer = groups.restore(small)
        answer = replace(answer, w=problem.space.weights(answer.w.u))
        yield groups.with_slack(answer, small), {"merge": summary} | stages
