"""A statement as the caller holds it: a CVXPY problem to read or edit, which can also solve and certify itself."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import cvxpy as cp

from svmqp.certificate.solution import Solution
from svmqp.display.notation import text_in_latex, to_latex
from svmqp.errors import DataError
from svmqp.inputs.parameters import as_flag, as_tolerance
from svmqp.kernels import Linear
from svmqp.problem.problem import Problem
from svmqp.program import Program
from svmqp.routes import through_cvxpy
from svmqp.routes.finish import AT_THE_LIMIT, warn_if_uncertified

S = TypeVar("S", bound=Solution)


class Statement(Generic[S]):
    """The primal or the dual of one problem, in the caller's units. It renders as LaTeX in a notebook.

    Points of zero weight are left out of it. To change the statement, edit `constraints` or assign to `problem`.
    `solve` then solves what you wrote, and the certificate still judges it against the true problem.

    Attributes
    ----------
    problem : cvxpy.Problem
    variables : dict of cvxpy.Variable
    constraints : dict of cvxpy.Constraint
    """

    def __init__(self, side: str, instance: Problem, state: Callable[[Any], Program]) -> None:
        through_cvxpy.require_size(instance)
        instance.space.require_mercer()
        self._side, self._instance, self._state = side, instance, state
        self._unwritten: Solution | None = None

    @cached_property
    def _original(self) -> Program:
        program = Program(self._state(through_cvxpy.plain_data(self._side, self._instance)))
        self._problem, self._constraints = program.problem, dict(program.constraints)
        if self._unwritten:
            through_cvxpy.write(program, self._unwritten)
        return program

    @property
    def variables(self) -> dict[str, cp.Variable]:
        """The CVXPY variables, by name."""
        return dict(self._original.variables)

    @property
    def constraints(self) -> dict[str, Any]:
        """The CVXPY constraints, by name. Add to it or delete from it to edit the statement."""
        self._original  # noqa: B018
        return self._constraints

    @property
    def problem(self) -> cp.Problem:
        """The plain CVXPY problem. Assign another one, in the same variables, to edit the statement."""
        wanted = list(self.constraints.values())
        if [c.id for c in wanted] != [c.id for c in self._problem.constraints]:
            self._problem = cp.Problem(self._problem.objective, wanted)
        return self._problem

    @problem.setter
    def problem(self, problem: cp.Problem) -> None:
        if not isinstance(problem, cp.Problem):
            raise DataError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
        names = {c.id: name for name, c in (self._original.constraints | self.constraints).items()}
        self._problem = problem
        self._constraints = {names.get(c.id, f"added {c.id}"): c for c in problem.constraints}

    def without(self, *names: str) -> "Statement[S]":
        """Return a copy of the original statement with some constraints removed, to see what each one is for.

        Parameters
        ----------
        *names : str
            Keys of `constraints`.
        """
        copy: Statement[S] = Statement(self._side, self._instance, self._state)
        for name in names:
            if copy.constraints.pop(name, None) is None:
                raise DataError(f"The {self._side} has no constraint {name!r}. It has: {', '.join(self.constraints)}.")
        return copy

    def solve(self, solver: str = "OSQP", tol: float = 1e-8, refine: bool = True, **solver_options: Any) -> S:
        """Solve this statement, without reference to the other side, and certify the answer.

        Parameters
        ----------
        solver : str, default "OSQP"
            Any installed CVXPY solver of quadratic programs.
        tol : float, default 1e-8
            The relative duality gap (P − D)/P to certify.
        refine : bool, default True
            Finish from the solver's answer until multipliers sit exactly on their bounds. If False, return the
            solver's own answer with its honest certificate.
        **solver_options
            Passed to the solver.

        Returns
        -------
        PrimalSolution or DualSolution

        Raises
        ------
        NotSeparableError
            If C = ∞ and the classes overlap.
        SolveError
            If the solver is not installed, refuses an option, or gives no answer with ``refine=False``.

        Warns
        -----
        UncertifiedWarning
            If the answer misses its tolerance. Then ``certificate.ok`` is False.
        """
        settings = through_cvxpy.Settings(solver, as_tolerance(tol), as_flag(refine, "refine"), solver_options)
        if self._edited:
            solution = through_cvxpy.solve_as_written(
                self._side, self._instance, self._original, self.problem, settings
            )
            advice = "The statement was edited, and the certificate is for the unedited problem."
        else:
            solution = through_cvxpy.solve_normalized(self._side, self._instance, self._state, settings)
            advice = AT_THE_LIMIT if refine else "Leave refine=True to finish exactly."
            self._unwritten = solution
            if "_original" in vars(self):
                through_cvxpy.write(self._original, solution)
        warn_if_uncertified(solution, advice)
        return cast(S, solution)

    @property
    def _edited(self) -> bool:
        return "_original" in vars(self) and self.problem is not self._original.problem

    def _lines(self) -> list[tuple[str, str, str, bool]]:
        """Return (keyword, formula, name, whether the formula is the user's own) for each line."""
        formulas = dict(getattr(self._instance.notation, self._side))
        objective = formulas.pop("objective")
        sense = "minimize" if self._side == "primal" else "maximize"
        lines = [(sense, objective, "", False), *(("", text, name, False) for name, text in formulas.items())]
        if self._edited:
            original, current = self._original, self.problem.objective
            if current is not original.problem.objective:
                lines[0] = (current.NAME, _brief(current.expr), "", True)
            lines[1:] = [
                ("", formulas[name], name, False)
                if c is original.constraints.get(name)
                else ("", _brief(c), name, True)
                for name, c in self.constraints.items()
            ]
        lines = [("subject to", *line[1:]) if i == 1 else line for i, line in enumerate(lines)]
        if self._side == "primal" and not isinstance(self._instance.space.kernel, Linear):
            lines.append(
                (
                    "with",
                    f"the columns of X the points in the feature space of {self._instance.space.kernel!r}",
                    "",
                    True,
                )
            )
        return lines + [("with", "each point's price scaled by its weight", "", True)] * self._instance.weighted

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(formula) for word, formula, _, _ in lines if word != "with")
        body = (f"  {word:<12}{formula:<{width}}  {name and f'[{name}]'}".rstrip() for word, formula, name, _ in lines)
        return "\n".join([f"The {self._side}. {self._instance.describe()}", *body])

    def _repr_latex_(self) -> str:
        rows = (
            rf"\text{{{word}}} & {text_in_latex(formula) if own else to_latex(formula)} & "
            + text_in_latex(name and f"[{name}]")
            for word, formula, name, own in self._lines()
        )
        return r"$$\begin{array}{lll}" + r" \\[3pt] ".join(rows) + r"\end{array}$$"


def _brief(expression: Any) -> str:
    text = " ".join(str(expression).split())
    return text if len(text) <= 70 else text[:67] + "..."
