"""Rules for two multipliers u, v ≥ 0 that act as one, because they occur only in one combination t = u + k·v."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations, permutations

from svmqp.derivation.algebra.expressions import Expr, bare, identity, inverse, product, scale_of
from svmqp.derivation.algebra.factors import Factor, FactorKind
from svmqp.derivation.algebra.signs import Ranges, sign_within
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, involved, new_letter, unknowns
from svmqp.derivation.steps.moves import Move, coefficient_of, without

MERGED = "Two multipliers that occur in only one combination are replaced by it."


def merge_tied_pair(program: SymbolicQP, taken: Collection[str], ranges: Ranges) -> Iterator[Move]:
    """An equality a·u + b·v = c becomes two bounds on t."""
    for equation in (constraint for constraint in program.constraints if constraint.equality):
        pair = unknowns(equation.surplus)
        if len(pair) != 2 or not set(pair) <= set(program.nonnegative):
            continue
        given = [equation, *(c for c in program.constraints if c.signed in pair)]
        for u, v in permutations(pair):
            a, b, c = coefficient_of(equation, u), coefficient_of(equation, v), -equation.surplus.constant()
            k = _ratio_of_slopes(program, u, v)
            if a and b and k and (sign := sign_within(b - a * k, ranges)):
                t = _combination(program, u, taken)
                bounds = [(b * product([t]) - k * c) * sign, (c - a * product([t])) * sign]
                yield from _merged(program, (u, v, t), k, given, bounds)


def merge_opposite_pair(program: SymbolicQP, taken: Collection[str], ranges: Ranges) -> Iterator[Move]:
    """0 ≤ u ≤ a and 0 ≤ v ≤ b become −b ≤ t ≤ a for t = u − v."""
    for u, v in combinations(dict.fromkeys(program.nonnegative), 2):
        caps = {w: [c for c in program.constraints if _cap(c, w, ranges)] for w in (u, v)}
        if u.rows != v.rows or any(len(found) != 1 for found in caps.values()):
            continue
        t = _combination(program, u, taken)
        a, b = (caps[w][0].surplus + product([w]) for w in (u, v))
        given = [c for c in program.constraints if c.signed in (u, v) or c in (*caps[u], *caps[v])]
        yield from _merged(program, (u, v, t), -identity("1"), given, [product([t]) + b, a - product([t])])


def split_joint_bound(program: SymbolicQP) -> Iterator[Move]:
    """u + v ≤ c becomes u ≤ c and v ≤ c, if lowering both alike never hurts: one of each two entries is then 0."""
    for joint in (constraint for constraint in program.constraints if not constraint.equality):
        pair, cap = unknowns(joint.surplus), joint.surplus.constant()
        if len(pair) != 2 or not set(pair) <= set(program.nonnegative) or any(u.rows != cap.shape[0] for u in pair):
            continue
        u, v = (product([unknown]) for unknown in pair)
        step = Factor(FactorKind.MULTIPLIER, "", *cap.shape)
        raised = {pair[0]: u + product([step]), pair[1]: v + product([step])}
        objective = program.opposed(maximize=True).objective
        gain = objective.substitute(raised) - objective
        others = (c.surplus for c in program.constraints if c is not joint and c.signed not in pair)
        unaffected = all(surplus.substitute(raised) == surplus for surplus in others)
        if joint.surplus == cap - u - v and unaffected and involved(gain) == {step} and gain.sign([step]) < 0:
            bounds = [Constraint.arranged(cap - u), Constraint.arranged(cap - v)]
            kept = (constraint for constraint in program.constraints if constraint is not joint)
            explanation = "Lowering two multipliers alike only helps, so one is zero and each can be bounded by itself."
            yield Move(replace(program, constraints=(*kept, *bounds)), {}, explanation, [joint], bounds)


def _ratio_of_slopes(program: SymbolicQP, u: Factor, v: Factor) -> Expr | None:
    slopes = [program.objective.gradient(unknown) for unknown in (u, v)]
    return next((scale_of(q) * inverse(scale_of(p)) for p in slopes[0] for q in slopes[1] if bare(p) == bare(q)), None)


def _cap(constraint: Constraint, unknown: Factor, ranges: Ranges) -> bool:
    """Whether a constraint is u ≤ c, with a c that is never negative."""
    cap = constraint.surplus.constant()
    if constraint.equality or cap.shape[0] != unknown.rows:
        return False
    return constraint.surplus == cap - product([unknown]) and sign_within(cap, ranges) > 0


def _combination(program: SymbolicQP, like: Factor, taken: Collection[str]) -> Factor:
    """The symbol t. It may share its letter with the numbered multipliers that it replaces."""
    own = [unknown.name for unknown in program.unknowns]
    wishes = [name for name in (like.name.rstrip("0123456789"), "lam", "alpha", "beta") if name not in own]
    return like._replace(name=new_letter(wishes, [*taken, *(name for name in own if not name[-1].isdigit())]))


def _merged(
    program: SymbolicQP, symbols: tuple[Factor, Factor, Factor], k: Expr, given: list[Constraint], bounds: list[Expr]
) -> Iterator[Move]:
    """The move, if putting t − k·v for u leaves no v outside the ``given`` constraints."""
    u, v, t = symbols
    values = {u: product([t]) - k * product([v])}
    after = without(program, values, dropped=given)
    if v not in after.factors():
        found = [Constraint.arranged(surplus) for surplus in bounds]
        remaining = (t, *(unknown for unknown in after.unknowns if unknown != v))
        after = replace(after, unknowns=remaining, constraints=(*after.constraints, *found))
        given = [constraint for constraint in given if not constraint.signed]
        yield Move(after, values, MERGED, given, found, definition=(t, product([u]) + k * product([v])))
