"""One displayed step of a derivation, and how a program is laid out in it."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from svmqp.derivation.algebra.printing import quadratic, relation, relations, terms
from svmqp.derivation.algebra.symbolic_qp import SymbolicQP
from svmqp.display.typesetting import COMMA, Math, Signed, spell, total, words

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
    lines : tuple of Line
        Its formulas, as they are laid out. They are for svmqp's own use, and may change.
    """

    title: str
    explanation: str
    lines: tuple[Line, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name.removeprefix("_"): value for name, value in state.items()})  # `lines` was `_lines`

    def latex(self) -> str:
        """The formulas of the step as an ``aligned`` environment, or an empty string if it has none."""
        rows = [
            (rf"{a.latex}\quad " if a else "") + f"& {b.latex}" + (f" && {c.latex}" if c else "")
            for a, b, c in self.lines
        ]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}" if rows else ""

    def __repr__(self) -> str:
        lead = max((len(line.lead.text) for line in self.lines), default=0)
        width = max((len(line.formula.text) for line in self.lines if line.note), default=0)
        rows = [f"    {a.text:>{lead}}  {b.text:<{width}}   {c.text}".rstrip() for a, b, c in self.lines]
        return "\n".join(
            [self.title, *textwrap.wrap(self.explanation, 100, initial_indent="  ", subsequent_indent="  "), *rows]
        )

    def _repr_latex_(self) -> str:
        return f"$${self.latex() or words(self.explanation).latex}$$"

    def _repr_markdown_(self) -> str:
        return f"**{self.title}.** {self.explanation}" + (f"\n\n$$\n{self.latex()}\n$$" if self.lines else "")


def tag(name: str | None) -> Math:
    """A name in square brackets."""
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


def objective_terms(program: SymbolicQP) -> list[Signed]:
    squares = [part for square in program.squares for part in quadratic(*square)]
    return terms(program.rest) + squares if program.maximize else squares + terms(program.rest)


def program_lines(program: SymbolicQP, notes: list[Math] | None = None) -> list[Line]:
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


def noted(note: Math, label: str | None) -> Math:
    """A note, followed by a constraint's label if it has one."""
    return note + Math(" ", r"\ ") + words(label) if label else note
