"""Complementary slackness: each multiplier against the margin that it prices."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.certificate.solution import Solution
from svmqp.numerics.arrays import Array, largest
from svmqp.plot.canvas import legend, line, name_axes, one_panel
from svmqp.plot.distribution import stretch_axis
from svmqp.plot.marks import draw_points
from svmqp.plot.view import View

_GUIDE: dict[str, Any] = {"color": "#c8c8c8", "linewidth": 3.0}
_PAD = 0.04  # the curve runs past the points by this share of their range
_HEADROOM = 1.1  # where it has no top, it rises this far above the largest multiplier
_FAR_BOUND = 4  # a bound this many times the largest multiplier would flatten the rest, and is left out


def slackness(solution: Solution, ax: Axes | None = None) -> Axes:
    """Draw each point's λ against its margin, over the curve that complementary slackness allows.

    For the soft margin that curve is a step: λ = C below margin 1, anything from 0 to C at 1, and λ = 0 beyond. A
    point off the curve shows that the answer is not optimal. The other formulations get their own curves. With
    sample weights, λ is divided by the weight, so that all points share one curve.

    Parameters
    ----------
    solution : PrimalSolution or DualSolution
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = View(solution, "slackness")
    ax = one_panel(ax)
    rows = view.space.rows
    values, name = _multipliers(view)
    points = np.column_stack([view.positions[rows], values[rows] / view.problem.sample_weights[rows]])
    ax.plot(*_allowed(view, points), zorder=1, gid="allowed", **_GUIDE)
    entries = draw_points(ax, view, points, rows)
    compressed = "" if view.form.ridge.any() else stretch_axis(ax, view, points[:, 0])
    name_axes(ax, view.position_name + compressed, f"{name} per unit of weight" if view.problem.weighted else name)
    legend(ax, [*entries, (line(**_GUIDE), "allowed at the optimum")])
    return ax


def _multipliers(view: View) -> tuple[Array, str]:
    lam = view.solution.lam
    if view.kind == "multiclass":
        return (lam.sum(axis=1), "Σₖ Λᵢₖ") if view.form.shared_slack else (lam.max(axis=1), "maxₖ Λᵢₖ")
    return (view.solution.alpha, "λ − λ*") if lam.ndim > 1 else (lam, "multiplier λ")


def _allowed(view: View, points: Array) -> tuple[list[float], list[float]]:
    """Return the corners of the curve, long enough to pass every point."""
    level, first = view.level, view.space.rows[0]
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
