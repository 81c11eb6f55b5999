"""Improve a guess that is too far off for the active set, by steps that are damped toward the last point.

Where K is nearly singular, an undamped step throws hundreds of entries across the box. The damping adapts as in the
Levenberg-Marquardt method. Only the guess matters here, so rounding does not.
"""

import numpy as np

from svmqp.numerics.arrays import Array, dense
from svmqp.solvers.qp.active_set import DAMPINGS
from svmqp.solvers.qp.newton import factorize, symmetric_product
from svmqp.solvers.qp.saddle import VARIABLE, Saddle
from svmqp.solvers.stage import Stage

FIRST_DAMPING, LAST_DAMPING, MAX_DAMPED_STEPS = 1e-2, 1e-4, 30
"""Damped steps start with the first damping. They end if no guess changes under it or the last, or at this count."""
CONTRACTION, STRAGGLERS = 0.05, 0.003
"""They also end at a step under the first share of the last one's length, if it changes under the second share of the
free entries. Steps that shrink so fast show that K needs no damping."""
HEADWAY, LESS_DAMPING, MORE_DAMPING = 0.8, 0.3, 3.0
"""A damped step that changes under this share of the guesses that the last one did earns less damping, else more."""
FEW_CHANGES = 0.03
"""So does a step that changes under this share of the free entries."""
SAFE_STEP = 1 / 4
"""None is taken if a step down its slope moves each free entry by less than this share of its way to a bound."""
MOST_KEPT = 2
"""A primal's w is eliminated once for all the steps, if at most this many entries remain for each of its own."""


def approach(saddle: Saddle, v: Array, side: Array) -> tuple[Array, Array, Stage]:
    """Return a better point and guess. A guess is as in `active_set`."""
    scales, room = saddle.scales(v), np.minimum(v - saddle.lower, saddle.upper - v)
    if np.all((np.abs(scales**2 * saddle.slope(v)) < SAFE_STEP * room)[side == 0]):
        return v, side, Stage("none needed")
    curvature = saddle.S.diagonal()
    w = np.isinf(room) & saddle.separable & (saddle.sign == VARIABLE) & (curvature > 0)
    if np.sum(~w) > MOST_KEPT * np.sum(w):
        return _steps(saddle, v, side, scales)

    v, side = np.where(w, 0.0, v), side.copy()
    v[~w], side[~w], stage = _steps(_without(saddle, w), v[~w], side[~w], scales[~w])
    v[w] = -saddle.slope(v)[w] / curvature[w]
    return v, side, stage


def _without(saddle: Saddle, w: Array) -> Saddle:
    """Put the entries `w` at their best for any value of the others. That leaves the Schur complement of S."""
    rows, curvature = saddle.S[~w], saddle.S.diagonal()[w]
    B = dense(rows[:, w])
    S = dense(rows[:, ~w]) - symmetric_product(B / curvature, B)
    c = saddle.c[~w] - B @ (saddle.c[w] / curvature)
    return Saddle(S, c, saddle.sign[~w], saddle.lower[~w], saddle.upper[~w])


def _steps(saddle: Saddle, v: Array, side: Array, scales: Array) -> tuple[Array, Array, Stage]:
    bounded = np.isfinite(saddle.lower) | np.isfinite(saddle.upper)
    strength, changes, count, length = FIRST_DAMPING, len(v), 0, 0.0
    while count < MAX_DAMPED_STEPS:
        count += 1
        damping, free = np.where(bounded, strength, DAMPINGS[0]), np.flatnonzero(side == 0)
        ahead = np.where(side < 0, saddle.lower, np.where(side > 0, saddle.upper, v))
        ahead[free] += factorize(saddle, free, scales, damping[free])(saddle.slope(ahead)[free])
        inward = (saddle.lower < saddle.upper) & (side * (saddle.slope(ahead) + damping * (ahead - v) / scales**2) > 0)
        guess = np.where(ahead < saddle.lower, -1, np.where(ahead > saddle.upper, 1, np.where(inward, 0, side)))
        before, changes = changes, int(np.sum(guess != side))
        last_length, length = length, float(np.linalg.norm((ahead - v)[bounded]))
        v, side = np.clip(ahead, saddle.lower, saddle.upper), guess
        if not changes and (count == 1 or strength < LAST_DAMPING):
            break
        if length < CONTRACTION * last_length and changes <= STRAGGLERS * len(free):
            break
        is_settling = changes < max(HEADWAY * before, FEW_CHANGES * len(free))
        strength *= LESS_DAMPING if is_settling else MORE_DAMPING
    return v, side, Stage("1 step" if count == 1 else f"{count} steps", count)
