"""One displayed step of a derivation, and how a program is laid out in it."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from svmqp.derivation.algebra import SCALAR, Expr, Kind
from svmqp.derivation.notation import COMMA, RELATIONS, Math, Signed, quadratic, show, spell, terms, total, verbatim
from svmqp.derivation.program import Constraint, Program

WIDEST = 72  # characters of a sum on one line


class Line(NamedTuple):
    """A formula, with the words before it and a note after it."""

    lead: Math
    formula: Math
    note: Math = Math()


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a derivation.

    Attributes
    ----------
    title : str
        The name of the step, such as ``"Lagrangian"``.
    explanation : str
        What is done in it, in words.
    """

    title: str
    explanation: str
    _lines: tuple[Line, ...] = field(default=())

    def latex(self) -> str:
        """The formulas of the step as an ``aligned`` environment, or an empty string if it has none."""
        rows = [
            (rf"{a.latex}\quad " if a else "") + f"& {b.latex}" + (f" && {c.latex}" if c else "")
            for a, b, c in self._lines
        ]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}" if rows else ""

    def __repr__(self) -> str:
        lead = max((len(line.lead.text) for line in self._lines), default=0)
        width = max((len(line.formula.text) for line in self._lines if line.note), default=0)
        rows = [f"    {a.text:>{lead}}  {b.text:<{width}}   {c.text}".rstrip() for a, b, c in self._lines]
        return "\n".join(
            [self.title, *textwrap.wrap(self.explanation, 100, initial_indent="  ", subsequent_indent="  "), *rows]
        )

    def _repr_latex_(self) -> str:
        return f"$${self.latex() or words(self.explanation).latex}$$"

    def _repr_markdown_(self) -> str:
        return f"**{self.title}.** {self.explanation}" + (f"\n\n$$\n{self.latex()}\n$$" if self._lines else "")


def words(text: str) -> Math:
    """Words of svmqp's own, inside a formula."""
    return Math(text, rf"\text{{{text}}}")


def tag(name: str | None) -> Math:
    return Math("[", r"\left[") + spell(name) + Math("]", r"\right]") if name else Math()


def summed(lead: Math, parts: list[Signed], start: Math = Math()) -> list[Line]:  # noqa: B008
    """A sum, broken over lines if it is long."""
    rows: list[list[Signed]] = [[]]
    for part in parts:
        if rows[-1] and len(total([*rows[-1], part]).text) > WIDEST:
            rows.append([])
        rows[-1].append(part)
    more = (total([(False, Math("  ", r"\quad {}")), *row]) for row in rows[1:])
    return [Line(lead, start + total(rows[0])), *(Line(Math(), formula) for formula in more)]


def objective_terms(program: Program) -> list[Signed]:
    squares = [part for square in program.squares for part in quadratic(*square)]
    return terms(program.rest) + squares if program.maximize else squares + terms(program.rest)


def relation(constraint: Constraint) -> Math:
    return _side(constraint.left, constraint) + RELATIONS[constraint.relation] + _side(constraint.right, constraint)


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
        shown.append((_side(lower.right, lower) + RELATIONS["≤"] + relation(upper), None))
    return shown


def program_lines(program: Program, notes: list[Math] | None = None) -> list[Line]:
    """A whole program. With ``notes``, each constraint has its own line and note."""
    over = COMMA.join(spell(unknown.name) for unknown in program.unknowns)
    sense = "max" if program.maximize else "min"
    lead = Math(f"{sense} over {over.text}", rf"\{sense}_{{{over.latex}}}") if over else words("value")
    if notes is None:
        rows = [(formula, tag(label)) for formula, label in relations(program.constraints)]
    else:
        rows = list(zip(map(relation, program.constraints), notes, strict=True))
    constraints = [Line(Math() if i else words("subject to"), *row) for i, row in enumerate(rows)]
    return summed(lead, objective_terms(program)) + constraints


def labelled(note: Math, label: str | None) -> Math:
    return note + Math(" ", r"\ ") + verbatim(label) if label else note


def _side(side: Expr, constraint: Constraint) -> Math:
    """In a bound, a multiple of the vector of ones is written as the number."""
    uniform = all([factor.kind for factor in term.chain] == [Kind.ONES] for term in side.terms)
    if uniform and not constraint.equality and side == side.constant():
        return show(Expr(SCALAR, [(term._replace(chain=()), c) for term, c in side.terms.items()]))
    return show(side)
