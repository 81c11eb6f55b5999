"""The classes of the points: each value of a vector such as y has a size n₊, an indicator 1₊ and a selector S₊."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmqp.derivation.algebra.expressions import Expr, Term, product
from svmqp.derivation.algebra.factors import Factor, FactorKind
from svmqp.derivation.algebra.symbolic_qp import Constraint, unknowns


class Subset(NamedTuple):
    """The entries at which ``vector``, the symbol of a data vector, equals ``value``."""

    vector: Factor
    value: float

    @property
    def mark(self) -> str:
        """The subscript that stands for the subset."""
        if self.vector.name != "y":
            return f"{self.vector.name}={self.value:g}"
        return ("+" if self.value > 0 else "-") if self.vector.labels else f"{self.value:g}"

    @property
    def size(self) -> str:
        return f"{self.vector.rows}[{self.mark}]"

    @property
    def indicator(self) -> Factor:
        whole = self.vector.rows
        return Factor(FactorKind.DIAGONAL, f"1[{self.mark}]", whole, whole, subset=self.mark)

    @property
    def selector(self) -> Factor:
        return Factor(FactorKind.DATA, f"S[{self.mark}]", self.vector.rows, self.size, subset=self.mark)

    def values(self, vector: np.ndarray) -> dict[str, Any]:
        """The size, the indicator and the selector on some data."""
        inside = np.asarray(vector) == self.value
        selector = sparse.eye_array(len(inside), format="csc")[:, np.flatnonzero(inside)]
        return {self.size: int(inside.sum()), self.indicator.name: inside * 1.0, self.selector.name: selector}

    def restricted(self, column: Expr) -> Expr:
        """The entries of a column that lie in the subset, where the vector and each of its indicators is a number."""
        siblings = self.mark.rpartition("=")[0]
        result = Expr((self.size, "1"))
        for term, coefficient in column.terms.items():
            kept = list(term.chain)
            for factor in term.chain:
                if factor.kind != FactorKind.DIAGONAL:
                    break
                if factor.indicates and factor.subset.rpartition("=")[0] == siblings:
                    kept.remove(factor)
                    coefficient = coefficient if factor == self.indicator else coefficient * 0
                elif factor == self.vector and factor.labels:
                    kept.remove(factor)
                    coefficient = coefficient * int(self.value)
            rest = Expr(column.shape, [(Term(term.scalars, tuple(kept)), coefficient)])
            result = result + product([self.selector.T]) * rest
        return result


def split_bounds(constraints: Iterable[Constraint], subsets: Collection[Subset]) -> list[Constraint]:
    """Write the bounds on an unknown class by class, if one of them depends on the class or holds only for one."""
    constraints = list(constraints)
    vectors = {}
    for constraint in constraints:
        factors = constraint.surplus.factors()
        several = sum(factor.indicates for factor in factors) > 1
        for subset in subsets:
            by_class = subset.selector in factors or (several and subset.indicator in factors)
            if by_class and (u := _bounded(constraint)):
                vectors[u] = subset.vector
    result = []
    for constraint in constraints:
        u = _bounded(constraint)
        classes = [s for s in subsets if u and vectors.get(u) == s.vector and s.vector.rows == constraint.left.shape[0]]
        result += [constraint.map(subset.restricted) for subset in classes] or [constraint]
    return result


def _bounded(constraint: Constraint) -> Factor | None:
    """The unknown, if a constraint is a bound on its entries or on those of one class."""
    varying = constraint.surplus - constraint.surplus.constant()
    if constraint.equality or len(varying) != 1:
        return None
    (term,) = varying.terms
    is_bound = bool(term.chain) and term.chain[-1].unknown and all(factor.selects for factor in term.chain[:-1])
    return unknowns(varying)[0] if is_bound else None
