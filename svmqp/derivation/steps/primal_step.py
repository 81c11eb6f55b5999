"""Show the primal as it was read, and say what each symbol that the user did not write stands for."""

from __future__ import annotations

from svmqp.derivation.algebra.styles import MatrixStyle, SumStyle
from svmqp.derivation.algebra.symbolic_qp import SymbolicQP
from svmqp.derivation.parsing.parser import ParsedPrimal
from svmqp.derivation.steps.lagrangian import Lagrangian
from svmqp.derivation.steps.step import Step, noted, program_lines, tag, where
from svmqp.display.typesetting import COMMA, Math, spell, symbols, times, words

ROLES = {
    "maximum": "is new, and bounds a maximum or a nested function",
    "residual": "is new, and equals an expression that is squared",
    "inlier": "is new, and is the part of a Huber loss that is squared",
    "argument": "is new, and equals the argument of a function",
}


def primal_step(parsed: ParsedPrimal, primal: SymbolicQP, lagrangian: Lagrangian, style: MatrixStyle) -> Step:
    """The problem, with the multiplier of each constraint beside it."""
    asked = parsed.inputs.asked_by(parsed.function)
    sentences = ["The points are the columns of the data matrix."] if any(item.points for item in asked) else []
    if primal.constraints:
        sentences.append("The multiplier of each constraint is in brackets.")
    pairs = zip(lagrangian.multipliers, primal.constraints, strict=True)
    notes = [noted(tag(multiplier.name), constraint.label) for multiplier, constraint in pairs]
    meanings = where(_meanings(parsed, primal, style))
    return Step(
        "Primal", " ".join(sentences) or "There are no constraints.", (*program_lines(primal, style, notes), *meanings)
    )


def _meanings(parsed: ParsedPrimal, primal: SymbolicQP, style: MatrixStyle) -> list[Math]:
    roles = parsed.roles | {v: "argument" for v in primal.unknowns if v not in parsed.program.unknowns}
    meanings = []
    for role, meaning in ROLES.items():
        if new := [spell(v.name) for v in primal.unknowns if roles.get(v) == role]:
            meanings.append((words("each of ") if len(new) > 1 else Math()) + COMMA.join(new) + words(f" {meaning}"))
    for name, blocks in parsed.blocks_of.items():
        if len(blocks) > 1:
            parts = COMMA.join(spell(block.name) for block in blocks)
            meanings.append(
                parts + words(" are the columns of " if "[" in blocks[0].name else " make up ") + spell(name)
            )
    meanings += [spell(letter.factor.name) + words(" ") + letter.meaning for letter in parsed.letters]
    factors = primal.factors()
    for subset in parsed.inputs.subsets:
        points_with = (
            words(" points with ") + spell(subset.vector.name) + symbols(f" = {subset.value:g}".replace("-", "−"))
        )
        uses_size = any(subset.size in (factor.name, factor.rows) for factor in factors)
        if isinstance(style, SumStyle) and (uses_size or {subset.selector, subset.indicator} & factors):
            meanings.append(spell(f"I[{subset.mark}]") + words(" holds the") + points_with)
        elif uses_size or subset.selector in factors:
            example = (
                words(", as in ")
                + spell(f"X[{subset.mark}]")
                + " = "
                + times([spell("X"), spell(subset.selector.name)])
            )
            meanings.append(
                spell(subset.selector.name) + words(" picks the ") + spell(subset.size) + points_with + example
            )
        elif subset.indicator in factors:
            meanings.append(
                spell(subset.indicator.name) + words(" is 1 at the") + points_with + words(", and 0 elsewhere")
            )
    semidefinite = (item for item in parsed.inputs.values() if item.semidefinite)
    return meanings + [spell(item.name) + words(" is positive semidefinite") for item in semidefinite]
