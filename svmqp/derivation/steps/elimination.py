"""Remove the multipliers and constraints that the dual does not need. No rule changes the optimal value."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from svmqp.derivation.algebra.expressions import Expr, common_entry, inverse, product, ratio
from svmqp.derivation.algebra.factors import SCALAR, Factor
from svmqp.derivation.algebra.signs import Ranges
from svmqp.derivation.algebra.styles import MatrixStyle
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, involved, unknowns
from svmqp.derivation.steps.merging import merge_opposite_pair, merge_tied_pair, split_joint_bound
from svmqp.derivation.steps.moves import Move, coefficient_of, without
from svmqp.derivation.steps.step import Line, Step
from svmqp.display.typesetting import words


@dataclass(frozen=True)
class Elimination:
    """A program after every rule has been applied for as long as one applies."""

    program: SymbolicQP
    moves: tuple[Move, ...]

    @classmethod
    def of(cls, program: SymbolicQP, taken: Collection[str], ranges: Ranges) -> Elimination:
        moves = []
        while move := next(_moves(program, taken, ranges), None):
            program = move.program
            moves.append(move)
        return cls(program, tuple(moves))

    def apply(self, expression: Expr) -> Expr:
        """An expression in the multipliers that remain."""
        for move in self.moves:
            expression = expression.substitute(move.values)
        return expression

    def step(self, recovery: dict[Factor, Expr], style: MatrixStyle) -> Step:
        lines = [line for move in self.moves for line in move.lines(style)]
        changed = {v: self.apply(value) for v, value in recovery.items() if self.apply(value) != value}
        lines += [Line(words("so"), style.equation(product([v]), value)) for v, value in changed.items()]
        explanation = " ".join(dict.fromkeys(move.explanation for move in self.moves))
        return Step("Elimination", explanation or "No multiplier can be eliminated.", tuple(lines))


def _moves(program: SymbolicQP, taken: Collection[str], ranges: Ranges) -> Iterator[Move]:
    in_atoms = {u for atom in program.atoms for argument in atom.arguments for u in unknowns(argument)}
    squared = [program.rest.of_degree(2), *(square.inner for square in program.squares)]
    curved = in_atoms | {unknown for part in squared for unknown in unknowns(part)}
    slack = [u for u in program.unknowns if u not in curved and u not in unknowns(program.rest)]
    yield from _solve_for(
        slack, program, "A multiplier that is not in the objective only takes up slack: solve for it."
    )
    yield from _drop_harmful([u for u in program.nonnegative if u not in in_atoms], program)
    yield from merge_tied_pair(program, taken, ranges)
    others = [u for u in program.unknowns if u not in curved or u not in program.nonnegative]
    yield from _solve_for(others, program, "An equality determines one of the unknowns: substitute for it.")
    yield from _drop_implied(program)
    yield from _move_to_bound([u for u in program.unknowns if u not in curved], program)
    yield from merge_opposite_pair(program, taken, ranges)
    yield from split_joint_bound(program)


def _solve_for(candidates: list[Factor], program: SymbolicQP, explanation: str) -> Iterator[Move]:
    """λ + μ = C·1 and μ ≥ 0 become λ ≤ C."""
    for mu in reversed(candidates):
        for equation in program.constraints:
            if equation.equality and (scale := coefficient_of(equation, mu)):
                yield _tight(program, mu, equation, scale, explanation)


def _tight(program: SymbolicQP, mu: Factor, constraint: Constraint, scale: Expr, explanation: str) -> Move:
    """Substitute the value of μ at which a constraint, in which ``scale`` multiplies μ, holds with equality."""
    values = {mu: product([mu]) - constraint.surplus * inverse(scale)}
    users = [c for c in program.constraints if c is not constraint and mu in involved(c.surplus)]
    after = without(program, values, dropped=[constraint])
    return Move(
        after, values, explanation, [constraint, *users], [c for c in after.constraints if c not in program.constraints]
    )


def _drop_harmful(candidates: list[Factor], program: SymbolicQP) -> Iterator[Move]:
    """μ = 0 is optimal when μ ≥ 0 is its only constraint and raising it can only worsen the objective."""
    for mu in reversed(candidates):
        if sum(mu in unknowns(constraint.surplus) for constraint in program.constraints) == 1:
            slope = program.opposed(maximize=True).objective.gradient(mu)
            if slope.sign(program.nonnegative) < 0:
                zero = {mu: Expr((mu.rows, "1"))}
                explanation = "A nonnegative multiplier that can only worsen the objective is zero."
                yield Move(without(program, zero), zero, explanation)


def _drop_implied(program: SymbolicQP) -> Iterator[Move]:
    """π ≥ 0 follows from ‖ν‖ ≤ π, and from −π·1 ≤ ν ≤ π·1."""
    inequalities = [constraint for constraint in program.constraints if not constraint.equality]
    for weak in (c for c in inequalities if c.surplus.shape == SCALAR):
        others = [c for c in inequalities if c is not weak]
        grounds = [[c] for c in others if c.surplus.shape == SCALAR and _exceeds(weak.surplus, c.surplus)]
        for a, b in combinations(others, 2):
            total = common_entry(a.surplus + b.surplus) if a.surplus.shape == b.surplus.shape != SCALAR else None
            if total and (factor := ratio(total, weak.surplus)) and factor.sign() > 0:
                grounds.append([a, b])
        if grounds:
            after = replace(program, constraints=tuple(c for c in program.constraints if c is not weak))
            yield Move(after, {}, "A constraint that follows from others is left out.", grounds[0], [weak])


def _exceeds(weak: Expr, strong: Expr) -> bool:
    """Whether one surplus is plainly at least a positive multiple of another, by a norm or the like."""
    linear = strong.where(lambda term: not any(u.arguments for u in term.unknowns()))
    factor = ratio(linear, weak)
    return bool(factor and factor.sign() > 0 and (strong - linear).sign() < 0)


def _move_to_bound(candidates: list[Factor], program: SymbolicQP) -> Iterator[Move]:
    """A π that does best as far as it can go one way, where one constraint stops it, makes that constraint tight."""
    for pi in reversed(candidates):
        users = [c for c in program.constraints if pi in unknowns(c.surplus)]
        signs = [0 if c.equality else c.surplus.jacobian(pi).sign() for c in users]
        slope = program.opposed(maximize=True).objective.gradient(pi)
        for direction in (1, -1):
            stops = [c for c, sign in zip(users, signs, strict=True) if sign == -direction]
            if all(signs) and len(stops) == 1 and (not slope or slope.sign() == direction):
                is_curved = any(u.arguments for u in unknowns(stops[0].surplus))
                if (scale := coefficient_of(stops[0], pi)) and (pi.rows == "1" or is_curved):
                    explanation = "A multiplier that does best at its one bound is put there."
                    yield _tight(program, pi, stops[0], scale, explanation)
