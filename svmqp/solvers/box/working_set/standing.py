"""How far a point of a `Box` is from the optimum. It is only to steer by: a certificate does not use it."""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import TINY, Array
from svmqp.numerics.jit import compiled
from svmqp.solvers.box.box import Box


class Standing(NamedTuple):
    """Some measures of a point a, whose gradient is g."""

    violation: float
    """How far the largest g that can rise is above the smallest that can fall."""
    bias: float
    """An estimate of the multiplier of the sum."""
    value: float
    gap: float
    """An estimate of the relative duality gap."""
    free: int
    """How many entries are strictly between their bounds."""
    score_range: float
    total: float
    length: float
    top: float
    """The last three are the 1-norm, the 2-norm and the ∞-norm of a."""


def standing(box: Box, a: Array, g: Array) -> Standing:
    """Measure `a`."""
    return Standing(*_measure(a, g, box.t, box.low, box.high, box.total is not None))


@compiled(error_model="numpy")
def _measure(a: Array, g: Array, t: Array, low: Array, high: Array, has_sum: bool) -> tuple[float, ...]:
    rising, falling = (-np.inf, np.inf) if has_sum else (0.0, 0.0)
    highest, lowest = -np.inf, np.inf
    free, on_free, value, total, squares, top = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(len(a)):
        can_rise, can_fall = a[j] < high[j], a[j] > low[j]
        rising, falling = max(rising, g[j] if can_rise else -np.inf), min(falling, g[j] if can_fall else np.inf)
        free, on_free = free + (can_rise & can_fall), on_free + g[j] * (can_rise & can_fall)
        highest, lowest = max(highest, t[j] - g[j]), min(lowest, t[j] - g[j])
        value += a[j] * (t[j] + g[j]) / 2
        total, squares, top = total + abs(a[j]), squares + a[j] * a[j], max(top, abs(a[j]))

    if not has_sum:
        bias = 0.0
    elif free:
        bias = on_free / free
    else:
        bias = falling if np.isinf(rising) else rising if np.isinf(falling) else (rising + falling) / 2
    gap = 0.0
    for j in range(len(a)):
        room = high[j] - a[j] if g[j] > bias else a[j] - low[j]
        gap += abs(g[j] - bias) * (room if room < np.inf else abs(a[j]))
    violation = np.nan if np.isnan(value) else rising - falling
    return violation, bias, value, gap / max(abs(value) + gap, TINY), free, highest - lowest, total, squares**0.5, top
