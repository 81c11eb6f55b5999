"""Points: colour and shape give the class, and the filling gives the role."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.numerics.arrays import Array
from svmqp.plot.canvas import GREY, INK, Entry, colour, line, marker, note
from svmqp.plot.view import ABSENT, BOUNDED, FREE, INACTIVE, View

MOST_CLASSES_NAMED = 12
MOST_RINGS = 50
"""Up to this many points on the margin are drawn large, to stand out."""
CROWD = 2_000
"""Past this many marks, a vector file holds them as one image."""
LAYERS = 20
"""The classes of a crowd are drawn in turn this many times, so that the last does not bury the others."""


def _style(role: int, group: int, tint: str) -> dict[str, Any]:
    face, edge, size, width = {
        ABSENT: (GREY, GREY, 4.5, 0.9),
        INACTIVE: ("none", tint, 5.0, 0.9),
        BOUNDED: (tint, tint, 5.5, 0.6),
        FREE: (tint, INK, 8.0, 1.6),
    }[role]
    shape = "x" if role == ABSENT else marker(group)
    return {"linestyle": "none", "marker": shape, "mfc": face, "mec": edge, "ms": size, "mew": width}


def draw_points(ax: Axes, view: View, points: Array, rows: Array | None = None) -> list[Entry]:
    """Draw `points`, which belong to `rows` or else to all rows, and return their legend."""
    groups, roles = (values if rows is None else values[rows] for values in (view.groups, view.roles))
    scale = float(np.clip((250 / len(points)) ** 0.3, 0.25, 1))
    names = view.role_names
    entries = class_entries(view)
    for role in (INACTIVE, FREE, BOUNDED, ABSENT):
        chosen = roles == role
        if not chosen.any():
            continue
        look = BOUNDED if role == FREE and view.form.ridge.any() else role  # a ring means that it is on the margin
        crowded = chosen.sum() > CROWD
        layers = LAYERS if crowded else 1
        for layer, group in product(range(layers), np.unique(groups[chosen])):
            style = _style(look, group, colour(group))
            shrink = scale
            if look == FREE:
                shrink = max(scale, 0.6) if chosen.sum() <= MOST_RINGS else 0.6 * scale
            style |= {"ms": style["ms"] * shrink, "mew": style["mew"] * shrink, "zorder": 3 + role / 10}
            mine = points[chosen & (groups == group)][layer::layers]
            ax.plot(*mine.T, alpha=0.45 if crowded else 1, rasterized=crowded, gid=names[role], **style)
        tint = GREY if view.group_names else colour(0)
        entries.append((line(**_style(look, 0, tint)), f"{names[role]} ({chosen.sum():,})"))
    return entries


def class_entries(view: View) -> list[Entry]:
    entries: list[Entry] = [
        (line(**_style(BOUNDED, group, colour(group))), name) for group, name in enumerate(view.group_names)
    ]
    return abridged(entries)


def abridged(classes: list[Entry]) -> list[Entry]:
    """Cut a list of classes that would leave no room for the picture."""
    if len(classes) <= MOST_CLASSES_NAMED:
        return classes
    return [*classes[: MOST_CLASSES_NAMED - 1], note(f"and {len(classes) - MOST_CLASSES_NAMED + 1} more")]
