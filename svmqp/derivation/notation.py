"""Write expressions as a lecturer would, in plain text and in LaTeX at once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from svmqp.derivation.algebra import SCALAR, Chain, Expr, Factor, Kind, Term, split_prefix

_GREEK_NAMES = "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθκλμνξπρστφχψω", strict=True))
ALIASES = {"lam": "lambda", "lamb": "lambda", "lmbda": "lambda", "lambd": "lambda", "eps": "epsilon"}
ALIASES |= {letter: name for name, letter in GREEK.items()}
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
ESCAPES = {c: "\\" + c for c in "_#%&${} "} | {c: "{" + c + "}" for c in "<>-*[]"}
ESCAPES |= {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "`": "'"}


@dataclass(frozen=True)
class Math:
    """A formula in both notations. A plain string added to it is the same in both."""

    text: str = ""
    latex: str = ""

    def __add__(self, other: Math | str) -> Math:
        other = Math(other, other) if isinstance(other, str) else other
        return Math(self.text + other.text, self.latex + other.latex)

    def __bool__(self) -> bool:
        return bool(self.text)

    def join(self, parts: Iterable[Math]) -> Math:
        parts = list(parts)
        return Math(self.text.join(part.text for part in parts), self.latex.join(part.latex for part in parts))

    def bracketed(self) -> Math:
        return Math(f"({self.text})", rf"\left({self.latex}\right)")

    def raised(self, text: str, latex: str) -> Math:
        base = "{" + self.latex + "}" if re.search(r"\^\{[^{}]*\}$", self.latex) else self.latex
        return Math(self.text + text, f"{base}^{{{latex}}}")

    def transposed(self) -> Math:
        return self.raised("ᵀ", r"\top")

    def power(self, exponent: int) -> Math:
        return self if exponent == 1 else self.raised(str(exponent).translate(SUPERSCRIPTS), str(exponent))


RELATIONS = {"≥": Math(" ≥ ", r" \ge "), "≤": Math(" ≤ ", r" \le "), "=": Math(" = ", " = ")}
COMMA = Math(", ", r",\ ")
Signed = tuple[bool, Math]  # whether a term is negative, and its magnitude


def verbatim(name: str) -> Math:
    """A name that the user chose, as text that neither LaTeX nor HTML will act on."""
    name = "".join(c if c.isprintable() else " " for c in name)
    return Math(name, r"\mathrm{" + "".join(ESCAPES.get(c, c) for c in name) + "}")


def spell(name: str) -> Math:
    """The symbol for a name: lam is λ, alpha_star is α*, s1 is s₁, and a longer word stays a word."""
    match = re.fullmatch(r"([^\W\d_]+?)(?:_?(\d+)|_(?!star)([A-Za-z]+))??(_?star)?_?", name)
    base = ALIASES.get(match[1], match[1]) if match else ""
    if not match or not (base in GREEK or (len(base) == 1 and base.isascii())):
        return verbatim(name)
    command = "varepsilon" if base == "epsilon" else base
    symbol = Math(GREEK[base], "\\" + command) if base in GREEK else Math(base, base)
    if match[2]:
        symbol += Math(match[2].translate(SUBSCRIPTS), f"_{{{match[2]}}}")
    if match[3]:
        symbol += Math(f"_{match[3]}", rf"_{{\mathrm{{{match[3]}}}}}")
    return symbol.raised("*", r"\ast") if match[4] else symbol


def show(expression: Expr) -> Math:
    return total(terms(expression))


def operand(expression: Expr) -> Math:
    """An expression that is about to be multiplied or transposed, in brackets unless it is one symbol."""
    shown = show(expression)
    return shown.bracketed() if re.search(r"[ ·−½/ᵀ]|^\d+[^\d]", shown.text) else shown


def total(parts: Iterable[Signed]) -> Math:
    result = Math()
    for negative, magnitude in parts:
        if result:
            result += Math(" − ", " - ") if negative else " + "
        elif negative:
            result = Math("−", "-")
        result += magnitude
    return result or Math("0", "0")


def terms(expression: Expr) -> list[Signed]:
    """The terms of a sum, with those that start alike gathered, as in Diag(y)(Xᵀw + b·1). A positive one leads."""
    groups: dict[object, list[tuple[Term, Fraction]]] = {}
    for term, coefficient in expression.terms.items():
        opened = _opened(term)
        if expression.shape == SCALAR:
            key: object = (
                (opened.scalars, opened.chain[:-1]) if len(term.unknowns()) == 1 and opened.chain[1:] else term
            )
        else:
            is_product = len(term.chain) > 1 and expression.shape[1] == "1"
            key = (
                term.chain[0]
                if is_product and any(len(other.chain) > 2 or other.unknowns() for other in expression.terms)
                else term
            )
        groups.setdefault(key, []).append((term, coefficient))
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
    if size.denominator > 64 or size.denominator in (10, 20, 25, 50) or size.numerator > 10**6:
        digits, _, exponent = f"{float(size):.12g}".partition("e")
        latex = rf"{digits}\cdot 10^{{{int(exponent)}}}".removeprefix(r"1\cdot ") if exponent else digits
        above.insert(0, Math(f"{float(size):.12g}", latex))
    else:
        if size.numerator > 1 or (not above and (below or size.denominator > 1 or not body)):
            above.insert(0, Math() + str(size.numerator))
        if size.denominator > 1:
            below.insert(0, Math() + str(size.denominator))
    if below:
        top, bottom = times(above), times(below)
        text = f"{top.text}/{bottom.text if len(below) == 1 else f'({bottom.text})'}"
        above = [
            Math(
                text if not body else "½" if text == "1/2" else f"({text})", rf"\frac{{{top.latex}}}{{{bottom.latex}}}"
            )
        ]
    return coefficient < 0, times(above + body)


def times(factors: Iterable[Math]) -> Math:
    """A product, with a dot or a thin space only where the factors would otherwise run together."""
    result = Math()
    for factor in factors:
        if result:
            transposed, opens = result.text.endswith("ᵀ"), factor.text.startswith("(")
            number = (result.text == "½" or result.text.isdigit()) and not factor.text[0].isdigit()
            touching = transposed or number or (opens and result.text.endswith(")"))
            spaced = transposed or number or opens or factor.text.startswith("Diag(")
            result += Math("" if touching else "·", " " if spaced else r"\,")
        result += factor
    return result


def _opened(term: Term) -> Term:
    """A scalar term, with its one product of unknowns put where the chain of a vector would be."""
    products = [item for item in term.scalars if len(item[0]) > 1 and item[1] == 1]
    products = [item for item in products if any(f.unknown for f in item[0]) or not term.unknowns()]
    if term.chain or len(products) != 1:
        return term
    return Term(tuple(item for item in term.scalars if item != products[0]), products[0][0])


def _factors(chain: Chain) -> list[Math]:
    """The symbols of a product, where Diag(v)·1 is just v."""
    spread = [
        f for factor in chain for f in ([factor._replace(power=1)] * factor.power if factor.power > 1 else [factor])
    ]
    shown: list[Math | None] = [_symbol(factor) for factor in spread]
    for i, factor in sorted(enumerate(spread), key=lambda item: item[1].transposed):
        j = i + 1 if factor.transposed else i - 1
        if factor.kind == Kind.ONES and 0 <= j < len(spread) and shown[j]:
            neighbour = spread[j]
            if neighbour.kind == Kind.DIAGONAL and neighbour.power == 1:
                vector = spell(neighbour.name)
                shown[i], shown[j] = vector.transposed() if factor.transposed else vector, None
    return [symbol for symbol in shown if symbol]


def _symbol(factor: Factor) -> Math:
    if factor.inverted:
        return operand(factor.inverted).power(-1)
    symbol = Math("1", r"\mathbf{1}") if factor.kind == Kind.ONES else spell(factor.name)
    if factor.kind == Kind.DIAGONAL:
        return (Math("Diag(", r"\operatorname{Diag}(") + symbol + ")").power(factor.power)
    return symbol.transposed() if factor.transposed else symbol
