"""Minimize the Lagrangian over the primal variables, which gives the recovery map and the dual.

L is a convex quadratic in them, so it is least where each gradient H·v + r vanishes. There are three cases:

- H = 0: the condition r = 0 is a constraint on the multipliers.
- H·v = −r can be solved for v: that is the recovery map, and L gains −½vᵀHv.
- Otherwise v stays in the dual, with its condition as a constraint. This is the dual of Dorn, "Duality in
  quadratic programming" (1960).
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from svmqp.derivation.algebra.expressions import Expr, Factor, FactorKind, Term, inverse, product, transpose
from svmqp.derivation.algebra.printing import show
from svmqp.derivation.algebra.symbolic_qp import Constraint, Square, SymbolicQP, scale_of, unknowns
from svmqp.derivation.steps.lagrangian import Lagrangian
from svmqp.derivation.steps.step import Line, Step
from svmqp.display.typesetting import Math, spell, words

HALF = Fraction(1, 2)


@dataclass(frozen=True)
class Stationarity:
    """The gradient of L in each variable, the variables that it determines, and the dual that is left."""

    gradients: dict[Factor, Expr]
    recovery: dict[Factor, Expr]
    not_unique: bool
    dual: SymbolicQP

    @classmethod
    def of(cls, lagrangian: Lagrangian) -> Stationarity:
        L, variables = lagrangian.value, lagrangian.primal.unknowns
        gradients = {v: L.gradient(v) for v in variables}
        rest = L.where(lambda term: not set(term.unknowns()) & set(variables))
        recovery, squares, constraints, kept, not_unique = {}, [], [], [], False
        for v, gradient in gradients.items():
            H = gradient.jacobian(v)
            r = gradient - H * product([v])
            coupled = any(u in variables for u in unknowns(r))
            if H and not coupled and _is_definite(H):
                recovery[v] = inverse(H) * -r
                squares.append(Square(-r, inverse(H) * -HALF))
            elif H and not coupled and (solution := _cancel(H, -r)) is not None:
                recovery[v], not_unique = solution, True
                squares.append(Square(solution, H * -HALF))
            elif gradient:
                constraints.append(Constraint.arranged(-gradient, equality=True, label=v.name))
                if H or coupled:
                    kept.append(v)
                    curved = gradient.where(lambda term: set(term.unknowns()) & set(variables))
                    rest = rest - product([v]).T * curved * HALF
        constraints += [Constraint.arranged(product([multiplier])) for multiplier in lagrangian.nonnegative]
        factored = tuple(square.factored() for square in squares if square.inner)
        dual = SymbolicQP(True, (*lagrangian.multipliers, *kept), rest, tuple(constraints), factored)
        return cls(gradients, recovery, not_unique, dual)

    def step(self) -> Step:
        lines = []
        for v, gradient in self.gradients.items():
            symbol = spell(v.name)
            lead = Math(f"∂L/∂{symbol.text}:", rf"\partial\mathcal{{L}}/\partial {symbol.latex}:")
            own = gradient.where(lambda term: any(u.kind == FactorKind.VARIABLE for u in term.unknowns()))
            lines.append(Line(lead, show(own + (gradient - own)) + " = 0"))
        return Step("Stationarity", "Set the gradient in each primal variable to zero.", tuple(lines))

    def recovery_step(self) -> Step:
        lines = [Line(Math(), spell(v.name) + " = " + show(value)) for v, value in self.recovery.items()]
        sentences = ["Solve for each variable that the objective curves in."] if lines else []
        if self.not_unique:
            sentences.append("Where the matrix is singular this is one solution of many, all with the same value.")
        if kept := [v for v in self.dual.unknowns if v in self.gradients]:
            sentences.append("A variable whose condition cannot be solved by itself stays in the dual.")
            lines += [Line(Math(), spell(v.name), words("stays in the dual")) for v in kept]
        if len(self.recovery) + len(kept) < len(self.gradients):
            sentences.append("A variable that enters linearly drops out, and its condition constrains the multipliers.")
        return Step("Recovery", " ".join(sentences), tuple(lines))


def _is_definite(H: Expr) -> bool:
    """Whether H is plainly a positive diagonal or definite matrix plus positive semidefinite ones."""

    def is_semidefinite(single: Expr) -> bool:
        (term,) = single.terms
        chain, half = term.chain, len(term.chain) // 2
        centre = chain[half : len(chain) - half]
        mirrored = product(transpose(chain)) == product(chain) if chain else True
        return scale_of(single).sign() > 0 and mirrored and all(f.gram or _is_positive_diagonal(f) for f in centre)

    diagonal = H.where(lambda term: all(map(_is_positive_diagonal, term.chain)))
    definite = H.where(lambda term: len(term.chain) == 1 and term.chain[0].definite)
    return (diagonal.sign() > 0 if diagonal else bool(definite)) and all(map(is_semidefinite, H - diagonal))


def _is_positive_diagonal(factor: Factor) -> bool:
    return factor.kind == FactorKind.DIAGONAL and factor.positive


def _cancel(H: Expr, column: Expr) -> Expr | None:
    """A v with H·v = column, if H is one product and every term of the column starts with it."""
    if len(H) != 1 or not scale_of(H).sign():
        return None
    (start,) = (term.chain for term in H.terms)
    if any(term.chain[: len(start)] != start for term in column.terms):
        return None
    rest = [(Term(term.scalars, term.chain[len(start) :]), c) for term, c in column.terms.items()]
    return Expr(column.shape, rest) * inverse(scale_of(H))
