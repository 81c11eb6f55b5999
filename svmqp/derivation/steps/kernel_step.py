"""Show the dual in its kernel form, or say what keeps it from having one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from svmqp.derivation.algebra.expressions import Expr, Term, product
from svmqp.derivation.algebra.factors import Factor
from svmqp.derivation.algebra.printing import show
from svmqp.derivation.algebra.styles import MatrixStyle, SumStyle, sum_sign
from svmqp.derivation.parsing.parser import ParsedPrimal
from svmqp.derivation.steps.kernel_trick import KernelForm, PointSets, kernelized
from svmqp.derivation.steps.step import Line, Step, program_lines, where
from svmqp.display.typesetting import Math, Signed, spell, symbols, times, total, words

TITLE = "Kernel trick"
BY_FEATURES = (
    "Rotating the points, or adding features that are zero, left the optimum as it was on every test instance. So any "
    "kernel can supply them: take for the points the columns of the square root of its Gram matrix."
)
HIDDEN = (
    "The kernel trick is not tried, because a constant that has no formula in the arguments hides the points. Compute "
    "it outside the function, and pass it as an argument that params declares."
)


def kernel_step(
    form: KernelForm, parsed: ParsedPrimal, recovery: Mapping[Factor, Expr], by_features: bool, style: MatrixStyle
) -> Step:
    """The dual with K in place of XᵀX, and the terms in which points remain."""
    if by_features:
        return Step(TITLE, BY_FEATURES, (Line(Math(), Math("X → K^½", r"X \to K^{1/2}")),))
    factors = form.program.factors()
    # The rows of any oblong matrix may be points, such as a second class or unlabelled examples.
    stuck = [item.factor for item in parsed.inputs.values() if len(set(item.sizes)) == 2 and item.factor in factors]
    asked = parsed.inputs.asked_by(parsed.function)
    if any(letter.hides_points for letter in parsed.letters) and not any(item.gram_of for item in asked):
        return Step(TITLE, HIDDEN if any(item.points for item in asked) else "The primal takes no points.")
    sentences, lines = [], []
    if form.spaces:
        sentences.append("The points occur only in inner products, so any kernel can supply them.")
        lines += [Line(Math(), _replacement(space)) for space in form.spaces]
        if any(len(space.sets) > 1 for space in form.spaces):
            sentences.append("The sets of points are numbered as one, and a subscript says which set is meant.")
        if form.spanned:
            sentences.append("A vector of the feature space does best as a combination of the points.")
            lines += [Line(words("let"), style.equation(product([v]), value)) for v, value in form.spanned]
        lines += program_lines(form.program, style)
        scores = [line for v, value in recovery.items() if (line := _score(v, value, form, style))]
        if scores and isinstance(style, SumStyle):
            sentences.append("The kernel also gives the score of a new point $x$.")
        elif scores:
            sentences.append("For a new point x, k(x) holds its kernel values with the training points.")
        lines += scores
    if stuck:
        subject = "the other points" if form.spaces else "the points"
        sentences.append(
            f"The kernel trick does not apply to the dual as it stands: {subject} remain, outside any Gram matrix."
        )
        lines += where(_obstacles(form, parsed, stuck, style), lead="as in")
    if not sentences:
        has_gram = any(factor.gram for factor in factors)
        sentences.append("The dual is already in terms of a Gram matrix." if has_gram else "The dual holds no points.")
    return Step(TITLE, " ".join(sentences), tuple(lines))


def _replacement(space: PointSets) -> Math:
    return show(product([space.points.T, space.points])) + symbols(" → ") + spell(space.gram.name)


def _score(variable: Factor, value: Expr, form: KernelForm, style: MatrixStyle) -> Line | None:
    """wᵀx = k(x)ᵀu, when w = X·u."""
    found = form.weights(value)
    if found is None or found[0].sets[0].name.startswith("X_"):
        return None
    space, u = found
    sets = [
        (item.name, product([space.selector(item).T]) * u.where(_starts_with(space.selector(item))))
        for item in space.sets
    ]
    parts = [_weighted(weights, name, style) for name, weights in (sets if len(sets) > 1 else [("", u)]) if weights]
    return Line(words("and"), spell(variable.name).transposed() + Math("x = ", " x = ") + total(parts))


def _starts_with(factor: Factor) -> Callable[[Term], bool]:
    return lambda term: term.chain[0] == factor


def _weighted(u: Expr, points: str, style: MatrixStyle) -> Signed:
    """k(x)ᵀu, for all the training points or for one set of them."""
    is_plain = len(style.terms(u)) == 1 and not style.terms(u)[0][0] and not any(term.scalars for term in u.terms)
    weights = style.show(u) if is_plain and "Σ" not in style.show(u).text else style.show(u).bracketed()
    if isinstance(style, SumStyle):
        return False, sum_sign("i", [points] if points else []) + " " + weights + Math(" k(xᵢ, x)", r"\,k(x_{i}, x)")
    return False, times([((spell("k").lowered(points) if points else spell("k")) + "(x)").transposed(), weights])


def _obstacles(form: KernelForm, parsed: ParsedPrimal, stuck: list[Factor], style: MatrixStyle) -> list[Math]:
    after = kernelized(replace(form.program, rest=form.program.objective, squares=()), parsed.inputs.grams)
    terms = [style.show(single) for single in after.objective if single.factors() & set(stuck)]
    return terms + [style.relation(c) for c in after.constraints if c.surplus.factors() & set(stuck)]
