"""A program in symbols: a QP in its unknowns and in atoms of them. Each step takes one to the next."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

from svmqp.derivation.algebra.expressions import Expr, bare, inverse, product, scale_of, split_prefix
from svmqp.derivation.algebra.factors import Factor, FactorKind
from svmqp.display.typesetting import letter_of, spell

Relation = Literal["≥", "≤", "="]
SPARE_LETTERS = ("sigma", "omega", "psi", "chi", "zeta", "theta", "kappa", "delta", "eta")


@dataclass(frozen=True)
class Constraint:
    """``left relation right``, entry by entry. ``label`` says where it came from."""

    left: Expr
    relation: Relation
    right: Expr
    label: str | None = None

    @classmethod
    def arranged(cls, surplus: Expr, equality: bool = False, label: str | None = None) -> Constraint:
        """``surplus ≥ 0`` or ``= 0`` as one would write it: unknowns on the left, and a plus sign first."""
        right = -surplus.constant()
        left = surplus + right
        scales = {scale * scale.sign() for scale in map(scale_of, left)}
        if len(scales) == 1 and (scale := scales.pop()):
            left, right = left * inverse(scale), right * inverse(scale)
        elif len(numbers := {abs(coefficient) for coefficient in left.terms.values()}) == 1:
            left, right = left * (1 / min(numbers)), right * (1 / min(numbers))
        atoms = left.where(lambda term: any(u.kind == FactorKind.ATOM for u in term.unknowns()))
        if atoms:  # they stand alone, as in ‖ν‖ ≤ π
            left, right = atoms, right - (left - atoms)
        if left and next(iter(left.terms.values())) < 0:
            return cls(-left, "=" if equality else "≤", -right, label)
        return cls(left, "=" if equality else "≥", right, label)

    @property
    def equality(self) -> bool:
        return self.relation == "="

    @property
    def surplus(self) -> Expr:
        """What must be nonnegative, or zero."""
        return self.right - self.left if self.relation == "≤" else self.left - self.right

    @property
    def signed(self) -> Factor | None:
        """The unknown u, if this constraint is u ≥ 0."""
        found = unknowns(self.surplus)
        if self.equality or len(found) != 1 or found[0].kind == FactorKind.ATOM:
            return None
        return found[0] if self.surplus == product(found) else None

    def map(self, change: Callable[[Expr], Expr]) -> Constraint:
        return replace(self, left=change(self.left), right=change(self.right))


class Square(NamedTuple):
    """The scalar ``innerᵀ·middle·inner``, kept unexpanded."""

    inner: Expr
    middle: Expr

    def expanded(self) -> Expr:
        return self.inner.T * self.middle * self.inner

    def factored(self) -> Square:
        """The same, with the matrices and the scale that all of ``inner`` shares moved to the middle."""
        prefix, inner = split_prefix(self.inner)
        middle = prefix.T * self.middle * prefix
        if len(inner) == 1:
            scale = scale_of(inner)
            middle = middle * scale * scale
            inner = bare(inner)
        elif all(coefficient < 0 for term, coefficient in inner.terms.items() if term.unknowns()):
            inner = -inner
        return Square(inner, middle)


@dataclass(frozen=True)
class SymbolicQP:
    """Optimize ``rest`` plus the ``squares`` over the ``unknowns``, subject to the ``constraints``."""

    maximize: bool
    unknowns: tuple[Factor, ...]
    rest: Expr
    constraints: tuple[Constraint, ...]
    squares: tuple[Square, ...] = ()

    @property
    def objective(self) -> Expr:
        return sum((square.expanded() for square in self.squares), self.rest)

    @property
    def nonnegative(self) -> list[Factor]:
        return [unknown for constraint in self.constraints if (unknown := constraint.signed)]

    @property
    def atoms(self) -> list[Factor]:
        found = (unknown for part in self.expressions() for unknown in unknowns(part))
        return [unknown for unknown in dict.fromkeys(found) if unknown.kind == FactorKind.ATOM]

    def factors(self) -> set[Factor]:
        """Every factor of the program as it is written, with its squares unexpanded."""
        parts = [self.rest, *(c.surplus for c in self.constraints), *(p for square in self.squares for p in square)]
        return set().union(*(part.factors() for part in parts))

    def expressions(self) -> list[Expr]:
        return [self.objective, *(constraint.surplus for constraint in self.constraints)]

    def map(self, change: Callable[[Expr], Expr]) -> SymbolicQP:
        squares = (Square(change(square.inner), change(square.middle)) for square in self.squares)
        constraints = tuple(constraint.map(change) for constraint in self.constraints)
        kept = tuple(square for square in squares if square.inner)
        return replace(self, rest=change(self.rest), constraints=constraints, squares=kept)

    def opposed(self, maximize: bool) -> SymbolicQP:
        """The same problem in the given sense: the objective is negated if that is not its own."""
        if maximize == self.maximize:
            return self
        squares = tuple(Square(square.inner, -square.middle) for square in self.squares)
        return replace(self, maximize=maximize, rest=-self.rest, squares=squares)


def unknowns(expression: Expr) -> list[Factor]:
    return list(dict.fromkeys(unknown for term in expression.terms for unknown in term.unknowns()))


def involved(expression: Expr) -> set[Factor]:
    """The unknowns and atoms of an expression, with those inside the atoms."""
    return {factor for factor in expression.factors() if factor.unknown}


def new_letter(wishes: Iterable[str], taken: Collection[str], spare: Iterable[str] = SPARE_LETTERS) -> str:
    """The first of some names, or of the spare ones, whose letter is not in use with any subscript or star."""
    wishes = [*wishes, *spare]
    letters = {letter_of(name) for name in taken}
    return next((name for name in wishes if letter_of(name) not in letters), fresh(wishes, taken))


def fresh(wishes: Iterable[str], taken: Collection[str]) -> str:
    """The first of some names that does not print like a name already taken, numbered if they all do."""
    wishes = list(wishes)
    printed = {spell(name).text for name in taken}
    numbered = (f"{wishes[0]}{k}" for k in count(2))
    return next(name for names in (wishes, numbered) for name in names if spell(name).text not in printed)
