"""Recognize the standard form in a compiled primal: c·‖w‖²/2, plus a piecewise linear loss of each point's score.

Each slack s is bounded below by a few lines in one point's score z, so at the optimum s = max(g·z + h). Each kink of
that maximum becomes one multiplier, whose box lies between the slopes on its two sides. The dual is then a box with at
most one equality. Nothing here uses the derivation.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.custom.probing import Probe, Rows
from svmqp.numerics.arrays import Array, largest
from svmqp.numerics.ball import Ball
from svmqp.problem.standard_form import ZERO_SHARE, StandardForm, single_output
from svmqp.problem.task import Binary, Regression, Task

MOST_KINKS = 8
"""Every point gets as many multipliers as the one with the most kinks, so a form with more is not used."""


class Lines(NamedTuple):
    """The constraints `of_slacks`·s + `of_scores`·z ≤ `limit`."""

    of_slacks: Any
    of_scores: Any
    limit: Array


class Kinks(NamedTuple):
    """Terms max(low·r, high·r) with r = place − z, for the score z of `point`. Each loss adds a constant."""

    point: Array
    place: Ball
    low: Array
    high: Array
    constants: Ball


@dataclass(frozen=True)
class Losses:
    """A primal that is `scale` times the standard `form`, plus the sum of `constants`. A maximum is negated."""

    form: StandardForm
    task: Task
    scale: float
    constants: Ball
    substituted: Array
    """The columns of the slacks that had no cost of their own, and were substituted away."""


def recognize(probe: Probe, limit_error: float) -> Losses | None:
    """Return the primal's standard form, if it has one. Each right-hand side may be off by a share `limit_error`."""
    rows, primal = probe.rows, probe.primal
    if rows is None or primal is None or probe.posed.slices:
        return None
    program = primal.program
    if program.cones or program.equalities or program.P.count_nonzero() != probe.width:
        return None
    slacks = slack_columns(probe, rows)
    A, cost = sp.csr_array(program.A[:, slacks]), program.q[slacks]
    A.eliminate_zeros()
    if np.any(cost < 0):
        return None
    lines = _without_costless(Lines(A, rows.of_scores, program.b), cost == 0)
    task = probe.posed.setting.task
    kinks = lines and (_kinks(lines, cost, limit_error) if len(slacks) else _hard_margins(lines, task, limit_error))
    if kinks is None or not len(kinks.point) or np.bincount(kinks.point).max() > MOST_KINKS:
        return None
    total = rows.bias_sign * program.q[primal.columns(rows.bias)][0] / rows.curvature if rows.bias else None
    if isinstance(task, Regression) and total == 0:
        task = replace(task, offset=float(np.median(kinks.place.middle)))
    scaled = kinks._replace(low=kinks.low / rows.curvature, high=kinks.high / rows.curvature)
    if total is not None and not scaled.low.sum() <= total <= scaled.high.sum():
        return None  # the dual is infeasible, and the general route says why
    form = _standard_form(scaled, total, task, probe.posed.count)
    if form.hard.any() and total:
        return None
    return Losses(
        form,
        task,
        rows.curvature,
        Ball.joined([kinks.constants, Ball.of(np.array([program.offset]))]),
        slacks[cost == 0],
    )


def slack_columns(probe: Probe, rows: Rows) -> Array:
    """Return the columns of every variable but w and the bias."""
    assert probe.primal is not None
    taken = probe.primal.columns(*probe.score.weights, *([rows.bias] if rows.bias else []))
    return np.delete(np.arange(len(probe.primal.program.q)), taken)


def _without_costless(lines: Lines, costless: Array) -> Lines | None:
    """Eliminate each slack that has no cost. In max(|r| − ε, 0), the bound on |r| is such a one."""
    if not costless.any():
        return lines
    entries = sp.coo_array(lines.of_slacks @ sp.diags_array(costless.astype(float)))
    entries.eliminate_zeros()
    row, column, value = entries.row, entries.col, entries.data
    pays = value > 0  # the slack's one use. Its other rows bound it from below, and without a use they bind nothing
    if np.any(np.bincount(column[pays]) > 1) or np.any(np.bincount(row) > 1):
        return None
    use, factor = np.full(len(costless), -1), np.zeros(len(costless))
    use[column[pays]], factor[column[pays]] = row[pays], value[pays]
    bounds = ~pays & (use[column] >= 0)
    identity = sp.eye_array(len(lines.limit), format="csr")
    weight = sp.diags_array(factor[column[bounds]] / -value[bounds])
    joined = identity[use[column[bounds]]] + weight @ identity[row[bounds]]
    mix = sp.csr_array(sp.vstack([identity[np.delete(np.arange(len(lines.limit)), row)], joined]))
    of_slacks = sp.csr_array(mix @ lines.of_slacks @ sp.diags_array((~costless).astype(float)))
    of_slacks.eliminate_zeros()
    return Lines(of_slacks, sp.csr_array(mix @ lines.of_scores), mix @ lines.limit)


