"""The problem as the browser gets it: the points, the controls and the part of the plane in view."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import label_text
from svmqp.kernels import Kernel, Linear
from svmqp.numerics.arrays import Array, largest
from svmqp.widgets.controls import CONSTRAINTS, Controls, gamma_of, standard_menu
from svmqp.widgets.points import MAX_POINTS, LabelledPoints, as_points, example

ASPECT = 4 / 3
"""The width of the browser's plane over its height."""
GRID = (121, 91)
"""Scores across and up the plane: square cells, and few enough to follow a drag."""

_EMPTY_REACH = 2.0  # the plane shows ± this when the points give it no scale
_REACH = 0.65  # from the centre to the frame, as a share of the points' range
_LIKE_SIZE = 5  # ranges within this factor of each other share one scale
_NARROWEST = 1e-12  # beside the centre's coordinates, so that the frame's edges differ in float64

Window = list[list[float]]
"""The lowest and highest value in view, for each of the two features."""


@dataclass(frozen=True)
class Framing:
    """What the scale of the points settles, and a drag leaves alone: the axes, and the middle of the slider for γ."""

    window: Window
    usual_gamma: float | None

    @staticmethod
    def of(X: Array) -> "Framing":
        return Framing(_window_around(X), gamma_of(standard_menu(X)["RBF"]))


def first_problem(
    X: Any, y: Any, C: float, kernel: Kernel | None, without: str | None
) -> tuple[LabelledPoints, Controls]:
    """Check the arguments of `explore`."""
    if (X is None) != (y is None):
        raise DataError("Pass both X and y, or neither to start from an example.")
    points = example() if X is None else as_points(X, y, np.array([-1, 1]))
    controls = Controls(standard_menu(points.X)).with_C(C).with_dropped(without)
    return points, controls.with_kernel(Linear() if kernel is None else kernel, points.X)


def scene_of(points: LabelledPoints, controls: Controls, framing: Framing) -> dict[str, Any]:
    """Return valid JSON. The browser edits `state`, and only reads the rest."""
    return {
        "state": {
            "X": points.X.tolist(),
            "positive": points.positive.tolist(),
            "C": controls.soft_C,
            "hard": controls.hard,
            "kernel": controls.choice,
            "gammas": {name: gamma_of(kernel) for name, kernel in controls.menu.items()},
            "without": controls.without,
        },
        "window": framing.window,
        "usualGamma": framing.usual_gamma,
        "maxPoints": MAX_POINTS,
        "classes": [label_text(label) for label in points.classes],
        "names": points.names or ["x₁", "x₂"],
        "constraints": CONSTRAINTS,
    }


def _window_around(X: Array) -> Window:
    """Frame the points with room to drag. Both axes get one scale, unless the features' ranges are far apart."""
    low, high = (X.min(axis=0), X.max(axis=0)) if len(X) else (np.full(2, -_EMPTY_REACH), np.full(2, _EMPTY_REACH))
    centre, half = (low + high) / 2, _REACH * (high - low)
    half = np.where(half > 0, half, half.max() or max(largest(centre), _EMPTY_REACH))
    if half.max() <= _LIKE_SIZE * half.min():
        half = max(half[0] / ASPECT, half[1]) * np.array([ASPECT, 1.0])
    half = np.maximum(half, _NARROWEST * np.abs(centre))
    return np.column_stack([centre - half, centre + half]).tolist()
