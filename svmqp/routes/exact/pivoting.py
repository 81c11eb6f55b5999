"""An active-set method in exact arithmetic. A floating-point answer only tells it where to start.

It works in the signed variables a = y∘λ: maximize yᵀa − ½aᵀKa subject to low ≤ a ≤ high and, with a bias, 1ᵀa = 0.
The basic entries are on the margin, and their system stays nonsingular. Each step moves one other entry until it
reaches the margin or a bound. Taking the lowest index each time rules out cycling.
"""

from fractions import Fraction

import numpy as np

from svmqp.errors import NotSeparableError
from svmqp.numerics.arrays import Array
from svmqp.routes.exact.numbers import Scaled, solve

AT_MARGIN = -1
"""Stands for the blocking entry when a step ends on the margin. It is below every index, so it wins a tie."""


def scores(K: Scaled, a: Array) -> Array:
    """Return K·a."""
    support = np.flatnonzero(a)
    integers, denominator = Scaled.of(a[support])
    return Scaled(K.integers[:, support] @ integers, K.denominator * denominator).fractions()


def maximize(K: Scaled, y: Array, low: Array, high: Array, bias: bool, guess: Array) -> Array:
    """Return an optimal a. `guess` is within the bounds, which are fractions or ±∞."""
    a, basic = _start(K, y, low, high, bias, guess)
    while True:
        g = y - scores(K, a)
        if bias:
            g -= g[basic[0]]
        rises, falls = (a < high) & (g > 0), (a > low) & (g < 0)
        pending = np.setdiff1d(np.flatnonzero(rises | falls | ((low < a) & (a < high))), basic)
        if not len(pending):
            return a
        j = int(pending[0])
        if rises[j]:
            way = 1
        elif falls[j]:
            way = -1
        else:  # it is free and on the margin, so either way will do, and toward zero there is always a bound
            way = -1 if a[j] > 0 else 1
        while j not in basic:
            d = np.zeros(len(a), dtype=object)
            d[j] = Fraction(way)
            d[basic] = _on_margin(K, basic, bias, -scores(K, d)[basic], -way)
            Kd = scores(K, d)
            slope, curvature = g @ d, Kd @ d
            ahead = np.where(d > 0, high, low)
            limits = [((ahead[i] - a[i]) / d[i], int(i)) for i in np.flatnonzero(d) if abs(ahead[i]) != np.inf]
            if curvature:
                limits.append((slope / curvature, AT_MARGIN))
            if not limits:
                raise NotSeparableError(
                    "A hard margin (C = ∞) needs separable classes, and in exact arithmetic the convex hulls of these "
                    "two meet. Use a finite C, or a richer kernel."
                )
            step, blocking = min(limits)
            a, g = a + step * d, g - step * Kd
            if blocking == j:
                break
            basic = [i for i in basic if i != blocking]
            if blocking == AT_MARGIN or (bias and not basic):
                basic.append(j)


def _on_margin(K: Scaled, basic: list[int], bias: bool, wanted: Array, total: Fraction | int) -> Array | None:
    """Return the x with K[basic, basic]·x + b = wanted and, with a bias, 1ᵀx = total. None if that is singular."""
    m, targets = len(basic), list(wanted * K.denominator)
    if bias:
        targets.append(total)
    system = np.ones((len(targets), len(targets)), dtype=object)
    system[:m, :m], system[m:, m:] = K.integers[np.ix_(basic, basic)], 0
    right, denominator = Scaled.of(np.array(targets, dtype=object))
    x = solve(system, right)
    if x is None:
        return None
    return Scaled(x.integers[:m], x.denominator * denominator).fractions()


def _start(K: Scaled, y: Array, low: Array, high: Array, bias: bool, guess: Array) -> tuple[Array, list[int]]:
    """Return a feasible point and a basis: the guess's own free entries if they solve it, and otherwise one entry."""
    free = np.flatnonzero((low < guess) & (guess < high)).tolist()
    if free:
        a = guess.copy()
        a[free] = Fraction(0)
        x = _on_margin(K, free, bias, (y - scores(K, a))[free], -a.sum())
        if x is not None and np.all((low[free] <= x) & (x <= high[free])):
            a[free] = x
            return a, free
    a = guess.copy()
    if not bias:
        return a, []
    for i in [*free, *range(len(a))]:  # bring the sum to zero, with the free entries first
        a[i] = min(max(a[i] - a.sum(), low[i]), high[i])
    return a, [free[0] if free else 0]