def _single_entries(matrix: Any) -> tuple[Array, Array] | None:
    """Return each row's one entry and its column, with 0 and −1 for an empty row, or None if a row has more."""
    matrix = sp.csr_array(matrix, copy=True)
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    if np.any(counts > 1):
        return None
    value, column = np.zeros(len(counts)), np.full(len(counts), -1)
    value[counts > 0], column[counts > 0] = matrix.data, matrix.indices
    return value, column


def _kinks(lines: Lines, cost: Array, limit_error: float) -> Kinks | None:
    slacks, scores = _single_entries(lines.of_slacks), _single_entries(lines.of_scores)
    if slacks is None or scores is None or not np.all(slacks[0] == -1):
        return None
    order = np.lexsort((scores[0], slacks[1]))
    slack, g, points = slacks[1][order], scores[0][order], scores[1][order]
    h = Ball.of(-lines.limit[order], limit_error * np.abs(lines.limit[order]))
    point = np.full(len(cost), -1)
    point[slack[points >= 0]] = points[points >= 0]
    counts = np.bincount(slack, minlength=len(cost))
    if np.any(counts[cost > 0] < 2) or np.any((points >= 0) & (points != point[slack])):
        return None

    left = np.flatnonzero(slack[:-1] == slack[1:])  # each kink, by the line on its left
    right, owner = left + 1, slack[left]
    if not len(left) or np.any(g[left] == g[right]):
        return None
    place = (h[left] - h[right]) / (Ball.of(g[right]) - g[left])
    follows = np.append(False, owner[1:] == owner[:-1])
    if np.any(follows[1:] & (place.middle[1:] < place.middle[:-1])):
        return None  # a line that is nowhere the highest
    # One kink of each loss is its lowest, or the nearest to that. It keeps both of its slopes, and the others one.
    is_past = follows & (g[left] >= 0)
    is_before = np.append(follows[1:], False) & (g[right] < 0)
    is_lowest, step = ~is_past & ~is_before, g[right] - g[left]
    low = cost[owner] * np.where(is_lowest, -g[right], np.where(is_past, -step, 0.0))
    high = cost[owner] * np.where(is_lowest, -g[left], np.where(is_before, step, 0.0))
    flatter = np.where(np.abs(g[left]) < np.abs(g[right]), left, right)[is_lowest]
    constants = (place[is_lowest] * g[flatter] + h[flatter]) * cost[owner[is_lowest]]
    return Kinks(point[owner], place, low + 0.0, high + 0.0, constants)


def _hard_margins(lines: Lines, task: Task, limit_error: float) -> Kinks | None:
    """With no slack at all, only the constraints y·z ≥ 1 are recognized."""
    scores = _single_entries(lines.of_scores)
    if scores is None or not isinstance(task, Binary) or not np.array_equal(scores[1], np.arange(len(task.y))):
        return None
    if not np.array_equal(scores[0], -task.y) or not np.all(lines.limit == -1):
        return None
    low, high = np.where(task.y > 0, 0.0, -np.inf), np.where(task.y > 0, np.inf, 0.0)
    return Kinks(scores[1], Ball.of(task.y, limit_error), low, high, Ball.of(np.zeros(1)))


def _standard_form(kinks: Kinks, total: float | None, task: Task, n: int) -> StandardForm:
    """Lay the kinks out with a row for each point. A multiplier is signed so that its upper bound is positive."""
    order = np.argsort(kinks.point, kind="stable")
    point = kinks.point[order]
    rank = np.arange(len(point)) - np.searchsorted(point, point)
    shape = (n, rank.max() + 1) if rank.any() else (n,)
    where = np.empty(len(point), dtype=int)
    where[order] = point * (rank.max() + 1) + rank

    sign = task.y[kinks.point] if isinstance(task, Binary) else np.ones(len(point))
    sign = np.where(kinks.high <= 0, -1.0, np.where(kinks.low >= 0, 1.0, sign))
    signs, low, high = np.ones(shape), np.zeros(shape), np.zeros(shape)
    signs.flat[where] = sign
    low.flat[where], high.flat[where] = np.where(sign > 0, [kinks.low, kinks.high], [-kinks.high, -kinks.low]) + 0.0
    p = Ball.of(np.zeros(signs.size)).replaced(where, (kinks.place - task.offset) * sign).reshape(shape)
    form = replace(single_output(signs, p, 1.0, high, bias=total is not None), low=low)

    typical = float(np.mean(np.abs(p.middle[form.used])))
    if total:
        form = replace(form, exact_e=(Fraction(total),))
        if not typical:  # as in the one-class SVM, whose bias sets the scale of the scores
            return replace(form, score_scale=None, zero_scale=ZERO_SHARE * total**2)
    typical = typical or largest(task.offset) or 1.0
    form = replace(form, score_scale=typical)
    if isinstance(task, Binary) and not total and np.all(p.middle[form.used] > 0) and np.all(low <= 0):
        return form  # no w meets every margin at no cost, so the optimum is not zero
    return replace(form, zero_scale=ZERO_SHARE * typical * float(np.sum(high - low)))
