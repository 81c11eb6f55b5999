"""Remove the multipliers that the dual does not need. No rule changes the optimal value."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

from svmqp.derivation.algebra.expressions import Expr, Factor, FactorKind, inverse, product
from svmqp.derivation.algebra.printing import relation, relations, show
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, bare, fresh, scale_of, unknowns
from svmqp.derivation.steps.step import Line, Step
from svmqp.display.typesetting import COMMA, Math, spell, symbols, words

IMPLIES = symbols("  ⇒  ")


class Move(NamedTuple):
    """One application of a rule. ``values`` is what to put for the old multipliers in the recovery map."""

    program: SymbolicQP
    values: dict[Factor, Expr]
    explanation: str
    lines: list[Line]


@dataclass(frozen=True)
class Elimination:
    """A program after every rule has been applied for as long as one applies."""

    program: SymbolicQP
    moves: tuple[Move, ...]

    @classmethod
    def of(cls, program: SymbolicQP, taken: Collection[str]) -> Elimination:
        moves = []
        while move := next(_moves(program, taken), None):
            program = move.program
            moves.append(move)
        return cls(program, tuple(moves))

    def apply(self, expression: Expr) -> Expr:
        """An expression in the multipliers that remain."""
        for move in self.moves:
            expression = expression.substitute(move.values)
        return expression

    def step(self, recovery: dict[Factor, Expr]) -> Step:
        lines = [line for move in self.moves for line in move.lines]
        changed = {v: self.apply(value) for v, value in recovery.items() if self.apply(value) != value}
        lines += [Line(words("so"), spell(v.name) + " = " + show(value)) for v, value in changed.items()]
        explanation = " ".join(dict.fromkeys(move.explanation for move in self.moves))
        return Step("Elimination", explanation or "No multiplier can be eliminated.", tuple(lines))


def _moves(program: SymbolicQP, taken: Collection[str]) -> Iterator[Move]:
    squared = [program.rest.of_degree(2), *(square.inner for square in program.squares)]
    curved = {unknown for part in squared for unknown in unknowns(part)}
    slack = [u for u in program.unknowns if u not in curved and u not in unknowns(program.rest)]
    yield from _solve_for(
        slack, program, "A multiplier that is not in the objective only takes up slack: solve for it."
    )
    yield from _drop_harmful(program)
    yield from _merge_pair(program, taken)
    others = [u for u in program.unknowns if u not in curved or u not in program.nonnegative]
    yield from _solve_for(others, program, "An equality determines one of the unknowns: substitute for it.")


def _solve_for(candidates: list[Factor], program: SymbolicQP, explanation: str) -> Iterator[Move]:
    """λ + μ = C·1 and μ ≥ 0 become λ ≤ C."""
    for mu in reversed(candidates):
        for equation in program.constraints:
            if equation.equality and (scale := _coefficient(equation, mu)):
                value = product([mu]) - equation.surplus * inverse(scale)
                users = [c for c in program.constraints if c is not equation and mu in unknowns(c.surplus)]
                after = _without(program, {mu: value}, dropped=[equation])
                new = [c for c in after.constraints if c not in program.constraints]
                given = COMMA.join(map(relation, [equation, *users]))
                found = _listed(new) or spell(mu.name) + " = " + show(value)
                yield Move(after, {mu: value}, explanation, [Line(Math(), given + IMPLIES + found)])


def _drop_harmful(program: SymbolicQP) -> Iterator[Move]:
    """μ = 0 is optimal when μ ≥ 0 is its only constraint and raising it can only worsen the objective."""
    for mu in reversed(program.nonnegative):
        if sum(mu in unknowns(constraint.surplus) for constraint in program.constraints) == 1:
            slope = program.opposed(maximize=True).objective.gradient(mu)
            if slope.sign(program.nonnegative) < 0:
                zero = {mu: Expr((mu.rows, "1"))}
                explanation = "A nonnegative multiplier that can only worsen the objective is zero."
                yield Move(_without(program, zero), zero, explanation, [Line(Math(), spell(mu.name) + " = 0")])


def _merge_pair(program: SymbolicQP, taken: Collection[str]) -> Iterator[Move]:
    """Two multipliers u, v ≥ 0 with a·u + b·v = c, that otherwise occur only as t = u + k·v, become bounds on t."""
    for equation in (constraint for constraint in program.constraints if constraint.equality):
        pair = unknowns(equation.surplus)
        if len(pair) != 2 or not set(pair) <= set(program.nonnegative):
            continue
        others = tuple(c for c in program.constraints if c is not equation and c.signed not in pair)
        remainder = replace(program, constraints=others)
        for u, v in permutations(pair):
            a, b, c = _coefficient(equation, u), _coefficient(equation, v), -equation.surplus.constant()
            slopes = [program.objective.gradient(unknown) for unknown in (u, v)]
            ratios = (scale_of(q) * inverse(scale_of(p)) for p in slopes[0] for q in slopes[1] if bare(p) == bare(q))
            if not (a and b and (k := next(ratios, None)) and (sign := (b - a * k).sign())):
                continue
            name = fresh(["lam", "alpha", "beta"], [*taken, *(unknown.name for unknown in program.unknowns)])
            t = Factor(FactorKind.MULTIPLIER, name, u.rows, "1")
            values = {u: product([t]) - k * product([v])}
            after = _without(remainder, values)
            if any(v in unknowns(part) for part in [*after.expressions(), *(square.inner for square in after.squares)]):
                continue
            bounds = [Constraint.arranged(g * sign) for g in (b * product([t]) - k * c, c - a * product([t]))]
            remaining = (t, *(unknown for unknown in after.unknowns if unknown != v))
            after = replace(after, unknowns=remaining, constraints=(*after.constraints, *bounds))
            definition = spell(name) + " = " + show(product([u]) + k * product([v]))
            lines = [Line(words("let"), definition), Line(Math(), relation(equation) + IMPLIES + _listed(bounds))]
            yield Move(after, values, "Two multipliers that occur in only one combination are replaced by it.", lines)


def _coefficient(constraint: Constraint, unknown: Factor) -> Expr | None:
    """The scalar that multiplies an unknown in a constraint, if it is one term that cannot be zero."""
    scale = constraint.surplus.jacobian(unknown).as_scalar()
    return scale if scale is not None and len(scale) == 1 and scale.sign() else None


def _without(program: SymbolicQP, values: dict[Factor, Expr], dropped: Collection[Constraint] = ()) -> SymbolicQP:
    """Substitute for some unknowns, and leave out the constraints that then hold by themselves."""
    constraints = []
    nonnegative = [unknown for unknown in program.nonnegative if unknown not in values]
    for constraint in (constraint for constraint in program.constraints if constraint not in dropped):
        surplus = constraint.surplus.substitute(values)
        if surplus == constraint.surplus:
            constraints.append(constraint)
        elif surplus and (constraint.equality or surplus.sign(nonnegative) <= 0):
            constraints.append(Constraint.arranged(surplus, constraint.equality, constraint.label))
    after = program.map(lambda expression: expression.substitute(values))
    remaining = tuple(unknown for unknown in program.unknowns if unknown not in values)
    squares = tuple(square.factored() for square in after.squares)
    return replace(after, unknowns=remaining, constraints=tuple(constraints), squares=squares)


def _listed(constraints: list[Constraint]) -> Math:
    return COMMA.join(formula for formula, _ in relations(constraints))
