"""Complementary slackness: each multiplier against the margin that it prices."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import DataError
from svmqp.numerics.arrays import Array, largest
from svmqp.plot.canvas import legend, line, name_axes, one_panel
from svmqp.plot.distribution import stretch_axis
from svmqp.plot.marks import draw_points
from svmqp.plot.view import CustomView, Drawable, View, view_of

_GUIDE: dict[str, Any] = {"color": "#c8c8c8", "linewidth": 3.0}
_PAD = 0.04  # the curve runs past the points by this share of their range
_HEADROOM = 1.1  # where it has no top, it rises this far above the largest multiplier
_FAR_BOUND = 4  # a bound this many times the largest multiplier would flatten the rest, and is left out
_MOST_CURVES = 4  # with more kinds of loss than this, each point has a curve of its own, and none is drawn


def slackness(solution: Drawable, ax: Axes | None = None) -> Axes:
    """Draw each point's λ against its margin, over the curve that complementary slackness allows.

    For the soft margin that curve is a step: λ = C below margin 1, anything from 0 to C at 1, and λ = 0 beyond. A
    point off the curve shows that the answer is not optimal. The other formulations get their own curves. With
    sample weights, λ is divided by the weight, so that all points share one curve. A formulation of your own gets
    the slopes of its loss, if that is piecewise linear.

    Parameters
    ----------
    solution : PrimalSolution, DualSolution, ExactSolution, CustomSolution or a fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = view_of(solution, "slackness")
    if isinstance(view, CustomView):
        return _of_own_formulation(view, ax)
    ax = one_panel(ax)
    rows = view.rows
    values, name = _multipliers(view)
    points = np.column_stack([view.positions[rows], values[rows] / view.problem.sample_weights[rows]])
    ax.plot(*_allowed(view, points), zorder=1, gid="allowed", **_GUIDE)
    entries = draw_points(ax, view, points, rows)
    compressed = "" if view.form.ridge.any() else stretch_axis(ax, view, points[:, 0])
    name_axes(ax, view.position_name + compressed, f"{name} per unit of weight" if view.problem.weighted else name)
    legend(ax, [*entries, (line(**_GUIDE), "allowed at the optimum")])
    return ax


def _of_own_formulation(view: CustomView, ax: Axes | None) -> Axes:
    if view.solution.answer.alpha is None:
        raise DataError("This solution has no multiplier for each point, so there is none to draw. Use plot.margins.")
    lam = view.solution.lam
    points = np.column_stack([view.positions, lam[np.arange(view.count), view.y] if lam.ndim > 1 else lam])
    ax = one_panel(ax)
    curves = [] if view.form is None else _staircases(view, points[:, 0])
    for curve in curves:
        ax.plot(*curve, zorder=1, gid="allowed", **_GUIDE)
    entries = draw_points(ax, view, points)
    name_axes(ax, view.position_name + stretch_axis(ax, view, points[:, 0]), "multiplier λ")
    legend(ax, [*entries, (line(**_GUIDE), "allowed at the optimum")] if curves else entries)
    return ax


def _staircases(view: CustomView, positions: Array) -> list[tuple[Array, Array]]:
    """Return λ as a function of the position, for each kind of loss. It steps at each of the loss's kinks."""
    form, shape = view.form, (view.count, -1)
    if form.hard.any():
        return []
    sign = (form.A.T @ np.ones(view.count)).reshape(shape)
    # A multiplier is at its upper bound where its shortfall is positive, and the shortfall falls as sign·score rises.
    shortfall = form.p.reshape(shape) - sign * (view.scores - view.task.offset)[:, None]
    direction = sign * np.sign(view.task.positions(view.scores + 1) - positions)[:, None]
    of_lam = sign * (view.y[:, None] if view.kind == "binary" else 1.0)
    before = of_lam * np.where(direction > 0, form.upper.reshape(shape), form.lower.reshape(shape))
    after = of_lam * np.where(direction > 0, form.lower.reshape(shape), form.upper.reshape(shape))
    places = np.where(before != after, positions[:, None] + direction * shortfall, 0.0)
    pad = _PAD * (np.ptp(positions) or 1.0)
    kinds = np.unique(np.hstack([np.round(places / pad, 4) * pad + 0.0, before, after]), axis=0)
    curves = []
    for kind in kinds if len(kinds) <= _MOST_CURVES else []:
        place, first, last = np.split(kind, 3)
        order = np.argsort(place)
        heights = first.sum() + np.append(0.0, np.cumsum((last - first)[order]))
        ends = min(positions.min(), place.min()) - pad, max(positions.max(), place.max()) + pad
        curves.append((np.concatenate([ends[:1], np.repeat(place[order], 2), ends[1:]]), np.repeat(heights, 2)))
    return curves


def _multipliers(view: View) -> tuple[Array, str]:
    lam = view.solution.lam
    if view.kind == "multiclass":
        return (lam.sum(axis=1), "Σₖ Λᵢₖ") if view.form.shared_slack else (lam.max(axis=1), "maxₖ Λᵢₖ")
    return (view.solution.alpha, "λ − λ*") if lam.ndim > 1 else (lam, "multiplier λ")


def _allowed(view: View, points: Array) -> tuple[list[float], list[float]]:
    """Return the corners of the curve, long enough to pass every point."""
    level, first = view.level, view.rows[0]
    mirror = -level if view.kind == "regression" else level
    low, high = min(points[:, 0].min(), mirror), max(points[:, 0].max(), level)
    pad = _PAD * (high - low) if high - low > view.noise else (level or 1.0)
    # The left end stays near the margin, where an axis that turns logarithmic would magnify the padding.
    low, high = low - min(pad, max(level - low, level) / 4 or pad), high + pad
    if view.form.ridge.any():
        C = view.problem.parameters["C"]
        if view.kind == "regression":
            return [low, high], [C * low, C * high]
        return [low, level, high], [C * (level - low), 0, 0]
    if view.form.hard.any():
        return [level, level, high], [_HEADROOM * largest(points[:, 1]), 0, 0]
    bound = float(np.max(view.form.upper[first]) / view.problem.sample_weights[first])
    if view.kind == "regression":
        return [low, -level, -level, level, level, high], [-bound, -bound, 0, 0, bound, bound]
    if not len(view.solution.bounded) and 0 < largest(points[:, 1]) < bound / _FAR_BOUND:
        return [level, level, high], [_HEADROOM * largest(points[:, 1]), 0, 0]
    return [low, level, level, high], [bound, bound, 0, 0]
