"""What a derivation offers to a model: the dual on the model's data, and the way back from its answer to the primal's.

This is all that `formulate` knows of a derivation. It trusts none of it, and checks each answer against the primal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.derivation.algebra.expressions import Expr, Factor, Term
from svmqp.derivation.algebra.printing import relation, show
from svmqp.derivation.algebra.symbolic_qp import SymbolicQP
from svmqp.derivation.compiling import checked
from svmqp.derivation.parsing.inputs import Data, ProblemFunction
from svmqp.derivation.parsing.parser import ParsedPrimal, parse_dual
from svmqp.derivation.steps.kernel_trick import kernelized
from svmqp.derivation.steps.step import Step, program_lines
from svmqp.display.typesetting import spell
from svmqp.numerics.arrays import Array, dense


class Recovered(NamedTuple):
    """A primal variable as the dual's answer gives it. `alpha` is set if its `formula` has the form w = X·α."""

    formula: str
    value: Array
    alpha: Array | None


@dataclass(frozen=True)
class PrimalDualMap:
    """A derived dual with its recovery formulas. In `data`, the points are rows, as the primal takes them."""

    parsed: ParsedPrimal
    symbolic_dual: SymbolicQP
    grams: dict[Factor, Factor]
    recovery: dict[Factor, Expr]
    compile: Callable[[Data], cp.Problem]

    def choices(self, name: str) -> tuple[float, ...] | None:
        """The values that an argument was read with: none for real numbers. None if it stayed at its default."""
        return self.parsed.inputs[name].choices if name in self.parsed.inputs else None

    def require_valid(self, data: Data) -> None:
        """Raise `DataError` if some data breaks an assumption of the derivation, such as that C is positive."""
        checked(self.parsed.inputs, data)

    def gram_name(self, points: str) -> str | None:
        """The name of the Gram matrix that can replace some points in the dual, if there is one."""
        return next((K.name for X, K in self.grams.items() if X.name == points), None)

    def dual(self, data: Data) -> cp.Problem:
        """The dual on some data. A Gram matrix in it is taken to be positive semidefinite."""
        return self.compile(self._with_sizes(data))

    def dual_step(self) -> Step:
        """The dual as it is printed, in its kernel form if it has one."""
        return Step("Dual", "", tuple(program_lines(kernelized(self.symbolic_dual, self.grams))))

    def claimed_step(self, dual: ProblemFunction) -> Step:
        """A hand-written dual as it is printed. This raises what `derive` raises for a problem that it cannot read."""
        return Step("Dual", "", tuple(program_lines(parse_dual(dual, self.parsed.inputs))))

    def dual_constraints(self) -> list[str]:
        """The text of each constraint of `dual`, in its order."""
        return [relation(constraint).text for constraint in kernelized(self.symbolic_dual, self.grams).constraints]

    def recover(self, name: str, data: Data, multipliers: dict[str, Array]) -> Recovered | None:
        """Evaluate a primal variable's formula at the dual's answer, or return None if stationarity gave it none."""
        formula = next((value for variable, value in self.recovery.items() if variable.name == name), None)
        if formula is None:
            return None
        data = self._with_sizes(data) | self.parsed.layout.fixed_sizes
        symbols = self.parsed.inputs.symbols(data) | (self.parsed.constants(data) if self.parsed.letters else {})
        symbols |= multipliers
        alpha = None
        for X in self.grams:
            if {term.chain[:1] for term in formula.terms} == {(X,)}:
                rest = [(Term(term.scalars, term.chain[1:]), c) for term, c in formula.terms.items()]
                alpha = dense(Expr((X.cols, "1"), rest).evaluate(symbols))[:, 0]
        return Recovered(f"{spell(name).text} = {show(formula).text}", dense(formula.evaluate(symbols))[:, 0], alpha)

    def _with_sizes(self, data: Data) -> Data:
        inputs = self.parsed.inputs
        given = [item for item in inputs.values() if item.name in data]
        sizes = {size: n for item in given for size, n in zip(item.sizes, np.shape(data[item.name]), strict=True)}
        return {item.name: data[item.name] for item in given} | sizes
