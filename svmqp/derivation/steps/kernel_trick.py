"""Replace XᵀX by the Gram matrix K. The trick applies when that leaves no X in the dual.

See Boser, Guyon and Vapnik, "A training algorithm for optimal margin classifiers" (1992).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from svmqp.derivation.algebra.expressions import Chain, Expr, Factor, Term, product
from svmqp.derivation.algebra.printing import operand, relation, show
from svmqp.derivation.algebra.symbolic_qp import SymbolicQP, bare
from svmqp.derivation.parsing.inputs import Input, InputTable
from svmqp.derivation.steps.step import Line, Step, program_lines
from svmqp.display.typesetting import Math, spell, symbols, times, words

Grams = Mapping[Factor, Factor]  # from a matrix of points to its Gram matrix


def grams_of(inputs: InputTable, points: Iterable[Input]) -> dict[Factor, Factor]:
    names = {item.name for item in points}
    return {
        inputs[item.gram_of].factor: item.factor for item in inputs.values() if item.gram_of and item.gram_of in names
    }


def kernelized(program: SymbolicQP, grams: Grams) -> SymbolicQP:
    def replace(chain: Chain) -> Expr:
        result: list[Factor] = []
        for factor in chain:
            if factor in grams and result and result[-1] == factor.T:
                result[-1] = grams[factor]
            else:
                result.append(factor)
        return product(result)

    return program.map(lambda expression: expression.rewrite(replace))


def factors_of(program: SymbolicQP) -> set[Factor]:
    parts = [
        program.rest,
        *(c.surplus for c in program.constraints),
        *(p for square in program.squares for p in square),
    ]
    return set().union(*(part.factors() for part in parts))


def replaceable(dual: SymbolicQP, grams: Grams) -> dict[Factor, Factor]:
    """The matrices of points that occur in the dual, and only through their inner products."""
    gone = factors_of(dual) - factors_of(kernelized(dual, grams))
    return {X: K for X, K in grams.items() if X in gone}


def kernel_step(dual: SymbolicQP, inputs: InputTable, grams: Grams, recovery: Mapping[Factor, Expr]) -> Step:
    """The dual with K in place of XᵀX, and the terms in which points remain."""
    replaced = replaceable(dual, grams)
    # The rows of any oblong matrix may be points, such as a second class or unlabelled examples.
    oblong = [item.factor for item in inputs.values() if len(set(item.sizes)) == 2]
    stuck = [X for X in oblong if X in factors_of(dual) and X not in replaced]
    sentences, lines = [], []
    if replaced:
        sentences.append("The points occur only in inner products, so any kernel can supply them.")
        lines += [Line(Math(), show(product([X.T, X])) + symbols(" → ") + spell(K.name)) for X, K in replaced.items()]
        lines += program_lines(kernelized(dual, replaced))
        scores = [line for v, value in recovery.items() if (line := _score(v, value, replaced))]
        if scores:
            sentences.append("For a new point x, k(x) holds its kernel values with the training points.")
        lines += scores
    if stuck:
        sentences.append(_why_stuck(dual, stuck, partly=bool(replaced)))
        lines += [Line(words("holds points:"), formula) for formula in _obstacles(dual, grams, stuck)]
    if not sentences:
        has_gram = any(factor.gram for factor in factors_of(dual))
        sentences.append("The dual is already in terms of a Gram matrix." if has_gram else "The dual holds no points.")
    return Step("Kernel trick", " ".join(sentences), tuple(lines))


def _why_stuck(dual: SymbolicQP, stuck: list[Factor], partly: bool) -> str:
    """A kernel form exists if no rotation of the feature space changes the dual's value."""
    subject = "the other points" if partly else "the points"
    features = {X.rows if X.cols == "n" else X.cols for X in stuck}
    on_features = [f for f in factors_of(dual) if {f.rows, f.cols} & features and not (f.unknown or f.inverted)]
    bounds_coordinates = any(not c.equality and c.surplus.shape[0] in features for c in dual.constraints)
    if len(features) == 1 and set(on_features) <= set(stuck) and not bounds_coordinates:
        return (
            f"The dual's value depends on {subject} only through their inner products, so it has a kernel form. But "
            "putting one Gram matrix for the products within one set of points does not reach it. To use a kernel "
            "here, pass its explicit features."
        )
    return f"The kernel trick does not apply to the dual as it stands: {subject} remain, outside any Gram matrix."


def _score(variable: Factor, value: Expr, grams: Grams) -> Line | None:
    """wᵀx = k(x)ᵀu, when w = X·u."""
    starts = {term.chain[:1] for term in value.terms}
    X = next((X for X in grams if starts == {(X,)} and X.name == "X"), None)
    if X is None:
        return None
    u = Expr((X.cols, "1"), [(Term(term.scalars, term.chain[1:]), c) for term, c in value.terms.items()])
    is_plain_product = len(u) == 1 and bare(u) == u and not any(term.scalars for term in u.terms)
    weights = show(u) if is_plain_product else operand(u)
    kernel_values = Math("k(x)", "k(x)").transposed()
    return Line(
        words("and"), spell(variable.name).transposed() + Math("x = ", " x = ") + times([kernel_values, weights])
    )


def _obstacles(dual: SymbolicQP, grams: Grams, stuck: list[Factor]) -> list[Math]:
    after = kernelized(dual, grams)
    terms = [show(single) for single in after.objective if single.factors() & set(stuck)]
    return terms + [relation(c) for c in after.constraints if c.surplus.factors() & set(stuck)]
