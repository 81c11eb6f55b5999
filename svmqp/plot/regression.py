"""A regression on one feature, with its ε-tube."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from svmqp.errors import DataError
from svmqp.plot.canvas import GREY, INK, colour, legend, line, name_axes, one_panel
from svmqp.plot.marks import curve_zorder, draw_points
from svmqp.plot.regions import MOST_SLACKS
from svmqp.plot.view import Drawable, view_of
from svmqp.plot.window import padded, score_grid

_TUBE: dict[str, Any] = {"facecolor": to_rgba(colour(0), 0.13), "edgecolor": INK, "linestyle": "--", "linewidth": 0.8}
_REAL_SLACK = 1e3  # times the scores' rounding; a smaller slack belongs to a point on the tube's edge


def tube(solution: Drawable, ax: Axes | None = None) -> Axes:
    """Draw a regression on one feature: the fit, the tube f ± ε, the slacks, and each point's role.

    `KernelLeastSquares` has no tube, so its slacks are its residuals. Slacks are drawn if there are at most 300. If y
    was a named series, its name labels the vertical axis.

    Parameters
    ----------
    solution : PrimalSolution, DualSolution, CustomSolution or a fitted estimator
        Of a regression.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If the solution is not a regression on one feature.
    """
    view = view_of(solution, "tube")
    if view.kind != "regression" or view.y is None:
        raise DataError("plot.tube draws a regression, such as an EpsilonSVR. For a classifier, use plot.boundary.")
    X, epsilon = view.points(1), view.level
    low, high = padded(X, share=0.04)
    (grid,), fit = score_grid(view.solution.decision_function, X, (low, high), len(view.solution.support))
    ax = one_panel(ax)
    entries = draw_points(ax, view, np.column_stack([X, view.y]))
    ax.plot(grid, fit, color=INK, linewidth=1.6, zorder=curve_zorder(view), gid="fit")
    entries.append((line(linewidth=1.6), "fit f"))
    if epsilon:
        ax.fill_between(grid, fit - epsilon, fit + epsilon, zorder=0, gid="tube", **_TUBE)
        entries.append((Patch(**_TUBE), f"tube f ± {epsilon:g}"))
    outside = np.flatnonzero(np.abs(view.slack).reshape(view.count, -1).max(axis=1) > _REAL_SLACK * view.noise)
    if 0 < len(outside) <= MOST_SLACKS:
        edge = view.scores[outside] + epsilon * np.sign(view.positions[outside])
        ax.vlines(X[outside, 0], edge, view.y[outside], color=GREY, linewidth=0.9, zorder=1, gid="slack")
        entries.append((line(color=GREY, linewidth=0.9), "slack"))
    ax.set_xlim(low[0], high[0])
    name_axes(ax, view.feature_name(0), view.target_name)
    legend(ax, entries)
    return ax
