"""``derive``: the textbook's steps from a primal to its dual, checked against the user's own function."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.derivation.algebra.expressions import FactorKind
from svmqp.derivation.compiling import checked, compiled
from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.optimum import compare, optimum
from svmqp.derivation.parsing.calling import build, quietly
from svmqp.derivation.parsing.inputs import Data, InputTable, ProblemFunction, arguments
from svmqp.derivation.parsing.instances import trials
from svmqp.derivation.parsing.parser import ParsedPrimal, parse_primal
from svmqp.derivation.primal_dual_map import PrimalDualMap
from svmqp.derivation.steps.elimination import Elimination
from svmqp.derivation.steps.kernel_trick import factors_of, grams_of, kernel_step, kernelized, replaceable
from svmqp.derivation.steps.lagrangian import Lagrangian, primal_step
from svmqp.derivation.steps.stationarity import Stationarity
from svmqp.derivation.steps.step import Line, Step, program_lines
from svmqp.display.typesetting import spell, words
from svmqp.errors import DataError, warn
from svmqp.kernels import Kernel, Linear

FEWEST_CONFIRMATIONS = 2  # certified solves on which a derived dual must meet its primal
SAME_GRAM = 1e-9  # how near, relatively, a K must be to XᵀX to count as the linear kernel


def derive(primal: ProblemFunction, params: Mapping[str, Any] | None = None) -> Derivation:
    """Derive the Lagrange dual of a convex QP, step by step and in matrix notation.

    For ``min f(x) s.t. g(x) ≥ 0``, this forms L = f − λᵀg, solves ∇ₓL = 0, eliminates the multipliers that only take
    up slack, and replaces XᵀX by K. The result is compared with ``primal`` itself on instances of several sizes.

    Parameters
    ----------
    primal : callable
        Returns a ``cvxpy.Problem``. It asks for data by argument name: ``X`` or ``Phi`` (one point a row), ``y``,
        ``K``, ``C``, ``n``, ``d``, ``sample_weight``, further features ``X_name`` with their Gram matrix ``K_name``,
        ``nu``, ``epsilon``, ``tau``, and the keys of ``params``.
    params : dict, optional
        The other arguments. Each is a range or a set of values, followed by the sizes of an array:
        ``{"tau": (0, 1), "c": (0.5, 2, "n"), "group": ({0, 1}, "n")}``.

    Returns
    -------
    Derivation

    Raises
    ------
    NotDerivableError
        If the problem is not a convex QP in its arguments. The message names the atom or the term.
    DataError
        If ``primal`` fails, returns no problem, or asks for an argument that is not declared.
    """
    with quietly():
        inputs = InputTable.of([primal], params)
        if any(item.sizes for item in inputs.values()):
            # Formulas say more than letters, however the problem must be cut for them.
            with suppress(NotDerivableError):
                return Derivation(parse_primal(primal, inputs, params or {}))
        return Derivation(parse_primal(primal, inputs, params or {}, lettered=True))


class Derivation:
    """The steps from a primal to its dual, as ``derive`` returns them. It prints as text, and renders in a notebook.

    Attributes
    ----------
    steps : tuple of Step
        "Primal", "Lagrangian", "Stationarity", "Recovery", "Elimination", "Dual" and "Kernel trick".
    symbolic_dual : SymbolicQP
        The dual in symbols, before the kernel trick. It is for svmqp's own use, and may change.
    """

    def __init__(self, parsed: ParsedPrimal) -> None:
        primal, inputs = parsed.program, parsed.inputs
        asked = inputs.asked_by(parsed.function)
        taken = [*inputs, *inputs.sizes, *(variable.name for variable in primal.unknowns)]
        taken += [letter.factor.name for letter in parsed.letters]
        lagrangian = Lagrangian.of(primal, taken)
        stationarity = Stationarity.of(lagrangian)
        elimination = Elimination.of(stationarity.dual, taken)
        dual = elimination.program.opposed(maximize=not primal.maximize)
        recovery = {v: elimination.apply(value) for v, value in stationarity.recovery.items()}
        # A function that takes both X and K may mean K to be another kernel, so XᵀX must stay as it is.
        grams = grams_of(inputs, [item for item in asked if all(other.gram_of != item.name for other in asked)])

        explanation = "Substitute into the Lagrangian" + (", and undo the negation." if primal.maximize else ".")
        if any(constraint.label for constraint in dual.constraints):
            explanation += " A constraint that came from a primal variable has that variable in brackets."
        self.steps: tuple[Step, ...] = (
            primal_step(
                primal,
                lagrangian,
                [column.role for column, _ in parsed.layout.columns],
                any(item.points for item in asked),
            ),
            lagrangian.step(negated=primal.maximize),
            stationarity.step(),
            stationarity.recovery_step(),
            elimination.step(stationarity.recovery),
            Step("Dual", explanation, tuple(program_lines(dual))),
            kernel_step(dual, inputs, grams, recovery),
        )
        if parsed.letters:
            self.steps, grams = _with_letters(self.steps, parsed), {}
        self._parsed, self.symbolic_dual, self._grams = parsed, dual, replaceable(dual, grams)
        self._recovery = {} if stationarity.not_unique else recovery
        self._confirm(inputs, needed=FEWEST_CONFIRMATIONS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        first_release = {"_reading": "_parsed", "_dual": "symbolic_dual"}
        vars(self).update({first_release.get(name, name): value for name, value in state.items()})

    @property
    def primal_dual_map(self) -> PrimalDualMap:
        """The dual with the way back to the primal's variables. It is for svmqp's own use, and may change."""
        return PrimalDualMap(self._parsed, self.symbolic_dual, self._grams, self._recovery, self._compile)

    def dual(self, **data: Any) -> cp.Problem:
        """Compile the dual on some data. Its optimal value is the primal's.

        Parameters
        ----------
        **data
            The primal's arguments, by name. Sizes are inferred. If the kernel trick applies, ``K`` can replace ``X``.
            So can ``kernel``, one of ``svmqp.kernels``, given together with ``X``. Any other keyword is ignored, with
            a ``DataWarning``.

        Returns
        -------
        cvxpy.Problem
            Its variables are named as in the derivation: ``problem.var_dict["lam"]``.

        Raises
        ------
        DataError
            If data is missing, or breaks an assumption of the derivation, such as that the labels are ±1.
        NotPSDError
            If a Gram matrix breaks Mercer's condition.
        """
        inputs = self._parsed.inputs
        own = {argument.name for argument in arguments(self._parsed.function)}
        if "Phi" in data and "Phi" not in inputs and "X" in inputs:
            if "X" in data:
                raise DataError("X and Phi are two names for the points. Pass only one.")
            data["X"] = data.pop("Phi")
        kernel = None if "kernel" in own else data.pop("kernel", None)
        if kernel is not None:
            data = self._with_kernel(kernel, data)
        if ignored := [name for name in data if name not in {*own, *inputs, *inputs.sizes}]:
            warn(f"The primal does not ask for {', '.join(ignored)}, so the dual ignores that.")
        values = checked(inputs, data)
        for argument in arguments(self._parsed.function):
            name = argument.name
            if name in data and name not in values and not np.array_equal(data[name], argument.default):
                raise DataError(
                    f"The dual was derived with {name} at its default. To vary it, derive again with its range, as in "
                    f'params={{"{name}": (0.1, 0.9)}}. To fix another value, use functools.partial.'
                )
        try:
            problem = self._compile(values)
        except NotDerivableError as error:
            raise DataError(f"The derived dual does not hold for this data. {error}") from error
        if stretched := inputs.stretched(values):
            try:
                with quietly():
                    self._parsed.confirm(stretched)
                    self._confirm(stretched, needed=0)
            except (NotDerivableError, DataError) as error:
                ranges = ", ".join(
                    f"{a.name} in ({a.low:g}, {a.high:g})" for a in inputs.values() if a != stretched[a.name]
                )
                raise DataError(f"The dual was derived for {ranges}, and does not hold for these values.") from error
        return problem

    def latex(self) -> str:
        """The whole derivation as LaTeX source, for the body of a document that loads ``amsmath``."""
        displays = (f"\n\\[\n{step.latex()}\n\\]" if step.latex() else "" for step in self.steps)
        pairs = zip(self.steps, displays, strict=True)
        return "\n\n".join(f"\\paragraph{{{step.title}.}} {step.explanation}{display}" for step, display in pairs)

    def __repr__(self) -> str:
        return "\n\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(step._repr_markdown_() for step in self.steps)

    def _repr_latex_(self) -> str:
        rows = (rf"&\textbf{{{step.title}}} \\ &{step._repr_latex_().strip('$')}" for step in self.steps)
        return "$$\\begin{aligned}\n" + " \\\\[1ex]\n".join(rows) + "\n\\end{aligned}$$"

    def _with_kernel(self, kernel: Any, data: Data) -> Data:
        """The data, with the points' Gram matrix under a kernel. The points stay if the primal itself takes both."""
        if not isinstance(kernel, Kernel):
            raise DataError(f"kernel must be one of svmqp.kernels, such as kernels.RBF(gamma=0.5), but is {kernel!r}.")
        inputs = self._parsed.inputs
        grams = {item.gram_of: item for item in inputs.values() if item.gram_of}
        if "X" not in grams and len(grams) != 1:
            raise DataError("The primal takes no X or K, so it is not clear which points the kernel applies to.")
        points = "X" if "X" in grams else next(iter(grams))
        K, asked = grams[points], inputs.asked_by(self._parsed.function)
        if points not in data or K.name in data:
            raise DataError(f"Pass either {points} and kernel, or {K.name} alone.")
        if K not in asked and inputs[points].factor not in self._grams:
            if isinstance(kernel, Linear):
                return data
            raise DataError(
                f"The derived dual has no kernel form, so it cannot use {kernel!r}. If that has a finite feature map, "
                f"pass {points}=kernel.features({points})."
            )
        data = data | {K.name: kernel(data[points])}
        if not (K in asked and inputs[points] in asked):
            del data[points]
        return data

    def _compile(self, data: Data) -> cp.Problem:
        inputs = self._parsed.inputs
        program = kernelized(self.symbolic_dual, {X: K for X, K in self._grams.items() if K.name in data})
        factors = factors_of(program)
        needed = {factor.name for factor in factors if factor.kind in (FactorKind.DATA, FactorKind.DIAGONAL)}
        sizes = {size for factor in (*factors, *program.unknowns) for size in (factor.rows, factor.cols)} - {"1"}
        asked = inputs.asked_by(self._parsed.function)
        letters = {letter.factor.name for letter in self._parsed.letters}
        data = data | self._parsed.layout.fixed_sizes
        if letters:  # their values come from calling the function
            needed = needed - letters | {item.name for item in asked}
            sizes |= {argument.name for argument in arguments(self._parsed.function)} & set(inputs.sizes)
        for item in (item for item in inputs.values() if item.gram_of):
            points = data.get(str(item.gram_of))
            if item.name in data and item not in asked and item.gram_of in needed:
                if points is None or not np.allclose(data[item.name], points @ points.T, rtol=SAME_GRAM, atol=0):
                    raise DataError(f"The kernel trick does not apply here. Pass {item.gram_of}, not {item.name}.")
            elif points is not None and item.name in needed and item.name not in data:
                data = data | {item.name: points @ points.T}
        if missing := sorted(needed - set(data)) or sorted(sizes - set(data)):
            either = {X.name: f"{X.name} or {K.name}" for X, K in self._grams.items()}
            raise DataError(f"The dual also needs {', '.join(either.get(name, name) for name in missing)}.")
        return compiled(program, inputs.symbols(data) | (self._parsed.constants(data) if letters else {}))

    def _confirm(self, inputs: InputTable, needed: int) -> None:
        """Solve the user's own problem and the derived dual, on small and large instances, with X and with K."""
        function = self._parsed.function
        asked = {item.name for item in inputs.asked_by(function)}
        usable = {K.name for K in self._grams.values()}
        confirmed = 0
        for index, data in enumerate(islice(trials(inputs), 3, None, 3)):
            unused = {name for name in inputs if name not in asked and (index % 2 or name not in usable)}
            try:
                dual = self._compile({name: value for name, value in data.items() if name not in unused})
            except NotDerivableError:
                if data["d"] == 1:  # a single feature can be cut into other blocks, and then dual() refuses it too
                    continue
                raise
            outcome = compare(optimum(build(function, data).problem), optimum(dual))
            if outcome == "different":
                raise NotDerivableError(
                    f"The dual that was derived misses the primal's optimum on {data['n']} points, so it is withheld. "
                    "Does the function state a different problem for some data?"
                )
            confirmed += outcome == "equal"
        if confirmed < needed:
            raise NotDerivableError("No solve could be certified to confirm the derived dual, so it is withheld.")


def _with_letters(steps: tuple[Step, ...], parsed: ParsedPrimal) -> tuple[Step, ...]:
    """Say what each letter stands for. A letter may hide the points, so the kernel trick is left out."""
    first, last = steps[0], steps[-1]
    meanings = [
        Line(words("where"), spell(letter.factor.name) + words(" comes from the ") + letter.meaning)
        for letter in parsed.letters
    ]
    explanation = "The primal takes no points."
    if any(item.points or item.gram_of for item in parsed.inputs.asked_by(parsed.function)):
        explanation = (
            "The kernel trick is not tried, because a constant that has no formula in the arguments may hide the "
            "points. Compute it outside the function, and pass it as an argument that params declares."
        )
    return replace(first, lines=(*first.lines, *meanings)), *steps[1:-1], Step(last.title, explanation, ())
