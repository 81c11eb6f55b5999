"""The sign of a sum of parameters, such as 1 + τ or C − C·τ, over the ranges that were declared for them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product as every

from svmqp.derivation.algebra.expressions import Expr, common_entry
from svmqp.numerics.arrays import dense

Ranges = Mapping[str, tuple[float, float]]


def sign_within(expression: Expr, ranges: Ranges) -> int:
    """+1 if a scalar or a constant column is never negative, −1 if it is never positive, and 0 if that is not plain.

    A sum in which each parameter has one power is monotone in each of them, so it is extreme at the corners.
    """
    scalar = common_entry(expression)
    if expression.sign() or not scalar:
        return expression.sign()
    powers = {item for term in scalar.terms for item in term.scalars}
    names = [atom[0].name for atom, _ in powers]
    if len(set(names)) < len(names) or any(len(atom) > 1 or atom[0].name not in ranges for atom, _ in powers):
        return 0
    if any(power != 1 and ranges[atom[0].name][0] <= 0 for atom, power in powers):
        return 0
    corners = (dict(zip(names, corner, strict=True)) for corner in every(*(ranges[name] for name in names)))
    values = [float(dense(scalar.evaluate(corner))[0, 0]) for corner in corners]
    return int(max(values) > 0) - int(min(values) < 0)
