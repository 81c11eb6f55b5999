"""eˣ of a ball, to about 21 digits. It rests on a table and a short series, and on no library's exp for floats."""

from decimal import Context, Decimal
from fractions import Fraction
from functools import cache

import numpy as np

from svmqp.numerics.ball import Ball
from svmqp.numerics.exact import two_product, two_sum

REACH = 64
"""Below e⁻⁶⁴, a value is taken as e⁻⁶⁴ with a radius of `NEGLIGIBLE`."""
NEGLIGIBLE = 2e-28
STEPS = 512
"""How many values are tabulated between two integers. So the series is needed only for |r| ≤ 1/1024."""
ACCURACY = 2e-21
"""The relative error. The terms from r²/2 on are below 5·10⁻⁷ and go through at most 16 roundings, which makes
9·10⁻²². The terms left out of the series, and the table's own error, are below 10⁻²⁴."""


def exp_of_negative(x: Ball) -> Ball:
    """Return eˣ for true values x ≤ 0, as e^(−j/512)·eʳ."""
    middle = np.fmin(np.fmax(x.middle, -REACH), 1 / (2 * STEPS))
    steps = np.rint(-STEPS * middle)
    r = middle + steps / STEPS  # exact
    table, j = _table(), steps.astype(int)
    head, tail = table.middle[j], table.remainder[j]

    # eʳ = 1 + r + higher. Only the product with r needs more than float64.
    higher = r * r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720))))
    product, lost_in_product = two_product(head, r)
    total, lost_in_sum = two_sum(head, product)
    inside = middle == x.middle
    small = (tail + head * np.where(inside, x.remainder, 0.0)) * (1 + r + higher) + head * higher

    # A shift of δ ≤ 1 in x moves eˣ by less than 2δ of itself.
    shift = x.radius if inside.all() else np.where(inside, x.radius, np.maximum(x.high + REACH, 0.0))
    radius = np.where(shift <= 1, total * (ACCURACY + 2 * shift), np.inf)
    return Ball.of_sum(total, lost_in_sum + lost_in_product + small, radius + np.where(inside, 0.0, NEGLIGIBLE))


@cache
def _table() -> Ball:
    """Return e^(−j/512) for every j up to 64·512."""
    return (_powers(1, REACH + 1)[:, None] * _powers(STEPS, STEPS)).reshape(-1)


def _powers(denominator: int, count: int) -> Ball:
    """Return e^(−j/denominator) for j below `count`. Python's decimal module rounds its exp correctly."""
    context = Context(prec=50)
    return Ball.of_fractions([Fraction(context.exp(context.divide(Decimal(-j), denominator))) for j in range(count)])
