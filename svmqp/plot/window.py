"""The part of the plane that a picture shows, and scores on a grid over it."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import DataError
from svmqp.numerics.arrays import Array
from svmqp.plot.canvas import size_in_points

MOST_KERNEL_VALUES = 100_000_000
"""The grid gets coarser to stay within this cost."""
_FEWEST_TICKS = 60  # along an axis; a coarser grid shows its corners
_MOST_TICKS_ON_LINE, _MOST_TICKS_IN_PLANE = 600, 240  # a finer grid looks no smoother
_CONSTANT = 1e-12  # a column whose range is this small beside its values varies only by rounding
_NARROWEST = 1e-6  # the least width that it borrows, beside its values, so that the ticks differ
_LIKE_SIZE = 4  # ranges within this factor of each other share one scale


def padded(points: Array, share: float = 0.08) -> tuple[Array, Array]:
    """Return the corners of a box around the points. A constant column borrows a width."""
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.maximum(np.abs(low), np.abs(high))
    span = np.where(high - low > _CONSTANT * size, high - low, 0.0)
    borrowed = np.maximum(span.max() or 1.0, _NARROWEST * size)
    pad = np.where(span > 0, share * span, borrowed / 3)
    return low - pad, high + pad


def frame(ax: Axes, points: Array, pad: float = 0.08) -> tuple[Array, Array]:
    """Set the limits, and return them. Features of like size get one scale, so that right angles look right."""
    low, high = padded(points, pad)
    span = high - low
    if span.max() < _LIKE_SIZE * span.min():
        width, height = size_in_points(ax)
        shape = np.array([width, 0.97 * height])  # narrower than the room, so that the height decides the size
        extra = (shape * np.max(span / shape) - span) / 2
        low, high = low - extra, high + extra
        ax.set_aspect("equal")
    ax.set_xlim(low[0], high[0])
    ax.set_ylim(low[1], high[1])
    return low, high


def score_grid(
    score: Callable[[Array], Array], points: Array, corners: tuple[Array, Array], terms: int
) -> tuple[list[Array], Array]:
    """Return the grid's coordinates along each axis, and its scores. One score costs `terms` kernel values."""
    features = points.shape[1]
    most = _MOST_TICKS_ON_LINE if features == 1 else _MOST_TICKS_IN_PLANE
    count = int(np.clip((MOST_KERNEL_VALUES / max(terms, 1)) ** (1 / features), _FEWEST_TICKS, most))

    def evaluate(low: Array, high: Array) -> tuple[list[Array], Array]:
        ticks = [np.linspace(start, stop, count) for start, stop in zip(low, high, strict=True)]
        scores = score(np.column_stack([axis.ravel() for axis in np.meshgrid(*ticks)]))
        return ticks, scores.reshape((count,) * features + scores.shape[1:])

    try:
        return evaluate(*corners)
    except DataError:  # the padding left the kernel's domain, as negative counts do for a histogram kernel
        return evaluate(points.min(axis=0), corners[1])
