"""Compare a hand-written dual with the derived one, term by term, allowing for a change of variables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, permutations
from itertools import product as every

from svmqp.derivation.algebra.expressions import SCALAR, Expr, Factor, identity, inverse, product
from svmqp.derivation.algebra.printing import relation, show
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, bare, scale_of, unknowns
from svmqp.derivation.parsing.inputs import InputTable
from svmqp.derivation.parsing.recognition import FORMULA_TOLERANCE
from svmqp.derivation.steps.elimination import Elimination
from svmqp.derivation.steps.kernel_trick import grams_of, kernelized
from svmqp.display.typesetting import spell

DEGREES = {2: "quadratic", 1: "linear", 0: "constant"}
MOST_CHANGES = 100  # changes of variables that are tried, simplest first
MOST_ORDERS = 720  # every order of up to six variables
NEGLIGIBLE = 1e-4  # a coefficient this small suggests a ridge that was added only to please CVXPY


@dataclass(frozen=True)
class Comparison:
    """The ``differences`` that remain under the best ``change`` of variables, in words. None means a proof."""

    differences: list[str]
    change: str
    negligible: bool  # the objectives differ only by tiny multiples of some terms


def compare_terms(written: SymbolicQP, derived: SymbolicQP, inputs: InputTable) -> Comparison | None:
    """The closest match between two duals, or ``None`` if their variables do not correspond."""
    grams = grams_of(inputs, inputs.values())
    derived = kernelized(replace(derived, rest=derived.objective, squares=()), grams).opposed(written.maximize)
    forms = [written, Elimination.of(written, list(inputs)).program]
    best: Comparison | None = None
    for mine in dict.fromkeys(kernelized(form, grams) for form in forms):
        for values, plain in islice(_changes(derived, mine, inputs), MOST_CHANGES):
            objective = _rounded_to(mine.objective, derived.objective.substitute(values))
            constraints = [Constraint.arranged(c.surplus.substitute(values), c.equality) for c in derived.constraints]
            found = [*_objective_differences(mine.objective, objective), *_constraint_differences(mine, constraints)]
            if best is None or len(found) < len(best.differences):
                excess = [abs(coefficient) for coefficient in (mine.objective - objective).terms.values()]
                change = (f"{spell(old.name).text} → {show(new).text}" for old, new in values.items())
                best = Comparison(found, "" if plain else ", ".join(change), bool(excess) and max(excess) < NEGLIGIBLE)
            if not found:
                return best
    return best


def _changes(derived: SymbolicQP, mine: SymbolicQP, inputs: InputTable) -> Iterator[tuple[dict[Factor, Expr], bool]]:
    """Invertible substitutions for the derived variables, simplest first, and whether each is a mere renaming."""
    sizes = [unknown.rows for unknown in derived.unknowns]
    if sorted(sizes) != sorted(unknown.rows for unknown in mine.unknowns):
        return
    orders = [order for order in islice(permutations(mine.unknowns), MOST_ORDERS) if [u.rows for u in order] == sizes]
    one = identity("1")
    linear = [program.objective.of_degree(1) for program in (mine, derived)]
    scales = [one, *(scale_of(p) * inverse(scale_of(q)) for p in linear[0] for q in linear[1])]
    bounds = [[single for c in program.constraints for single in c.surplus.constant()] for program in (derived, mine)]
    scales += [scale_of(p) * inverse(scale_of(q)) for p in bounds[0] for q in bounds[1]]
    twists = [
        identity("n"),
        *(product([item.factor]) for item in inputs.values() if item.labels and item.sizes == ("n",)),
    ]
    for scale in dict.fromkeys(scale * scale.sign() for scale in scales if scale.sign()):
        for twist, signs, order in every(twists, every((1, -1), repeat=len(sizes)), orders):
            columns = [twist * product([u]) if u.rows == "n" else product([u]) for u in order]
            values = {
                u: scale * column * sign for u, column, sign in zip(derived.unknowns, columns, signs, strict=True)
            }
            yield values, scale == one and twist == twists[0] and -1 not in signs


def _rounded_to(mine: Expr, right: Expr) -> Expr:
    """``right``, with each coefficient that matches ``mine`` as closely as constants are read made equal to it."""
    pairs = ((term, c, mine.terms.get(term, c)) for term, c in right.terms.items())
    return Expr(SCALAR, [(term, own if abs(own - c) <= FORMULA_TOLERANCE * abs(c) else c) for term, c, own in pairs])


def _objective_differences(mine: Expr, right: Expr) -> Iterator[str]:
    if mine == -right and len(right) > 1:
        yield "the whole objective has the wrong sign, as when Minimize stands for Maximize or the reverse"
        return
    for degree, name in DEGREES.items():
        has, wants = mine.of_degree(degree), right.of_degree(degree)
        if has == wants:
            continue
        changed = {bare(single) for single in has - wants}
        several = max(len({bare(single) for single in side}) for side in (has, wants)) > 1
        has, wants = (sum((s for s in side if bare(s) in changed), Expr(SCALAR)) for side in (has, wants))
        if not has:
            yield f"the {name} term {show(wants).text} is missing"
        elif not wants:
            yield f"the {name} term {show(has).text} should not be there"
        elif has == -wants:
            yield f"the {name} term {show(has).text} has the wrong sign"
        elif len(changed) == 1 and degree:
            a, b = (sum(map(scale_of, side), Expr(SCALAR)) for side in (has, wants))
            a, b = (-a, -b) if a.sign() == b.sign() == -1 else (a, b)
            which = f" {show(changed.pop()).text}" if several else ""
            yield f"the {name} term{which} has coefficient {show(a).text}, and should have {show(b).text}"
        else:
            yield f"the {name} term is {show(has).text}, and should be {show(wants).text}"


def _constraint_differences(mine: SymbolicQP, right: list[Constraint]) -> Iterator[str]:
    has, wants = (
        {_normalized(c): Constraint.arranged(c.surplus, c.equality) for c in side} for side in (mine.constraints, right)
    )
    extra = [constraint for key, constraint in has.items() if key not in wants]
    for missing in (constraint for key, constraint in wants.items() if key not in has):
        alike = [
            c
            for c in extra
            if c.left.shape == missing.left.shape and set(unknowns(c.left)) & set(unknowns(missing.left))
        ]
        if alike:
            closest = max(alike, key=lambda c: (c.left == missing.left, c.relation == missing.relation))
            extra.remove(closest)
            yield f"the constraint {relation(closest).text} should be {relation(missing).text}"
        else:
            yield f"the constraint {relation(missing).text} is missing"
    yield from (f"the constraint {relation(constraint).text} should not be there" for constraint in extra)


def _normalized(constraint: Constraint) -> tuple[bool, Expr]:
    """The same for two constraints that differ by a positive factor, or for equalities by any factor."""
    surplus = constraint.surplus
    leading = min(surplus - surplus.constant(), key=bare, default=None)
    if leading is not None and (sign := scale_of(leading).sign()):
        surplus = surplus * inverse(scale_of(leading)) * (1 if constraint.equality else sign)
    return constraint.equality, surplus
