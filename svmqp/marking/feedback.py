"""What the student is told. It names the mistake and the remedy, and never gives the answer away."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np

from svmqp.certificate.report import escape
from svmqp.marking.answer import Answer, Tolerance
from svmqp.marking.mistakes import Explanation
from svmqp.marking.optima import Optima
from svmqp.storage import Stored

SYMBOLS = {"lam": "λ", "w": "w", "b": "b"}
ADVICE = {
    "signed": (
        "You gave the signed products yᵢλᵢ, which scikit-learn keeps as dual_coef_. A multiplier is never negative, "
        "so multiply each entry by its label."
    ),
    "half": (
        "The ½ is missing from the quadratic term. The primal has ½wᵀw, and the dual has ½ΣᵢΣⱼ λᵢλⱼyᵢyⱼKᵢⱼ. "
        "Put it back, and solve again."
    ),
    "no-balance": (
        "The constraint Σᵢ λᵢyᵢ = 0 is missing, which is the same as fixing b = 0. It comes from setting the "
        "Lagrangian's derivative in b to zero. Add it, and solve again."
    ),
    "no-upper": (
        "The bound λᵢ ≤ C is missing, so you solved the hard margin. It comes from λᵢ + μᵢ = C and μᵢ ≥ 0. "
        "Add it, and solve again."
    ),
    "bias-sign": (
        "b has the wrong sign. The score is f(x) = wᵀφ(x) + b, so a point on the margin gives b = yᵢ − wᵀφ(xᵢ). "
        "Some books and solvers subtract b instead."
    ),
    "bias-all-support": (
        "b was averaged over all the support vectors. One with λᵢ = C can lie inside the margin, so it only bounds b. "
        "Average yᵢ − wᵀφ(xᵢ) over those with 0 < λᵢ < C. If there are none, take any b within all the bounds."
    ),
    "stopped-early": (
        "The dual objective has risen from 0 but is not at its maximum, as when a solver stops early. Allow it more "
        "steps or a tighter tolerance. By hand, check the KKT conditions at every point, and go on where one fails."
    ),
    "few-digits": (
        "The numbers were rounded too far or too soon. Work with fractions or with all the digits, and round only at "
        "the end, to at least {digits} significant digits."
    ),
}


@dataclass(frozen=True, repr=False)
class Grade(Stored):
    """The mark for one answer. Print it, or show it in a notebook, for the text. See `SVM.grade`.

    Attributes
    ----------
    correct : bool
        Whether every part that was given is within `rtol` of an optimum. It is also the grade's truth value.
    mistakes : list of str
        The known mistakes that lead to this answer. It is empty if the answer is correct, or if none does.
    text : str
        What to tell the student, with a line for each paragraph.
    """

    correct: bool
    mistakes: list[str]
    text: str

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(paragraph, 100) for paragraph in self.text.splitlines())

    def _repr_html_(self) -> str:
        verdict, *advice = map(escape, self.text.splitlines())
        colour, mark = ("#0080c8", "✓") if self.correct else ("#d55e00", "✗")
        paragraphs = [f'<b style="color:{colour}">{mark}&nbsp;{verdict}</b>', *advice]
        return "<div>" + "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs) + "</div>"


def feedback(given: list[str], wrong: list[str], found: list[Explanation], hints: list[str], rtol: float) -> Grade:
    """Write the grade of an answer with these parts, these wrong ones among them, and these explanations."""
    if not wrong:
        return Grade(True, [], f"Correct: {_subject(given)} optimal, to a relative tolerance of {rtol:g}.")
    right = [part for part in given if part not in wrong]
    lines = [f"Not correct: {_subject(wrong)} wrong" + (f", but {_subject(right)} right." if right else ".")]
    names = list(dict.fromkeys(name for each in found for name in each.mistakes))
    if not found:
        lines += ["None of the known mistakes explains this answer.", *hints]
    elif len({each.mistakes for each in found}) > 1:
        lines.append("More than one mistake leads to this answer, so see which of these you made.")
    lines += [ADVICE[name].format(digits=math.ceil(1 - math.log10(2 * rtol))) for name in names]
    if found and (rest := [part for part in wrong if all(part not in each.parts for each in found)]):
        lines.append(f"That does not account for your {_listed(rest)}, so check that step too.")
    return Grade(False, names, "\n".join(lines))


def broken_conditions(answer: Answer, wrong: list[str], optima: Optima, tolerance: Tolerance) -> list[str]:
    """Say what the student can check alone, for the first part that is wrong."""
    if wrong[:1] == ["b"]:
        rule = "b must give yᵢf(xᵢ) ≥ 1 wherever λᵢ < C, and yᵢf(xᵢ) ≤ 1 wherever λᵢ > 0."
        return [rule if optima.has_bias else "This problem has no bias, so b = 0."]
    if wrong[:1] == ["w"]:
        return ["Compute w = Σᵢ λᵢyᵢφ(xᵢ) from the optimal λ, with each label as −1 or +1."]
    if not wrong or answer.lam is None:
        return []
    lam, allowed, hints = answer.lam, optima.allowance(answer.lam, tolerance), []
    if len(negative := np.flatnonzero(lam < -allowed)):
        hints.append(f"Counting from 1, entry {negative[0] + 1} of λ is negative, which breaks λ ≥ 0.")
    if len(above := np.flatnonzero(lam > optima.C + allowed)):
        hints.append(f"Counting from 1, entry {above[0] + 1} of λ is above its bound of {optima.C[above[0]]:g}.")
    if optima.has_bias and abs(optima.y @ lam) > allowed.sum():
        hints.append(f"Σᵢ λᵢyᵢ must be 0, and yours is {optima.y @ lam:.4g}.")
    return hints or ["Check the KKT conditions: yᵢf(xᵢ) ≥ 1 wherever λᵢ < C, and yᵢf(xᵢ) ≤ 1 wherever λᵢ > 0."]


def _listed(parts: list[str]) -> str:
    *others, last = (SYMBOLS[part] for part in parts)
    return f"{', '.join(others)} and {last}" if others else last


def _subject(parts: list[str]) -> str:
    return f"{_listed(parts)} {'is' if len(parts) == 1 else 'are'}"
