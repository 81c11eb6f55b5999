"""Write expressions as a lecturer would, in plain text and in LaTeX at once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction

from svmqp.derivation.algebra.expressions import SCALAR, Chain, Expr, Factor, FactorKind, Term, split_prefix
from svmqp.derivation.algebra.symbolic_qp import Constraint
from svmqp.display.notation import GREEK, ONES
from svmqp.display.typesetting import Math, Signed, spell, symbols, times, total

LARGEST_DENOMINATOR = 64  # a number that needs a larger one is printed as a decimal
DECIMAL_DENOMINATORS = (10, 20, 25, 50)  # 3/10 was surely typed as 0.3
LARGEST_NUMERATOR = 10**6


def show(expression: Expr) -> Math:
    """An expression as a sum of products."""
    return total(terms(expression))


def operand(expression: Expr) -> Math:
    """An expression that is about to be multiplied or transposed, in brackets unless it is one symbol."""
    shown = show(expression)
    return shown.bracketed() if re.search(r"[ ·−½/ᵀ]|^\d+[^\d]", shown.text) else shown


def terms(expression: Expr) -> list[Signed]:
    """The terms of a sum, with those that start alike gathered, as in Diag(y)(Xᵀw + b·1). A positive one leads."""
    groups: dict[object, list[tuple[Term, Fraction]]] = {}
    for term, coefficient in expression.terms.items():
        groups.setdefault(_start(term, expression), []).append((term, coefficient))
    parts = []
    for group in groups.values():
        term, coefficient = _opened(group[0][0]), group[0][1]
        if len(group) == 1:
            body = _factors(term.chain) or ([] if expression.shape == SCALAR else [Math("I", "I")])
            parts.append(scaled(coefficient, term.scalars, body))
        elif expression.shape == SCALAR:
            rest = [(Term((), _opened(t).chain[-1:]), c / coefficient) for t, c in group]
            inner = show(Expr((term.chain[-1].rows, "1"), rest)).bracketed()
            parts.append(scaled(coefficient, term.scalars, [*_factors(term.chain[:-1]), inner]))
        else:
            shared = tuple(item for item in term.scalars if all(item in other.scalars for other, _ in group))
            leading = next((c for t, c in group if t.unknowns()), coefficient)
            number = leading if len({abs(c) for _, c in group}) == 1 else leading / abs(leading)
            rest = [(Term(tuple(i for i in t.scalars if i not in shared), t.chain), c / number) for t, c in group]
            prefix, column = split_prefix(Expr(expression.shape, rest))
            parts.append(scaled(number, shared, [show(prefix), show(column).bracketed()]))
    first = next((i for i, (negative, _) in enumerate(parts) if not negative), 0)
    return parts[first:] + parts[:first]


def quadratic(inner: Expr, middle: Expr) -> list[Signed]:
    """innerᵀ·middle·inner, unexpanded."""
    if len(inner) == 1 and len(middle) == 1:
        return terms(inner.T * middle * inner)
    vector = operand(inner)
    negative = next(iter(middle.terms.values())) < 0
    if len(middle) > 1:
        shared = abs(next(iter(middle.terms.values())))
        matrix = show(middle * (-1 / shared if negative else 1 / shared)).bracketed()
        scale, term, between = -shared if negative else shared, Term((), ()), [matrix]
    else:
        ((term, scale),) = middle.terms.items()
        between = _factors(term.chain)
    body = [*between, vector.power(2)] if inner.shape == SCALAR else [vector.transposed(), *between, vector]
    return [scaled(scale, term.scalars, body)]


def scaled(coefficient: Fraction, scalars: Iterable[tuple[Chain, int]], body: list[Math]) -> Signed:
    """A product with its numbers and parameters gathered in one fraction in front."""
    size = abs(coefficient)
    above: list[Math] = []
    below: list[Math] = []
    unknowns: list[Math] = []
    for atom, power in scalars:
        if atom[0].inverted and len(atom) == 1:
            symbol, power = show(atom[0].inverted).bracketed(), -power
        else:
            symbol = times(_factors(atom)).bracketed() if len(atom) > 1 else spell(atom[0].name)
        side = unknowns if any(factor.unknown for factor in atom) else above if power > 0 else below
        side.append(symbol.power(abs(power)))
    body = unknowns + body
    if (
        size.denominator > LARGEST_DENOMINATOR
        or size.denominator in DECIMAL_DENOMINATORS
        or size.numerator > LARGEST_NUMERATOR
    ):
        digits, _, exponent = f"{float(size):.12g}".partition("e")
        latex = rf"{digits}\cdot 10^{{{int(exponent)}}}".removeprefix(r"1\cdot ") if exponent else digits
        above.insert(0, Math(f"{float(size):.12g}", latex))
    else:
        if size.numerator > 1 or (not above and (below or size.denominator > 1 or not body)):
            above.insert(0, Math() + str(size.numerator))
        if size.denominator > 1:
            below.insert(0, Math() + str(size.denominator))
    if not below:
        return coefficient < 0, times(above + body)
    below.sort(key=lambda symbol: (not symbol.text.isdigit(), symbol.text not in GREEK))  # as in 2νn
    top, bottom = times(above), times(below)
    divisor = bottom.text if len(below) == 1 else f"({bottom.text})"
    text, latex = f"{top.text}/{divisor}", rf"\frac{{{top.latex}}}{{{bottom.latex}}}"
    if not body:
        return coefficient < 0, Math(text, latex)
    shown = times([Math("½" if text == "1/2" else f"({text})", latex), *body])
    if top.text == "1" and not divisor.isdigit():  # on one line, λᵀλ/(2C) is plainer than (1/(2C))·λᵀλ
        shown = Math(f"{times(body).text}/{divisor}", shown.latex)
    return coefficient < 0, shown


def relation(constraint: Constraint) -> Math:
    """A constraint, such as λ ≤ C."""
    return (
        _side(constraint.left, constraint) + symbols(f" {constraint.relation} ") + _side(constraint.right, constraint)
    )


def relations(constraints: Iterable[Constraint]) -> list[tuple[Math, str | None]]:
    """Each constraint with its label. Two bounds on one expression are joined, as in 0 ≤ λ ≤ C."""
    waiting, shown = list(constraints), []
    while waiting:
        first = waiting.pop(0)
        other = next((c for c in waiting if c.left == first.left and {c.relation, first.relation} == {"≥", "≤"}), None)
        if other is None:
            shown.append((relation(first), first.label))
            continue
        waiting.remove(other)
        lower, upper = (first, other) if first.relation == "≥" else (other, first)
        shown.append((_side(lower.right, lower) + symbols(" ≤ ") + relation(upper), None))
    return shown


def _side(side: Expr, constraint: Constraint) -> Math:
    """In a bound, a multiple of the vector of ones is written as the number."""
    uniform = all([factor.kind for factor in term.chain] == [FactorKind.ONES] for term in side.terms)
    if uniform and not constraint.equality and side == side.constant():
        return show(Expr(SCALAR, [(term._replace(chain=()), c) for term, c in side.terms.items()]))
    return show(side)


def _start(term: Term, expression: Expr) -> object:
    """What a term must share with others to be gathered with them. If it is the term itself, it stands alone."""
    if expression.shape == SCALAR:
        opened = _opened(term)
        is_linear_form = len(term.unknowns()) == 1 and len(opened.chain) > 1
        return (opened.scalars, opened.chain[:-1]) if is_linear_form else term
    is_product = len(term.chain) > 1 and expression.shape[1] == "1"
    worth_gathering = any(len(other.chain) > 2 or other.unknowns() for other in expression.terms)
    return term.chain[0] if is_product and worth_gathering else term


def _opened(term: Term) -> Term:
    """A scalar term, with its one product of unknowns put where the chain of a vector would be."""
    products = [item for item in term.scalars if len(item[0]) > 1 and item[1] == 1]
    products = [item for item in products if any(f.unknown for f in item[0]) or not term.unknowns()]
    if term.chain or len(products) != 1:
        return term
    return Term(tuple(item for item in term.scalars if item != products[0]), products[0][0])


def _factors(chain: Chain) -> list[Math]:
    """The symbols of a product, where Diag(v)·1 is just v."""
    spread: list[Factor] = []
    for factor in chain:
        spread += [factor._replace(power=1)] * factor.power if factor.power > 1 else [factor]
    shown: list[Math | None] = [_symbol(factor) for factor in spread]
    for i, factor in sorted(enumerate(spread), key=lambda item: item[1].transposed):
        j = i + 1 if factor.transposed else i - 1
        if factor.kind == FactorKind.ONES and 0 <= j < len(spread) and shown[j]:
            neighbour = spread[j]
            if neighbour.kind == FactorKind.DIAGONAL and neighbour.power == 1:
                vector = spell(neighbour.name)
                shown[i], shown[j] = vector.transposed() if factor.transposed else vector, None
    return [symbol for symbol in shown if symbol]


def _symbol(factor: Factor) -> Math:
    if factor.inverted:
        return operand(factor.inverted).power(-1)
    symbol = Math("1", ONES) if factor.kind == FactorKind.ONES else spell(factor.name)
    if factor.kind == FactorKind.DIAGONAL:
        return (symbols("Diag(") + symbol + ")").power(factor.power)
    return symbol.transposed() if factor.transposed else symbol
