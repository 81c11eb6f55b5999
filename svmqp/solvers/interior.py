"""Carry a rough answer close enough for the active set to finish, by Mehrotra's predictor-corrector steps.

First-order solvers stall on badly scaled data. These steps do not notice scale.
"""

from collections.abc import Iterator

import numpy as np

from svmqp.arrays import Array, largest
from svmqp.solvers.newton import factorize
from svmqp.solvers.saddle import Saddle

MAX_STEPS = 150


def approach(saddle: Saddle, v: Array) -> Iterator[tuple[Array, Array, int]]:
    """Yield ever better points, each with a guess of which bounds hold and the number of steps so far."""
    movable = saddle.lower < saddle.upper
    free = np.flatnonzero(movable)
    low, high = (np.flatnonzero(movable & np.isfinite(bound)) for bound in (saddle.lower, saddle.upper))
    entry, toward = np.concatenate([low, high]), np.repeat([1.0, -1.0], [len(low), len(high)])
    if not len(entry):
        return

    def gather(values: Array) -> Array:
        return np.bincount(entry, values, len(v))

    v = _inside(saddle, v)
    s = toward * (v[entry] - np.concatenate([saddle.lower[low], saddle.upper[high]]))  # distances to the bounds
    slope = saddle.slope(v)[entry]
    z = np.maximum(toward * slope, 0.0)  # their multipliers
    z += (np.mean(s * (np.abs(slope) + np.abs(saddle.c[entry]))) or 1.0) / s
    goal, infeasible = 1e-9, 1.0

    for count in range(1, MAX_STEPS + 1):
        if count % 3 == 1:
            scales = saddle.scales(v)
        damping = (gather(z / s) * scales**2 + 1e-14)[free]
        solve = factorize(saddle, free, scales, damping)
        slope = saddle.slope(v)

        def direction(products: Array) -> tuple[Array, Array, Array, float]:
            """Return the Newton step toward s∘z = products, and the length at which it meets a bound."""
            dv, pull = np.zeros(len(v)), (slope - gather(toward * products / s))[free]  # noqa: B023
            dv[free] = solve(pull)  # noqa: B023
            dv[free] += solve(pull + (saddle.sign * (saddle.S @ dv) + gather(z / s) * dv)[free])  # noqa: B023
            ds = toward * dv[entry]
            dz = (products - z * ds) / s - z  # noqa: B023
            return dv, ds, dz, 1 / max(np.max(-ds / s), np.max(-dz / z), 1e-9)  # noqa: B023

        dv, ds, dz, room = direction(np.zeros(len(s)))
        if not np.isfinite(dv).all():
            return
        gap = s @ z
        relative = gap / max(abs(v @ (saddle.sign * (saddle.S @ v))), np.abs(v) @ np.abs(saddle.c), 1e-300)
        diverged = largest(v) > 1e60
        if max(relative, infeasible * 1e-3) < goal or count == MAX_STEPS or diverged:
            side = -np.sign(gather(toward * (ds / s < dz / z))).astype(int)  # which of s and z is on its way to zero
            yield np.clip(v, saddle.lower, saddle.upper), side, count
            goal = min(goal, relative) * 1e-4
            if goal < 1e-24 or diverged:
                return
        t = min(room, 1.0)
        centring = ((s + t * ds) @ (z + t * dz) / gap) ** 3
        dv, ds, dz, room = direction(centring * gap / len(s) - t * ds * dz)
        t = min(0.99 * room, 1.0)
        v, s, z, infeasible = v + t * dv, s + t * ds, z + t * dz, infeasible * (1 - t)


def _inside(saddle: Saddle, v: Array) -> Array:
    """Move `v` well away from its bounds."""
    width, size = saddle.upper - saddle.lower, saddle.sizes(v)
    room = np.where(np.isfinite(width), np.maximum(width, 0.0) / 5, np.where(size > 0, size, 1.0))
    return np.clip(v, saddle.lower + room, saddle.upper - room)
