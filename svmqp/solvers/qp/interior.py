"""Carry a rough answer close enough for the active set to finish, by Mehrotra's predictor-corrector steps.

First-order solvers stall on badly scaled data. These steps do not notice scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Array, largest
from svmqp.solvers.box.box import Watch
from svmqp.solvers.qp import active_set
from svmqp.solvers.qp.newton import factorize
from svmqp.solvers.qp.saddle import Saddle
from svmqp.solvers.stage import Stage

MAX_STEPS = 150


class Attempt(NamedTuple):
    """A point and the stages that led to it. If the caller `stopped` the steps, it need not meet the equalities."""

    v: Array
    stages: dict[str, Stage]
    stopped: bool


def finishes(saddle: Saddle, start: Array, watch: Watch = lambda gap: False) -> Iterator[Attempt]:
    """Yield ever better solutions, each with the stages that led to it. The last is yielded even if inexact."""
    iterate, goal = _Iterate(saddle, start, 1.0), 1e-9
    if not len(iterate.entry):
        return
    for count in range(1, MAX_STEPS + 1):
        stages = {"interior point": Stage(f"{count} steps", count)}
        with np.errstate(all="ignore"):
            v, error = np.clip(iterate.v, saddle.lower, saddle.upper), iterate.error()
            side, moved = iterate.advance(rescale=count % 3 == 1)
        if watch(error):
            stages = {"interior point": Stage(f"stopped after {count} steps", count, converged=False)}
            yield Attempt(v, stages, stopped=True)
            return
        if iterate.jammed and iterate.boldness < 1e12:  # its multipliers began too small for the solution
            iterate = _Iterate(saddle, start, iterate.boldness * 1e6)
        last = not moved or count == MAX_STEPS or error < 1e-21 or largest(v) > 1e40 * largest(saddle.c) + 1e40
        if error < goal or last:
            with np.errstate(all="ignore"):
                v, guesses, exact = active_set.finish(saddle, v, side, budget=60)
            if exact or last:
                yield Attempt(v, stages | active_set.stage(guesses, exact), stopped=False)
            if last:
                return
            goal = error * 1e-4


class _Iterate:
    """A point v strictly inside the box, with its distances s to the finite bounds and their multipliers z."""

    def __init__(self, saddle: Saddle, v: Array, boldness: float) -> None:
        movable = saddle.lower < saddle.upper
        low, high = (np.flatnonzero(movable & np.isfinite(bound)) for bound in (saddle.lower, saddle.upper))
        self.saddle, self.free = saddle, np.flatnonzero(movable)
        self.entry, self.toward = np.concatenate([low, high]), np.repeat([1.0, -1.0], [len(low), len(high)])

        width, size = saddle.upper - saddle.lower, saddle.sizes(v)
        room = np.where(np.isfinite(width), np.maximum(width, 0.0) / 5, np.where(size > 0, size, 1.0))
        self.v = np.clip(v, saddle.lower + room, saddle.upper - room)
        if not saddle.c[self.entry].any():  # nothing gives the slopes a scale, except w at its best for this point
            curved = np.isinf(saddle.lower) & np.isinf(saddle.upper) & saddle.separable & (saddle.S.diagonal() != 0)
            self.v[curved] -= (saddle.S @ self.v + saddle.c)[curved] / saddle.S.diagonal()[curved]
        self.s = self.toward * (self.v[self.entry] - np.concatenate([saddle.lower[low], saddle.upper[high]]))
        self.slope = saddle.slope(self.v)
        pull = self.toward * self.slope[self.entry]
        product = self.s @ (np.abs(pull) + np.abs(saddle.c[self.entry])) / max(len(pull), 1)
        self.z = np.maximum(pull, 0.0) + boldness * (product or 1.0) / self.s
        self.boldness, self.infeasibility, self.lengths = boldness, 1.0, [1.0]

    @property
    def jammed(self) -> bool:
        """Whether the last steps were all too short to make headway on the first point's infeasibility."""
        return self.infeasibility > 1e-9 and sum(self.lengths[-8:]) < 0.2

    def error(self) -> float:
        """Return sᵀz relative to the objective, or more while the first point's infeasibility lingers."""
        c = self.saddle.c
        size = max(abs(self.v @ (self.slope - self.saddle.sign * c)), np.abs(self.v) @ np.abs(c), 1e-300)
        return float(max(self.s @ self.z / size, self.infeasibility * 1e-3))

    def advance(self, rescale: bool) -> tuple[Array, bool]:
        """Take one step. Return a guess of which bounds hold, and whether the step could be taken."""
        s, z = self.s, self.z
        if rescale or len(self.lengths) == 1:
            self.scales = self.saddle.scales(self.v)
        self.barrier = self._gather(z / s)
        self.solve = factorize(self.saddle, self.free, self.scales, (self.barrier * self.scales**2 + 1e-14)[self.free])

        dv, ds, dz, room = self._direction(np.zeros(len(s)))
        side = -np.sign(self._gather(self.toward * (ds / s < dz / z))).astype(int)  # is s or z on its way to zero?
        t = min(room, 1.0)
        centring = ((s + t * ds) @ (z + t * dz) / (s @ z)) ** 3
        dv, ds, dz, room = self._direction(centring * (s @ z) / len(s) - t * ds * dz)
        if not np.isfinite(dv).all() or not room > 0:
            return side, False
        t = min(0.99 * room, 1.0)
        self.v, self.s, self.z = self.v + t * dv, s + t * ds, z + t * dz
        self.slope, self.infeasibility = self.saddle.slope(self.v), self.infeasibility * (1 - t)
        self.lengths.append(t)
        return side, True

    def _direction(self, products: Array) -> tuple[Array, Array, Array, float]:
        """Return the Newton step toward s∘z = products, and the length at which it meets a bound."""
        dv, pull = np.zeros(len(self.v)), self.slope - self._gather(self.toward * products / self.s)
        dv[self.free] = self.solve(pull[self.free])
        dv[self.free] += self.solve((pull + self.saddle.sign * (self.saddle.S @ dv) + self.barrier * dv)[self.free])
        ds = self.toward * dv[self.entry]
        dz = (products - self.z * ds) / self.s - self.z
        return dv, ds, dz, 1 / max(np.max(-ds / self.s), np.max(-dz / self.z), 1e-9)

    def _gather(self, values: Array) -> Array:
        return np.bincount(self.entry, values, len(self.v))
