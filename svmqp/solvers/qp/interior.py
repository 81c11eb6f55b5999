"""Carry a rough answer close enough for the active set to finish, by Mehrotra's predictor-corrector steps.

First-order solvers stall on badly scaled data. These steps do not notice scale.

S. Mehrotra, "On the implementation of a primal-dual interior point method", SIAM Journal on Optimization 2 (1992).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import TINY, Array, largest
from svmqp.solvers.box.box import Watch
from svmqp.solvers.qp import active_set
from svmqp.solvers.qp.newton import factorize
from svmqp.solvers.qp.saddle import Saddle
from svmqp.solvers.stage import Stage

MAX_STEPS = 150
"""Several times what a solvable problem takes, so that there is room to start again."""
FIRST_GOAL, NEXT_GOAL = 1e-9, 1e-4
"""The active set is first tried at this error, and again each time that the error has shrunk by this factor."""
FINISH_GUESSES = 60
"""The active set's budget. If so many changes are not enough, more interior-point steps are the quicker way."""
EXHAUSTED = 1e-21
"""This error is so far below rounding that further steps cannot tell more about which bounds hold."""
DIVERGED = 1e40
"""A point this many times larger than the data is on its way to infinity: there is no solution."""
RESCALE_EVERY = 3
"""The scales cost several passes over S and change slowly, so they are kept for this many steps."""

START_ROOM = 5
"""The first point is at least one part in this many of its range from each bound, as steps near a bound are short."""
JAM_STEPS, JAM_LENGTH = 8, 0.2
"""The method is jammed when this many steps together cover less than this share of one Newton step."""
FEASIBLE = 1e-9
"""With only this share of the first point's infeasibility left, short steps are no sign of a jam."""
BOLDER, MAX_BOLDNESS = 1e6, 1e12
"""A jammed method starts again with multipliers larger by the first factor, until they are larger by the second."""
INFEASIBILITY_WEIGHT = 1e-3
"""Infeasibility counts for this little in the error, because the active set removes it anyway."""

DAMPING = 1e-14
"""Little more than rounding is added to the diagonal of the scaled system, so that a singular one can be solved."""
TO_BOUNDARY = 0.99
"""A step goes this share of the way to the nearest bound, to stay strictly inside."""
SLOWEST_APPROACH = 1e-9
"""A step that nears no bound is taken to near one at this rate, so that its room is finite."""


class Attempt(NamedTuple):
    """A point and the stages that led to it. If the caller `stopped` the steps, it need not meet the equalities."""

    v: Array
    stages: dict[str, Stage]
    stopped: bool


def finishes(saddle: Saddle, start: Array, watch: Watch = lambda gap: False) -> Iterator[Attempt]:
    """Yield ever better solutions, each with the stages that led to it. The last is yielded even if inexact."""
    iterate, goal = _Iterate(saddle, start, 1.0), FIRST_GOAL
    if not len(iterate.entry):
        return
    for count in range(1, MAX_STEPS + 1):
        stages = {"interior point": Stage(f"{count} steps", count)}
        with np.errstate(all="ignore"):
            v, error = np.clip(iterate.v, saddle.lower, saddle.upper), iterate.error()
            side, moved = iterate.advance(rescale=count % RESCALE_EVERY == 1)
        if watch(error):
            stages = {"interior point": Stage(f"stopped after {count} steps", count, converged=False)}
            yield Attempt(v, stages, stopped=True)
            return
        if iterate.jammed and iterate.boldness < MAX_BOLDNESS:  # its multipliers began too small for the solution
            iterate = _Iterate(saddle, start, iterate.boldness * BOLDER)
        diverged = largest(v) > DIVERGED * largest(saddle.c) + DIVERGED
        last = not moved or count == MAX_STEPS or error < EXHAUSTED or diverged
        if error < goal or last:
            with np.errstate(all="ignore"):
                v, finish = active_set.finish(saddle, v, side, FINISH_GUESSES)
            if finish.converged or last:
                yield Attempt(v, stages | {"active set": finish}, stopped=False)
            if last:
                return
            goal = error * NEXT_GOAL


class _Iterate:
    """A point v strictly inside the box, with its distances s to the finite bounds and their multipliers z."""

    def __init__(self, saddle: Saddle, v: Array, boldness: float) -> None:
        movable = saddle.lower < saddle.upper
        low, high = (np.flatnonzero(movable & np.isfinite(bound)) for bound in (saddle.lower, saddle.upper))
        self.saddle, self.free = saddle, np.flatnonzero(movable)
        self.entry, self.toward = np.concatenate([low, high]), np.repeat([1.0, -1.0], [len(low), len(high)])

        width, size = saddle.upper - saddle.lower, saddle.sizes(v)
        room = np.where(np.isfinite(width), np.maximum(width, 0.0) / START_ROOM, np.where(size > 0, size, 1.0))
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
        return self.infeasibility > FEASIBLE and sum(self.lengths[-JAM_STEPS:]) < JAM_LENGTH

    def error(self) -> float:
        """Return sᵀz relative to the objective, or more while the first point's infeasibility lingers."""
        c = self.saddle.c
        size = max(abs(self.v @ (self.slope - self.saddle.sign * c)), np.abs(self.v) @ np.abs(c), TINY)
        return float(max(self.s @ self.z / size, self.infeasibility * INFEASIBILITY_WEIGHT))

    def advance(self, rescale: bool) -> tuple[Array, bool]:
        """Take one step. Return a guess of which bounds hold, and whether the step could be taken."""
        s, z = self.s, self.z
        if rescale or len(self.lengths) == 1:
            self.scales = self.saddle.scales(self.v)
        self.barrier = self._gather(z / s)
        damping = self.barrier * self.scales**2 + DAMPING
        self.solve = factorize(self.saddle, self.free, self.scales, damping[self.free])

        dv, ds, dz, room = self._direction(np.zeros(len(s)))
        side = -np.sign(self._gather(self.toward * (ds / s < dz / z))).astype(int)  # is s or z on its way to zero?
        t = min(room, 1.0)
        centring = ((s + t * ds) @ (z + t * dz) / (s @ z)) ** 3  # Mehrotra's rule: centre less after a good step
        dv, ds, dz, room = self._direction(centring * (s @ z) / len(s) - t * ds * dz)
        if not np.isfinite(dv).all() or not room > 0:
            return side, False
        t = min(TO_BOUNDARY * room, 1.0)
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
        return dv, ds, dz, 1 / max(np.max(-ds / self.s), np.max(-dz / self.z), SLOWEST_APPROACH)

    def _gather(self, values: Array) -> Array:
        return np.bincount(self.entry, values, len(self.v))
