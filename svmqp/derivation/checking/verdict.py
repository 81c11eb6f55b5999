"""What ``check_dual`` returns, and how it is displayed."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

from svmqp.derivation.checking.recovery import numbers

Status = Literal["proved", "agrees", "refuted", "inconclusive"]
COLOURS = {"proved": "#2e8540", "agrees": "#2e8540", "refuted": "#d0342c", "inconclusive": "#b36b00"}


@dataclass(frozen=True, repr=False, eq=False)
class Counterexample:
    """An instance on which a dual is wrong.

    Attributes
    ----------
    data : dict
        The arguments of the two functions, by name, with one point in each row of ``X``.
    primal_value, dual_value : float
        The optimal value of each problem as it is stated, so that of a minimizing dual is not negated. It is infinite
        if the problem is infeasible or unbounded. For a dual that is not convex, it is the value at a feasible point.
    """

    data: dict[str, Any]
    primal_value: float
    dual_value: float

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:>{width}} = {value}" for name, value in rows)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left"><code>{}</code></td>'
        rows = (f"<tr><th>{escape(name)}</th>{cell.format(escape(value))}</tr>" for name, value in self._rows())
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'

    def _rows(self) -> list[tuple[str, str]]:
        values = [*self.data.items(), ("primal value", self.primal_value), ("dual value", self.dual_value)]
        return [(name, numbers(value)) for name, value in values]


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """The judgement on a hand-written dual. It is true in an ``if`` or an ``assert`` when the dual is accepted.

    Attributes
    ----------
    status : {"proved", "agrees", "refuted", "inconclusive"}
        "proved": it equals the derived dual term by term. "agrees": it has the primal's optimal value on the test
        instances. "refuted": it has not, on ``counterexample``. "inconclusive": neither could be certified.
    reason : str
        The grounds, naming the wrong term or constraint where that is possible.
    counterexample : Counterexample or None
        A small instance, if the dual is refuted.
    """

    status: Status
    reason: str
    counterexample: Counterexample | None = None

    def __bool__(self) -> bool:
        return self.status in ("proved", "agrees")

    def __repr__(self) -> str:
        text = textwrap.fill(f"{self.status}: {self.reason}", 100, break_long_words=False, break_on_hyphens=False)
        return f"{text}\n\n{textwrap.indent(repr(self.counterexample), '  ')}" if self.counterexample else text

    def _repr_html_(self) -> str:
        status = f'<strong style="color:{COLOURS[self.status]}">{self.status}</strong>'
        table = self.counterexample._repr_html_() if self.counterexample else ""
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{status}: {escape(self.reason)}</p>{table}</div>'
