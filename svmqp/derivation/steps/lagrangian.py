"""Give each constraint a multiplier, and form the Lagrangian L = f − Σ λᵢᵀgᵢ for constraints gᵢ ≥ 0 or gᵢ = 0.

See Boyd and Vandenberghe, Convex Optimization (2004), section 5.1.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from svmqp.derivation.algebra.expressions import Expr, product
from svmqp.derivation.algebra.factors import Factor, FactorKind
from svmqp.derivation.algebra.styles import MatrixStyle
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, new_letter, unknowns
from svmqp.derivation.steps.step import Line, Step, summed
from svmqp.display.typesetting import COMMA, Math, spell, symbols, words

NAMES = {
    "main": ["lam", "alpha", "beta"],
    "side": ["pi", "kappa", "omega"],
    "bound": ["mu", "eta", "delta"],
    "equality": ["nu", "theta", "zeta"],
}


@dataclass(frozen=True)
class Lagrangian:
    """The Lagrangian of a minimization. ``surpluses[i]`` is the gᵢ that ``multipliers[i]`` multiplies."""

    primal: SymbolicQP
    multipliers: tuple[Factor, ...]
    surpluses: tuple[Expr, ...]

    @classmethod
    def of(cls, primal: SymbolicQP, taken: Collection[str]) -> Lagrangian:
        names = _names(primal, [*taken, *(variable.name for variable in primal.unknowns)])
        surpluses = tuple(_surplus(constraint) for constraint in primal.constraints)
        multipliers = (Factor(FactorKind.MULTIPLIER, name, *g.shape) for name, g in zip(names, surpluses, strict=True))
        return cls(primal.opposed(maximize=False), tuple(multipliers), surpluses)

    @property
    def value(self) -> Expr:
        pairs = zip(self.multipliers, self.surpluses, strict=True)
        return sum((-product([multiplier]).T * g for multiplier, g in pairs), self.primal.objective)

    @property
    def nonnegative(self) -> list[Factor]:
        return [m for m, c in zip(self.multipliers, self.primal.constraints, strict=True) if not c.equality]

    def step(self, negated: bool, style: MatrixStyle) -> Step:
        parts = style.terms(self.primal.objective)
        parts += [(True, style.weighted(m, g)) for m, g in zip(self.multipliers, self.surpluses, strict=True)]
        lines = summed(Math(), parts, start=symbol_of_lagrangian(style) + " = ")
        if self.nonnegative:
            signs = (spell(multiplier.name) + symbols(" ≥ ") + "0" for multiplier in self.nonnegative)
            lines.append(Line(words("with"), COMMA.join(signs)))
        start = "Negate the objective, to minimize it. " if negated else ""
        return Step("Lagrangian", f"{start}Subtract each constraint, times its multiplier.", tuple(lines))


def symbol_of_lagrangian(style: MatrixStyle) -> Math:
    return Math("ℒ" if "L" in style.taken else "L", r"\mathcal{L}")


def _surplus(constraint: Constraint) -> Expr:
    """An equality may face either way. Its first term is made positive, so that w gets a plus sign."""
    g = constraint.surplus
    leading = next((coefficient for term, coefficient in g.terms.items() if term.unknowns()), 1)
    return -g if constraint.equality and leading < 0 else g


def _names(primal: SymbolicQP, taken: list[str]) -> list[str]:
    """λ for a constraint on each point, μ for bounds, ν for equalities and π for the rest, numbered if need be."""

    def role(constraint: Constraint) -> str:
        if constraint.equality:
            return "equality"
        involved = unknowns(constraint.surplus)
        is_bound = len(involved) == 1 and constraint.surplus.jacobian(involved[0]).as_scalar() is not None
        if is_bound and involved[0].kind != FactorKind.ATOM:
            return "bound"
        return "main" if constraint.surplus.shape[0].partition("[")[0] == "n" else "side"

    roles = [role(constraint) for constraint in primal.constraints]
    for understudy in ("side", "equality"):
        if "main" not in roles:
            roles = ["main" if kind == understudy else kind for kind in roles]
    letters: dict[str, str] = {}
    for kind in (kind for kind in NAMES if kind in roles):
        letters[kind] = new_letter(NAMES[kind], [*taken, *letters.values()])
    numbers = (roles[: index + 1].count(kind) if roles.count(kind) > 1 else "" for index, kind in enumerate(roles))
    return [f"{letters[kind]}{number}" for kind, number in zip(roles, numbers, strict=True)]
