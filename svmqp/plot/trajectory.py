"""The solution as C varies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from svmqp.errors import DataError
from svmqp.numerics.arrays import Array
from svmqp.plot.canvas import GREY, INK, Entry, colour, legend, line, name_axes, two_panels
from svmqp.plot.view import View
from svmqp.routes.path import Path

SAMPLES = 100
"""Values of C besides the breakpoints, because λ/C curves between them."""
MOST_BREAKPOINTS = 200
"""More corners than this cannot be told apart."""
MOST_LINES = 500
"""More lines than this merge into a blot."""
_DASHES = ("-", (0, (4, 1.5)))
_BAND = to_rgba(colour(2), 0.35)


def path(path: Path, ax: Sequence[Axes] | None = None) -> tuple[Axes, Axes]:
    """Draw each λᵢ/C against C and, beside it, the bias, with a band where it is not unique.

    The curves pass through the solution at every breakpoint, if there are at most 200, and at 100 values between.
    Of the points that are ever support vectors, at most 500 are drawn, evenly spaced by row.

    Parameters
    ----------
    path : Path
        What ``svm.path(C_min, C_max)`` returns.
    ax : pair of matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    pair of matplotlib.axes.Axes
    """
    if not isinstance(path, Path):
        raise DataError(f"plot.path takes the result of svm.path(C_min, C_max), not {type(path).__name__}.")
    left, right = two_panels(ax)
    breakpoints = path.breakpoints
    costs = np.union1d(np.geomspace(path.C_min, path.C_max, SAMPLES), _thinned(breakpoints, MOST_BREAKPOINTS))
    costs = np.clip(costs, path.C_min, path.C_max)
    view = View(path.at(float(costs[0])), "path")
    shares, intervals = [], []
    for C in costs:
        solution = path.at(float(C))
        shares.append(solution.lam / (C * np.where(view.problem.sample_weights > 0, view.problem.sample_weights, 1.0)))
        intervals.append(solution.bias_interval)
    for panel in (left, right):
        panel.set_xscale("log")
        panel.margins(x=0)
    legend(left, _multipliers(left, view, costs, np.array(shares)))
    legend(right, _bias(right, view, costs, np.array(intervals), breakpoints))
    return left, right


def _thinned(values: Array, most: int) -> Array:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]


def _multipliers(ax: Axes, view: View, costs: Array, shares: Array) -> list[Entry]:
    active = np.flatnonzero(shares.any(axis=0))
    rows = _thinned(active, MOST_LINES)
    opacity = float(np.clip(6 / len(rows) ** 0.5, 0.25, 1))  # lines fade as they crowd, from 36 of them on
    entries: list[Entry] = []
    for group, name in enumerate(view.group_names):
        style: dict[str, Any] = {"color": colour(group), "linestyle": _DASHES[group], "linewidth": 1.2}
        curves = [np.column_stack([costs, shares[:, row]]) for row in rows[view.groups[rows] == group]]
        ax.add_collection(LineCollection(curves, alpha=opacity, **style))
        entries.append((line(**style), name))
    ax.autoscale_view()
    ax.set_ylim(-0.04, 1.04)
    drawn = f"{len(rows):,} of {len(active):,} points" if len(rows) < len(active) else "a line for each point"
    name_axes(ax, "C", f"{'λ / (C·weight)' if view.problem.weighted else 'λ / C'}, {drawn}")
    return entries


def _bias(ax: Axes, view: View, costs: Array, intervals: Array, breakpoints: Array) -> list[Entry]:
    low, high = intervals.T
    ax.plot(costs, (low + high) / 2, color=INK, linewidth=1.4, gid="bias")
    entries: list[Entry] = [(line(linewidth=1.4), "b")]
    if np.any(high - low > view.noise):
        ax.fill_between(costs, low, high, color=_BAND, linewidth=0, gid="interval")
        entries.append((Patch(color=_BAND, linewidth=0), "all optimal b"))
    if len(breakpoints):
        style: dict[str, Any] = {"color": GREY, "linestyle": "none", "marker": "|", "markersize": 7, "mew": 0.7}
        ax.plot(breakpoints, np.full(len(breakpoints), 0.025), transform=ax.get_xaxis_transform(), **style)
        entries.append((line(**style), f"breakpoints ({len(breakpoints):,})"))
    pad = 0.1 * (high.max() - low.min()) if high.max() - low.min() > view.noise else 1.0
    ax.set_ylim(low.min() - pad, high.max() + pad / 2)
    name_axes(ax, "C", "bias b")
    return entries
