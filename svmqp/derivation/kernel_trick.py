"""Replace XᵀX by the Gram matrix K. The trick applies when that leaves no X in the dual."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from svmqp.derivation.algebra import Chain, Expr, Factor, Term, product
from svmqp.derivation.inputs import Input, Inputs
from svmqp.derivation.notation import Math, operand, show, spell, times
from svmqp.derivation.program import Program
from svmqp.derivation.steps import Line, Step, program_lines, relation, words

Grams = Mapping[Factor, Factor]  # from a matrix of points to its Gram matrix


def grams_of(inputs: Inputs, points: Iterable[Input]) -> dict[Factor, Factor]:
    names = {item.name for item in points}
    return {
        inputs[item.gram_of].factor: item.factor for item in inputs.values() if item.gram_of and item.gram_of in names
    }


def kernelized(program: Program, grams: Grams) -> Program:
    def replace(chain: Chain) -> Expr:
        result: list[Factor] = []
        for factor in chain:
            if factor in grams and result and result[-1] == factor.T:
                result[-1] = grams[factor]
            else:
                result.append(factor)
        return product(result)

    return program.map(lambda expression: expression.rewrite(replace))


def factors_of(program: Program) -> set[Factor]:
    parts = [
        program.rest,
        *(c.surplus for c in program.constraints),
        *(p for square in program.squares for p in square),
    ]
    return set().union(*(part.factors() for part in parts))


def replaceable(dual: Program, grams: Grams) -> dict[Factor, Factor]:
    """The matrices of points that occur in the dual, and only through their inner products."""
    gone = factors_of(dual) - factors_of(kernelized(dual, grams))
    return {X: K for X, K in grams.items() if X in gone}


def kernel_step(dual: Program, grams: Grams, recovery: Mapping[Factor, Expr]) -> Step:
    replaced = replaceable(dual, grams)
    stuck = [X for X in grams if X in factors_of(dual) and X not in replaced]
    sentences, lines = [], []
    if replaced:
        sentences.append("The points occur only in inner products, so any kernel can supply them.")
        lines += [
            Line(Math(), show(product([X.T, X])) + Math(" → ", r" \to ") + spell(K.name)) for X, K in replaced.items()
        ]
        lines += program_lines(kernelized(dual, replaced))
        scores = [line for v, value in recovery.items() if (line := _score(v, value, replaced))]
        if scores:
            sentences.append("For a new point x, k(x) holds its kernel values with the training points.")
        lines += scores
    if stuck:
        start = "It does not apply to the other points" if replaced else "The kernel trick does not apply"
        sentences.append(f"{start}: the dual needs their coordinates, and not only their inner products.")
        lines += [Line(words("needs coordinates:"), formula) for formula in _obstacles(dual, grams, stuck)]
    if not sentences:
        has_gram = any(factor.gram for factor in factors_of(dual))
        sentences.append("The dual is already in terms of a Gram matrix." if has_gram else "The dual holds no points.")
    return Step("Kernel trick", " ".join(sentences), tuple(lines))


def _score(variable: Factor, value: Expr, grams: Grams) -> Line | None:
    """wᵀx = k(x)ᵀu, when w = X·u."""
    starts = {term.chain[:1] for term in value.terms}
    X = next((X for X in grams if starts == {(X,)} and X.name == "X"), None)
    if X is None:
        return None
    u = Expr((X.cols, "1"), [(Term(term.scalars, term.chain[1:]), c) for term, c in value.terms.items()])
    weights = (
        show(u) if len(u) == 1 and next(iter(u.terms.values())) == 1 and not next(iter(u.terms)).scalars else operand(u)
    )
    kernel_values = Math("k(x)", "k(x)").transposed()
    return Line(
        words("and"), spell(variable.name).transposed() + Math("x = ", " x = ") + times([kernel_values, weights])
    )


def _obstacles(dual: Program, grams: Grams, stuck: list[Factor]) -> list[Math]:
    after = kernelized(dual, grams)
    terms = [show(single) for single in after.objective if single.factors() & set(stuck)]
    return terms + [relation(c) for c in after.constraints if c.surplus.factors() & set(stuck)]
