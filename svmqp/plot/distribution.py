"""The distribution of the margins, which can be drawn whatever the points are."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from svmqp.numerics.arrays import Array
from svmqp.plot.canvas import INK, Entry, colour, legend, line, name_axes, one_panel
from svmqp.plot.marks import ON_MARGIN, abridged
from svmqp.plot.view import Drawable, View, view_of

FEWEST_BINS, MOST_BINS = 12, 48
HATCHES = ("", "///", "...", "\\\\\\", "xx")
_BINS_PER_ROOT = 2.5  # n points get this many times √n bins
_EDGE_SHIFT = 1e-9  # of a bin, so that a value exactly on an edge always falls to its right
_FAR = 12  # margins; past this, a linear axis would squeeze 0 and 1 together
_MOST_FAR_TICKS = 4  # on each side of a logarithmic axis


def margins(solution: Drawable, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the training margins y·f(x), stacked by class, with lines at 0 and 1.

    With many classes, a margin is the lead of a point's own score over its best rival. The one-class SVM shows its
    scores, and a regression its residuals. Points of zero weight are left out. If some margins are very large, the
    axis is logarithmic beyond ±2.

    Parameters
    ----------
    solution : PrimalSolution, DualSolution, ExactSolution, CustomSolution or a fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = view_of(solution, "margins")
    ax = one_panel(ax)
    values, groups, level = view.positions[view.rows], view.groups[view.rows], view.level
    close = max(ON_MARGIN * level, view.noise)
    for edge in (0.0, level, -level):  # so that rounding does not scatter the points of an edge over two bins
        values = np.where(np.abs(values - edge) <= close, edge, values)
    compressed = stretch_axis(ax, view, values)
    edges = _edges(ax, values, level)
    base = np.zeros(len(edges) - 1)
    entries: list[Entry] = []
    for group, name in enumerate(view.group_names or ["training points"]):
        top = base + np.histogram(values[groups == group], edges)[0]
        hatch = HATCHES[group % len(HATCHES)]
        style: dict[str, Any] = {"facecolor": colour(group), "edgecolor": "white", "hatch": hatch}
        ax.stairs(top, edges, baseline=base, fill=True, linewidth=0, **style)
        entries.append((Patch(linewidth=0, **style), name))
        base = top
    entries = abridged(entries) + _guides(ax, view, values)
    ax.set_ylim(0, 1.06 * base.max())
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    name_axes(ax, view.position_name + compressed, "points")
    legend(ax, entries)
    return ax


def stretch_axis(ax: Axes, view: View, values: Array) -> str:
    """Keep the margin visible beside far points, and return the words to add to the axis label."""
    level = view.level
    if view.kind == "regression" or not level or np.abs(values).max() <= _FAR * level:
        return ""
    ax.set_xscale("symlog", linthresh=2 * level, linscale=0.9 / np.log(10))  # no jump in slope at ±2
    decades = int(np.log10(np.abs(values).max() / level)) + 1
    far = 10.0 ** np.arange(1, decades + 1, math.ceil(decades / _MOST_FAR_TICKS))
    near = []  # the longer the axis, the less room there is for ticks between the powers of ten
    if decades <= 2:
        near = [1, 2, 5, 20]
    elif decades <= _MOST_FAR_TICKS:
        near = [1]
    ticks = np.array([0, *near, *far, *-np.array(near[1:]), *-far])
    ticks = ticks[(ticks * level >= min(values.min(), 0)) & (ticks * level <= max(values.max(), level))]
    unit = "" if view.level_name == "1" else view.level_name
    ax.set_xticks(ticks * level, [f"{tick:g}{unit if tick else ''}".replace("-", "−") for tick in ticks])
    ax.set_xticks([], minor=True)
    return f" (logarithmic beyond ±2{unit})"


def _edges(ax: Axes, values: Array, level: float) -> Array:
    """Return bins that look equally wide, with edges at 0 and, unless it is too close, at `level`."""
    scale = ax.xaxis.get_transform()
    low, high, mark = scale.transform(np.array([min(values.min(), 0.0), max(values.max(), level), level]))
    bins = np.clip(_BINS_PER_ROOT * np.sqrt(len(values)), FEWEST_BINS, MOST_BINS)
    step = (high - low or 1.0) / bins
    if mark > step / 2:
        step = mark / round(mark / step)
    steps = np.arange(np.floor(low / step) - 1, np.floor(high / step) + 3) - _EDGE_SHIFT
    return scale.inverted().transform(step * steps)


def _guides(ax: Axes, view: View, values: Array) -> list[Entry]:
    level = view.level
    if view.kind == "regression":
        outside = f"±ε: {np.sum(np.abs(values) > level):,} outside the tube"
        guides = [([-level, level], "--", outside)] if level else [([0.0], "-", "no error")]
    elif view.kind == "one-class":
        guides = [([0.0], "-", f"boundary: {np.sum(values < 0):,} outside")]
    else:
        tied = f", {np.sum(values == 0):,} on it" if np.any(values == 0) else ""
        guides = [([0.0], "-", f"boundary: {np.sum(values < 0):,} misclassified{tied}")]
        if level:
            guides.append(([level], "--", f"margin {view.level_name}: {np.sum(values < level):,} fall short"))
    for places, dashes, _ in guides:
        for place in places:
            ax.axvline(place, color=INK, linestyle=dashes, linewidth=1.2)
    return [(line(linestyle=dashes, linewidth=1.2), words) for _, dashes, words in guides]
