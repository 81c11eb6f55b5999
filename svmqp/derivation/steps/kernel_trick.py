"""Replace XᵀX by the Gram matrix K. The trick applies when that leaves no X in the dual.

Three rewritings come first, and none changes the optimal value:

- Several sets of points with the same features are taken side by side, as one.
- An unknown with one entry for each feature is a combination X·β of the points, if no rotation of the features changes
  the dual. An equality between such vectors holds if it holds after multiplying by Xᵀ. This is the representer theorem.
- (I + X·A·Xᵀ)⁻¹X = X(I + A·XᵀX)⁻¹.

See Boser, Guyon and Vapnik, "A training algorithm for optimal margin classifiers" (1992), and Schölkopf, Herbrich and
Smola, "A generalized representer theorem" (2001).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from scipy import sparse

from svmqp.derivation.algebra.expressions import Expr, Term, identity, inverse, product, root_of
from svmqp.derivation.algebra.factors import Chain, Factor, FactorKind
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, fresh, new_letter
from svmqp.derivation.parsing.inputs import Data, Input, InputTable

Grams = Mapping[Factor, Factor]  # from a matrix of points to its Gram matrix


class PointSets(NamedTuple):
    """The ``sets`` of points that share their features, as the columns of one matrix, and its Gram matrix."""

    sets: tuple[Input, ...]
    points: Factor
    gram: Factor

    @classmethod
    def of(cls, sets: list[Input], inputs: InputTable) -> PointSets:
        own_gram = next((item for item in inputs.values() if item.gram_of == sets[0].name), None)
        if len(sets) == 1 and own_gram:
            return cls((sets[0],), sets[0].factor, own_gram.factor)
        size = "+".join(item.sizes[0] for item in sets)
        points = Factor(
            FactorKind.DATA, "|".join(item.name + ("" if item.points else "ᵀ") for item in sets), sets[0].sizes[1], size
        )
        name = fresh(["K_all" if len(sets) > 1 else f"K_{sets[0].name}"], inputs)
        return cls(tuple(sets), points, Factor(FactorKind.DATA, name, size, size, gram=True))

    @property
    def is_plain(self) -> bool:
        """Whether it is one argument, such as X, with a Gram matrix that a function can ask for."""
        return self.points == self.sets[0].factor

    def selector(self, item: Input) -> Factor:
        return Factor(FactorKind.DATA, f"S[{item.name}]", self.points.cols, item.sizes[0], subset=item.name)

    def joined(self, expression: Expr) -> Expr:
        """An expression with each set written as some of the columns of ``points``."""
        values = {}
        for item in () if self.is_plain else self.sets:
            columns = product([self.points, self.selector(item)] if len(self.sets) > 1 else [self.points])
            values[item.factor] = columns if item.points else columns.T
        return expression.substitute(values, inside_inverses=True)

    def symbols(self, data: Data) -> Data:
        """The number of all the points, and the selector of each set."""
        ends = list(accumulate((data[item.sizes[0]] for item in self.sets), initial=0))
        unit = sparse.eye_array(ends[-1], format="csc")
        selectors = {
            self.selector(item).name: unit[:, a:b] for item, (a, b) in zip(self.sets, pairwise(ends), strict=True)
        }
        return selectors | {self.points.cols: ends[-1]}


@dataclass(frozen=True)
class KernelForm:
    """A dual with a Gram matrix for the points of the ``spaces``. ``spanned`` has what each unknown vector became."""

    program: SymbolicQP
    spaces: tuple[PointSets, ...] = ()
    spanned: tuple[tuple[Factor, Expr], ...] = ()

    @classmethod
    def of(cls, dual: SymbolicQP, spaces: Iterable[PointSets], taken: Collection[str]) -> KernelForm:
        """The form that replaces the points of as many spaces as it can."""
        form = cls(dual)
        for space in spaces:
            program = form.program.map(space.joined)
            if space.points not in program.factors():
                continue
            spanned: dict[Factor, Expr] = {}
            if rotation_invariant(program, space):
                program, spanned = _in_the_span(program, space.points, [*taken, *(u.name for u in program.unknowns)])
            program = kernelized(program, {space.points: space.gram})
            if space.points not in program.factors():
                form = cls(program, (*form.spaces, space), (*form.spanned, *spanned.items()))
        return form

    @property
    def features(self) -> list[str]:
        """The sizes of the feature spaces that are gone."""
        return [space.points.rows for space in self.spaces]

    def rewritten(self, formula: Expr) -> Expr:
        """A formula in the dual's unknowns, in this form's unknowns and Gram matrices."""
        for space in self.spaces:
            formula = space.joined(formula)
        grams = {space.points: space.gram for space in self.spaces}
        return formula.substitute(dict(self.spanned)).rewrite(lambda chain: _with_grams(chain, grams))

    def weights(self, formula: Expr) -> tuple[PointSets, Expr] | None:
        """The points X and the u in this form's unknowns for which a formula in the dual's is X·u, if there are any."""
        value = self.rewritten(formula)
        return next(((space, u) for space in self.spaces if (u := _after(space.points, value))), None)


def spaces_of(inputs: InputTable, asked: Collection[Input]) -> list[PointSets]:
    """A function that takes both X and K may mean K to be another kernel, so that XᵀX must stay as it is."""
    with_own_gram = {item.gram_of for item in asked}
    sets = ([item for item in items if item in asked] for items in inputs.spaces.values())
    return [
        PointSets.of(items, inputs) for items in sets if items and not with_own_gram & {item.name for item in items}
    ]


def kernelized(program: SymbolicQP, grams: Grams) -> SymbolicQP:
    return program.map(lambda expression: expression.rewrite(lambda chain: _with_grams(chain, grams)))


def rotation_invariant(program: SymbolicQP, space: PointSets) -> bool:
    """Whether nothing but the points and the unknowns has an entry for each feature, and none is looked at singly."""
    features = space.points.rows
    for factor in program.factors():
        if factor.kind == FactorKind.ATOM:
            if any(part.shape[0] == features for part in factor.arguments) and not _is_euclidean(factor):
                return False
        elif features in (factor.rows, factor.cols, factor.name) and not (
            factor.unknown or factor.inverted or factor == space.points
        ):
            return False
    return not any(not c.equality and c.surplus.shape[0] == features for c in program.constraints)


def _is_euclidean(atom: Factor) -> bool:
    """Whether an atom depends on each vector in it only through its length."""
    return atom.rows == "1" and (atom.name in ("square", "square over") or (atom.name, atom.order) == ("norm", 2))


def _in_the_span(program: SymbolicQP, X: Factor, taken: list[str]) -> tuple[SymbolicQP, dict[Factor, Expr]]:
    vectors = [unknown for unknown in program.unknowns if unknown.rows == X.rows]
    letter = new_letter(["beta", "alpha", "gamma"], taken)
    names = [letter] if len(vectors) == 1 else [f"{letter}{k + 1}" for k in range(len(vectors))]
    weights = {v: Factor(FactorKind.MULTIPLIER, name, X.cols, "1") for v, name in zip(vectors, names, strict=True)}
    values = {v: product([X, beta]) for v, beta in weights.items()}
    after = program.map(lambda expression: expression.substitute(values))

    def projected(constraint: Constraint) -> Constraint:
        return constraint.map(lambda side: product([X.T]) * side) if constraint.left.shape[0] == X.rows else constraint

    return replace(
        after,
        unknowns=tuple(weights.get(unknown, unknown) for unknown in after.unknowns),
        constraints=tuple(map(projected, after.constraints)),
        squares=tuple(square.factored() for square in after.squares),
    ), values


def _with_grams(chain: Chain, grams: Grams) -> Expr:
    for i, (left, right) in enumerate(pairwise(chain)):
        if right in grams and left == right.T:
            return _with_grams((*chain[:i], grams[right], *chain[i + 2 :]), grams)
        if right in grams and left.inverted and (pushed := _pushed_through(left.inverted, right, grams)):
            return _with_grams((*chain[:i], right), grams) * pushed * _rest(chain[i + 2 :], right.cols, grams)
    return product(_with_roots(factor, grams) if _is_euclidean(factor) else factor for factor in chain)


def _rest(chain: Chain, size: str, grams: Grams) -> Expr:
    return _with_grams(chain, grams) if chain else identity(size)


def _pushed_through(matrix: Expr, X: Factor, grams: Grams) -> Expr | None:
    """The N⁻¹ for which M⁻¹X = X·N⁻¹. It exists if M·X = X·N and M holds a multiple of the identity."""
    image = (matrix * product([X])).rewrite(lambda chain: _with_grams(chain, grams))
    N = _after(X, image)
    return inverse(N) if N and not all(term.chain for term in matrix.terms) else None


def _after(X: Factor, expression: Expr) -> Expr | None:
    """The U for which an expression is X·U, if each of its terms starts with X."""
    if {term.chain[:1] for term in expression.terms} != {(X,)}:
        return None
    return Expr((X.cols, expression.shape[1]), [(Term(t.scalars, t.chain[1:]), c) for t, c in expression.terms.items()])


def _with_roots(atom: Factor, grams: Grams) -> Factor:
    """‖X·u‖ = ‖K^½·u‖."""
    arguments = []
    for argument in atom.arguments:
        rooted = (root_of(product([K])) * u for X, K in grams.items() if (u := _after(X, argument)))
        arguments.append(next(rooted, argument))
    return atom._replace(arguments=tuple(arguments))
