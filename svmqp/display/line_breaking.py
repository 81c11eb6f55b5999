"""Break a formula in LaTeX into rows that fit a width, which is measured in em.

TeX is not at hand, so the width of each symbol is estimated, a little generously, for Computer Modern.
"""

import re
from itertools import accumulate

COMMAND_OR_CHARACTER = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
RELATIONS = {"=", "<", ">", r"\le", r"\ge", r"\to", r"\in"}
WIDTHS = dict.fromkeys(RELATIONS, 1.35) | dict.fromkeys(["+", "-", r"\times"], 1.25) | dict.fromkeys("()[]|,.:'", 0.45)
WIDTHS |= {
    r"\Longrightarrow": 2.2,
    r"\quad": 1.0,
    r"\,": 0.17,
    "\\ ": 0.34,
    r"\sum": 1.65,
    r"\sqrt": 1.0,
    r"\circ": 0.95,
}
WIDTHS |= {r"\max": 2.1, r"\min": 1.9, r"\exp": 1.9, r"\log": 1.7, r"\top": 0.8, r"\cdot": 0.75, "m": 0.9, "w": 0.75}
WIDTHS |= dict.fromkeys([" ", r"\bigl", r"\bigr", r"\mathbf", r"\mathrm", r"\mathcal", r"\operatorname"], 0.0)
WIDTHS |= dict.fromkeys([r"\hat", r"\bar", r"\tilde"], 0.0)
WIDTHS |= dict.fromkeys("ijl", 0.45)
SYMBOL, CAPITAL, TEXT_CHARACTER = 0.6, 0.92, 0.5  # any other symbol, a capital in a formula, and a character of text
LIMITS_BELOW = (r"\min", r"\max", r"\sum")  # their subscript is set under them
SCRIPT = 0.8  # the size of a subscript or a superscript, with the space after it
SPACING = (r"\quad", "\\ ", r"\text", r"\Longrightarrow", r"\forall", ",")  # no product runs across these
SHORTEST_END = 2.5  # in em: a last row of one or two symbols looks lost
SHORT_BRACKET = 0.5  # as a share of the width: a bracket that needs less is kept on one row
INDENT = r"\quad {}"  # of each row after the first
SHORTEST_ROW = 0.15  # as a share of the width: a better place to break is not worth a shorter row


def broken(formula: str, width: float) -> list[str]:
    """Rows that make up a formula. A break comes before a relation or a sign if it can, and outside brackets."""
    formula = re.sub(r"\\left(?=[(\[])", r"\\bigl", re.sub(r"\\right(?=[)\]])", r"\\bigr", formula))
    pieces = _pieces(formula)
    rows: list[str] = []
    start, lead = 0, ""
    while start < len(pieces):
        room = width - width_of(lead)
        used = list(accumulate(map(width_of, pieces[start:])))
        ends = [start + k for k, total in enumerate(used, 1) if total <= room] or [start + 1]
        end = ends[-1]
        if end < len(pieces):
            long_enough = [count for count in ends if used[count - start - 1] >= SHORTEST_ROW * room] or [end]
            end = min(reversed(long_enough), key=lambda count: _cost(pieces, count, width))
        rows.append(lead + "".join(pieces[start:end]))
        start, lead = end, INDENT + (r"\times " if end < len(pieces) and _splits_a_product(pieces, end) else "")
    return rows


def width_of(formula: str) -> float:
    tokens, total = _groups(formula), 0.0
    while tokens:
        token = tokens.pop(0)
        if token in (r"\frac", r"\tfrac"):
            total += max(width_of(tokens.pop(0)), width_of(tokens.pop(0))) + 0.25
        elif token == r"\text":
            total += sum(CAPITAL if c.isupper() or c in "mw" else TEXT_CHARACTER for c in tokens.pop(0)[1:-1])
        elif token in LIMITS_BELOW and tokens[:1] == ["_"]:
            total += max(WIDTHS[token], SCRIPT * width_of(tokens[1]))
            del tokens[:2]
        elif token in "_^":
            scripts = [tokens.pop(0)]
            if tokens[:1] == ["^"]:  # it stands above the subscript
                scripts.append(tokens[1])
                del tokens[:2]
            total += SCRIPT * max(map(width_of, scripts))
        elif token.startswith("{"):
            total += width_of(token[1:-1])
        else:
            total += WIDTHS.get(token, CAPITAL if token.isupper() else SYMBOL)
    return total


def _groups(formula: str) -> list[str]:
    """The commands and characters of a formula, with each group in braces as one."""
    groups, depth = [""], 0
    for token in COMMAND_OR_CHARACTER.findall(formula):
        groups[-1] += token
        depth += {"{": 1, "}": -1}.get(token, 0)
        if depth == 0:
            groups.append("")
    return groups[:-1]


def _pieces(formula: str) -> list[str]:
    """The stretches between the places at which a row may end: spaces, in a formula or in its text."""
    pieces, previous = [""], ""
    for token in _groups(formula):
        if previous == r"\text":
            first, *others = re.split(r"(?<=\S )(?=[^ }])", token)
            pieces[-1] += first
            for word in others:
                pieces[-1] += "}"
                pieces.append(r"\text{" + word)
        elif token in (r"\,", r"\quad", r"\sum") or (
            previous in (" ", "\\ ") and token not in ("^", "_", " ", r"\bigr", ")")
        ):
            pieces.append(token)
        else:
            pieces[-1] += token
        previous = token
    return [piece for piece in pieces if piece]


def _depth(formula: str) -> int:
    """How many brackets and norms are open at the end of a formula."""
    return formula.count("(") - formula.count(")") + formula.count(r"\|") % 2


def _splits_a_product(pieces: list[str], count: int) -> bool:
    """Whether a break after so many pieces stands between two factors."""
    before = "".join(pieces[:count])
    last, first = [token for token in _groups(before) if token != " "][-1], _groups(pieces[count])[0]
    return not {last, first} & {*RELATIONS, *SPACING, "+", "-"} and not re.search(r"\\text\{[^}]*\} *$", before)


def _bracket_around(pieces: list[str], count: int) -> float:
    """The width of the innermost bracket that is open after so many pieces."""
    depths = [_depth("".join(pieces[:k])) for k in range(len(pieces) + 1)]
    outside = [k for k, depth in enumerate(depths) if depth < depths[count]]
    start = max((k for k in outside if k < count), default=0)
    return width_of("".join(pieces[start : min((k for k in outside if k > count), default=len(pieces))]))


def _cost(pieces: list[str], count: int, width: float) -> int:
    """How bad it is to end a row after so many pieces."""
    before, after = "".join(pieces[:count]).rstrip(), "".join(pieces[count:])
    if after.removeprefix(r"\quad").lstrip().startswith(r"\Longrightarrow"):
        return -2
    depth = 2 * _depth(before)
    if depth and _bracket_around(pieces, count) < SHORT_BRACKET * width:
        depth += 8
    if width_of(after) < SHORTEST_END and not after.startswith(r"\quad"):
        depth += 3
    if _groups(after)[0] == r"\text" or before.endswith(",\\"):
        return depth - 1
    if before.endswith((*RELATIONS, "+", "-", r"\Longrightarrow", r"\quad", r"\forall", r"\top}")):
        return depth + 12
    if _groups(before)[-3:-2] == [r"\sum"]:
        return depth + 9
    return depth + (7 if _splits_a_product(pieces, count) or after.startswith(r"\,") else 0)
