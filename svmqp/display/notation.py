"""How a formulation is written down: its formulas as text, and that text as LaTeX."""

import re
from dataclasses import dataclass, replace

from svmqp.storage import Stored


@dataclass(frozen=True)
class Notation(Stored):
    """The formulas of one formulation. `primal` and `dual` map "objective" and each constraint's name to its text."""

    title: str
    primal: dict[str, str]
    dual: dict[str, str]
    recovery: str = "w = X·Diag(y)·λ"
    bounds: str = "0 ≤ λ ≤ C"
    slack_price: str = "λ + μ = C"
    margin_slackness: str = "λ·(margin − 1 + s) = 0"

    @property
    def equalities(self) -> list[str]:
        """The dual's equalities Eλ = e."""
        return [text for name, text in self.dual.items() if name in ("balance", "total")]

    def without_bias(self) -> "Notation":
        """Drop b from the primal, and its constraint from the dual."""
        primal = {name: re.sub(r" \+ (b·1|1bᵀ)", "", text) for name, text in self.primal.items() if name != "shift"}
        return replace(self, primal=primal, dual={name: text for name, text in self.dual.items() if name != "balance"})


_SYMBOLS = {
    "½": r"\tfrac{1}{2}",
    "ᵀ": r"^{\top} ",
    "²": "^2",
    "·": r"\,",
    "∘": r"\circ ",
    "−": "-",
    "≥": r"\ge ",
    "≤": r"\le ",
    "≠": r"\ne ",
    "‖": r"\|",
    "Σ": r"\textstyle\sum",
    "λ": r"\lambda ",
    "Λ": r"\Lambda ",
    "μ": r"\mu ",
    "ν": r"\nu ",
    "ρ": r"\rho ",
    "ε": r"\varepsilon ",
    "α": r"\alpha ",
    "*": r"^{*}{}",
    "Diag": r"\operatorname{Diag}",
    " for ": r"\ \text{ for }\ ",
    " where ": r"\ \text{ where }\ ",
}
_SUBSCRIPTS = str.maketrans("ᵢₖ", "ik")
_TEXT = {"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"\sim ", "<": r"\lt ", ">": r"\gt ", "`": r"\grave{\ }"}


def to_latex(formula: str) -> str:
    """Translate one of svmqp's own formulas."""
    formula = re.sub(r"(?<=[·( ])1(?=[ᵀb)])|^1(?=ᵀ)|(?<=[·Λᵀ])1", r"\\mathbf{1}", formula)
    formula = re.sub("[ᵢₖ]+", lambda match: "_{" + match[0].translate(_SUBSCRIPTS) + "}", formula)
    return re.sub("|".join(map(re.escape, _SYMBOLS)), lambda match: _SYMBOLS[match[0]], formula)


def text_in_latex(text: str) -> str:
    """Set a user's text in a formula, so that nothing in it acts as markup."""
    pieces = re.split(r"([\\^~<>`{}$&#_%])", " ".join(text.split()))
    return "".join(
        _TEXT.get(piece, "\\" + piece) if i % 2 else rf"\text{{{piece}}}" for i, piece in enumerate(pieces) if piece
    )
