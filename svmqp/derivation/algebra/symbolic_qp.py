"""A quadratic program in symbols. Each step of a derivation takes one to the next."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

from svmqp.derivation.algebra.expressions import SCALAR, Expr, Factor, Term, inverse, product, split_prefix
from svmqp.display.typesetting import spell

Relation = Literal["≥", "≤", "="]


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
        if self.equality or len(found) != 1:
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


def scale_of(single: Expr) -> Expr:
    """The number and the known scalars that multiply a single term."""
    ((term, coefficient),) = single.terms.items()
    known = tuple(item for item in term.scalars if not any(factor.unknown for factor in item[0]))
    return Expr(SCALAR, [(Term(known, ()), coefficient)])


def bare(single: Expr) -> Expr:
    """A single term without its scale."""
    return single * inverse(scale_of(single))


def fresh(wishes: Iterable[str], taken: Collection[str]) -> str:
    """The first of some names that does not print like a name already taken, numbered if they all do."""
    wishes = list(wishes)
    printed = {spell(name).text for name in taken}
    numbered = (f"{wishes[0]}{k}" for k in count(2))
    return next(name for names in (wishes, numbered) for name in names if spell(name).text not in printed)
