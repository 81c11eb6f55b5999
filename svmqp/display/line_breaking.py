"""Break a formula in LaTeX into rows that fit a width, which is measured in em.

TeX is not at hand, so the width of each symbol is estimated, a little generously, for Computer Modern.
"""

import re

COMMAND_OR_CHARACTER = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
RELATIONS = {"=", "<", ">", r"\le", r"\ge", r"\to", r"\in"}
WIDTHS = dict.fromkeys(RELATIONS, 1.35) | dict.fromkeys(["+", "-"], 1.25) | dict.fromkeys("()[]|,.:'", 0.45)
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
SYMBOL, CAPITAL, TEXT_CHARACTER = 0.6, 0.92, 0.5  # any other symbol, a capital in a formula, and a character of text
LIMITS_BELOW = (r"\min", r"\max", r"\sum")  # their subscript is set under them
SCRIPT = 0.8  # the size of a subscript or a superscript, with the space after it
INDENT = 1.0  # of each row after the first
SHORTEST_ROW = 0.15  # as a share of the width: a better place to break is not worth a shorter row


def broken(formula: str, width: float) -> list[str]:
    """Rows that make up a formula. A break comes before a relation or a sign if it can, and outside brackets."""
    formula = re.sub(r"\\left(?=[(\[])", r"\\bigl", re.sub(r"\\right(?=[)\]])", r"\\bigr", formula))
    pieces = _pieces(formula)
    rows: list[str] = []
    while pieces:
        room, used = width - (INDENT if rows else 0), 0.0
        ends: list[tuple[int, float]] = []
        for count, piece in enumerate(pieces, 1):
            used += width_of(piece)
            if used > room and ends:
                break
            ends.append((count, used))
        if ends[-1][0] < len(pieces):
            depth = sum(_depth(row) for row in rows)
            long_enough = [count for count, used in ends if used >= SHORTEST_ROW * room] or [ends[-1][0]]
            end = min(reversed(long_enough), key=lambda count: _cost(pieces, count, depth))
        else:
            end = len(pieces)
        rows.append("".join(pieces[:end]))
        pieces = pieces[end:]
    return rows[:1] + [r"\quad {}" + row for row in rows[1:]]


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
            total += SCRIPT * width_of(tokens.pop(0))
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
    return formula.count("(") - formula.count(")")


def _cost(pieces: list[str], count: int, depth: int) -> int:
    """How bad it is to end a row after so many pieces."""
    first = _groups(pieces[count])[0]
    before = "".join(pieces[:count])
    depth = 2 * (depth + _depth(before))
    if "".join(pieces[count:]).removeprefix(r"\quad").lstrip().startswith(r"\Longrightarrow"):
        return -2
    if first == r"\text" or before.rstrip().endswith(",\\"):
        return depth - 1
    if first in (r"\quad", *RELATIONS) or first in "+-":
        return depth
    return depth + (9 if before.rstrip().endswith(r"\top}") else 7)
