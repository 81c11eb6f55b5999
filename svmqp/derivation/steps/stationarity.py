"""Minimize the Lagrangian over the primal variables, which gives the recovery map and the dual.

L is a convex quadratic in them, so it is least where each gradient H·v + r vanishes. There are three cases:

- H = 0: the condition r = 0 is a constraint on the multipliers.
- H·v = −r can be solved for v: that is the recovery map, and L gains −½vᵀHv.
- Otherwise v stays in the dual, with its condition as a constraint. This is the dual of Dorn, "Duality in
  quadratic programming" (1960).

The arguments of an atom occur nowhere else but linearly, so the least value over them is given by its conjugate.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from svmqp.derivation.algebra.atoms import ATOMS
from svmqp.derivation.algebra.expressions import Expr, Term, identity, inverse, ones, product, ratio, scale_of
from svmqp.derivation.algebra.factors import Factor, FactorKind, transpose
from svmqp.derivation.algebra.styles import MatrixStyle
from svmqp.derivation.algebra.symbolic_qp import Constraint, Square, SymbolicQP, unknowns
from svmqp.derivation.steps.lagrangian import Lagrangian, symbol_of_lagrangian
from svmqp.derivation.steps.step import Line, Step
from svmqp.display.typesetting import COMMA, Math, spell, total, words

HALF = Fraction(1, 2)


@dataclass(frozen=True)
class Conjugation:
    """The ``terms`` of L in the arguments of one atom, their least value, and the constraints on which it is finite."""

    variables: list[Factor]
    terms: Expr
    rest: Expr
    squares: list[Square]
    constraints: list[Constraint]
    recovery: dict[Factor, Expr]

    @classmethod
    def of(cls, atom: Factor, L: Expr, equalities: list[Constraint]) -> Conjugation:
        entry, variables = ATOMS[atom.name], [unknowns(argument)[0] for argument in atom.arguments]
        assert entry.least is not None
        terms = L.where(lambda term: {atom, *variables} & set(term.unknowns()))
        weight = _shortened(-L.gradient(atom) if entry.concave else L.gradient(atom), equalities)
        slopes = [_shortened(-L.gradient(v), equalities) for v in variables]
        if atom.name == "square" and len(weight) == 1 and weight.as_scalar() and weight.sign() > 0:
            recovery = {v: inverse(weight) * z * HALF for v, z in zip(variables, slopes, strict=True)}
            squares = [Square(z, inverse(weight) * identity(z.shape[0]) * Fraction(-1, 4)) for z in slopes]
            return cls(
                variables, terms, terms * 0, [square.factored() for square in squares if square.inner], [], recovery
            )
        least = entry.least(weight, slopes, atom.order)
        constraints = [Constraint.arranged(surplus) for surplus in least.nonnegative if surplus]
        constraints += [Constraint.arranged(surplus, equality=True) for surplus in least.zero if surplus]
        return cls(variables, terms, ones(least.value.shape[0]).T * least.value, [], constraints, {})

    def lines(self, style: MatrixStyle) -> list[Line]:
        over = COMMA.join(spell(v.name) for v in self.variables)
        value = total(
            [*style.terms(self.rest), *(part for square in self.squares for part in style.quadratic(*square))]
        )
        lead = Math(f"min over {over.text}", rf"\min_{{{over.latex}}}")
        conditions = [Line(words("if"), formula) for formula, _ in style.relations(self.constraints)]
        return [Line(lead, style.show(self.terms) + " = " + value), *conditions]


@dataclass(frozen=True)
class Stationarity:
    """The gradient of L in each variable, the variables that it determines, and the dual that is left."""

    gradients: dict[Factor, Expr]
    recovery: dict[Factor, Expr]
    not_unique: bool
    dual: SymbolicQP
    conjugations: list[Conjugation]

    @classmethod
    def of(cls, lagrangian: Lagrangian, written: Collection[Factor]) -> Stationarity:
        """A constraint is labelled with the variable that it came from, if that was ``written`` by the user."""
        L, atoms = lagrangian.value, lagrangian.primal.atoms
        in_atoms = [unknowns(argument)[0] for atom in atoms for argument in atom.arguments]
        variables = [v for v in lagrangian.primal.unknowns if v not in in_atoms]
        gradients = {v: L.gradient(v) for v in variables}
        linear = (g for g in gradients.values() if g and not set(unknowns(g)) & set(variables))
        equalities = [Constraint.arranged(-g, equality=True) for g in linear]
        conjugations = [Conjugation.of(atom, L, equalities) for atom in atoms]
        equalities += [c for conjugation in conjugations for c in conjugation.constraints if c.equality]
        rest = L.where(lambda term: not set(term.unknowns()) & {*variables, *in_atoms, *atoms})
        recovery, squares, constraints, kept, not_unique = {}, [], [], [], False
        for v, gradient in gradients.items():
            H = gradient.jacobian(v)
            r = gradient - H * product([v])
            coupled = any(u in variables for u in unknowns(r))
            r = _shortened(r, equalities) if H else r
            if H and not coupled and _is_definite(H):
                recovery[v] = inverse(H) * -r
                squares.append(Square(-r, inverse(H) * -HALF))
            elif H and not coupled and (solution := _cancel(H, -r)) is not None:
                recovery[v], not_unique = solution, True
                squares.append(Square(solution, H * -HALF))
            elif gradient:
                constraints.append(
                    Constraint.arranged(-gradient, equality=True, label=v.name if v in written else None)
                )
                if H or coupled:
                    kept.append(v)
                    curved = gradient.where(lambda term: set(term.unknowns()) & set(variables))
                    rest = rest - product([v]).T * curved * HALF
        constraints += [Constraint.arranged(product([multiplier])) for multiplier in lagrangian.nonnegative]
        factored = tuple(square.factored() for square in squares if square.inner)
        for conjugation in conjugations:
            rest, factored = rest + conjugation.rest, (*factored, *conjugation.squares)
            constraints += [c for c in conjugation.constraints if c not in constraints]
            recovery |= conjugation.recovery
        dual = SymbolicQP(True, (*lagrangian.multipliers, *kept), rest, tuple(constraints), factored)
        return cls(gradients, recovery, not_unique, dual, conjugations)

    def step(self, style: MatrixStyle) -> Step:
        lines, L = [], symbol_of_lagrangian(style)
        for v, gradient in self.gradients.items():
            symbol = style.show(product([v]))
            lead = Math(f"∂{L.text}/∂{symbol.text}:", rf"\partial{L.latex}/\partial {symbol.latex}:")
            own = gradient.where(lambda term: any(u.kind == FactorKind.VARIABLE for u in term.unknowns()))
            lines.append(Line(lead, style.show(own + (gradient - own)) + " = 0"))
        explanation = "Set the gradient in each primal variable to zero."
        if self.conjugations:
            explanation += " Over the argument of a function, the least value is given by its convex conjugate."
        lines += [line for conjugation in self.conjugations for line in conjugation.lines(style)]
        return Step("Stationarity", explanation, tuple(lines))

    def recovery_step(self, style: MatrixStyle) -> Step:
        lines = [Line(Math(), style.equation(product([v]), value)) for v, value in self.recovery.items()]
        sentences = ["Solve for each variable that the objective curves in."] if lines else []
        if self.not_unique:
            sentences.append("Where the matrix is singular this is one solution of many, all with the same value.")
        if kept := [v for v in self.dual.unknowns if v in self.gradients]:
            sentences.append("A variable whose condition cannot be solved by itself stays in the dual.")
            lines += [Line(Math(), spell(v.name), words("stays in the dual")) for v in kept]
        if any(v not in self.recovery and v not in kept for v in self.gradients):
            sentences.append("A variable that enters linearly drops out, and its condition constrains the multipliers.")
        if any(not conjugation.recovery for conjugation in self.conjugations):
            sentences.append("The argument of a function is a point at which its least value is reached.")
        return Step("Recovery", " ".join(sentences), tuple(lines))


def _shortened(column: Expr, equalities: list[Constraint]) -> Expr:
    """A column with fewer terms in the multipliers that is the same wherever the equalities hold: 1 for 1ᵀλ, say."""
    for equality in equalities:
        for u in unknowns(equality.surplus):
            slope, own = column.jacobian(u), equality.surplus.jacobian(u)
            scale = own.as_scalar() if own.shape[0] == own.shape[1] else None
            if scale and len(scale) == 1 and scale.sign():
                multiples = [single * inverse(scale) for single in slope]
            else:
                multiples = (
                    [c]
                    if column.shape[0] == "1" and (c := ratio(slope, own)) and scale_of(next(iter(own))).sign()
                    else []
                )
            for candidate in (column - multiple * equality.surplus for multiple in multiples):
                if len(candidate) < len(column) or (unknowns(column) and not unknowns(candidate)):
                    return _shortened(candidate, equalities)
    return column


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
