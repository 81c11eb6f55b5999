"""What the rules that simplify a dual have in common: the record of one move, and substitution in a program."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from svmqp.derivation.algebra.expressions import Expr, product
from svmqp.derivation.algebra.factors import Factor
from svmqp.derivation.algebra.styles import MatrixStyle
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP
from svmqp.derivation.steps.step import Line
from svmqp.display.typesetting import COMMA, Math, symbols, words


class Move(NamedTuple):
    """One application of a rule. ``values`` is what to put for the old multipliers in the recovery map."""

    program: SymbolicQP
    values: dict[Factor, Expr]
    explanation: str
    given: Sequence[Constraint] = ()
    found: Sequence[Constraint] = ()
    definition: tuple[Factor, Expr] | None = None  # a new multiplier, in terms of the old ones

    def lines(self, style: MatrixStyle) -> list[Line]:
        found = COMMA.join(formula for formula, _ in style.relations(self.found))
        found = found or COMMA.join(style.equation(product([u]), value) for u, value in self.values.items())
        given = COMMA.join(map(style.relation, self.given))
        line = Line(Math(), given + symbols("  ⇒  ") + found if given else found)
        if self.definition is None:
            return [line]
        return [Line(words("let"), style.equation(product(self.definition[:1]), self.definition[1])), line]


def coefficient_of(constraint: Constraint, unknown: Factor) -> Expr | None:
    """The scalar that multiplies an unknown in a constraint, if it is one term that cannot be zero."""
    if constraint.surplus.shape[0] != unknown.rows:
        return None
    scale = constraint.surplus.jacobian(unknown).as_scalar()
    return scale if scale is not None and len(scale) == 1 and scale.sign() else None


def without(program: SymbolicQP, values: dict[Factor, Expr], dropped: Collection[Constraint] = ()) -> SymbolicQP:
    """Substitute for some unknowns, and leave out the constraints that then hold by themselves."""
    constraints = []
    staying = [constraint for constraint in program.constraints if constraint not in dropped]
    nonnegative = [c.signed for c in staying if c.signed and c.signed not in values]
    for constraint in staying:
        surplus = constraint.surplus.substitute(values)
        if surplus == constraint.surplus:
            constraints.append(constraint)
        elif surplus and (constraint.equality or surplus.sign(nonnegative) <= 0):
            constraints.append(Constraint.arranged(surplus, constraint.equality, constraint.label))
    after = program.map(lambda expression: expression.substitute(values))
    remaining = tuple(unknown for unknown in program.unknowns if unknown not in values)
    squares = tuple(square.factored() for square in after.squares)
    return replace(after, unknowns=remaining, constraints=tuple(constraints), squares=squares)
