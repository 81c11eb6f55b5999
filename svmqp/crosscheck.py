"""The cross-check: do a primal and a dual, solved separately, describe the same optimum?

The primal supplies w, b, s and μ, and the dual supplies λ. With margins m = Diag(y)(Xᵀw + b·1), both are optimal
exactly when the Karush–Kuhn–Tucker conditions hold:

    stationarity    w = X·Diag(y)·λ,   yᵀλ = 0,   λ + μ = C
    feasibility     m ≥ 1 − s,   s ≥ 0,   0 ≤ λ ≤ C
    slackness       λ·(m − 1 + s) = 0,   μ·s = 0

Three things follow, and are checked as well: the biases match, the objectives are equal, and so are the scores.
`svmqp.certificate.conditions` has one short function for each condition.
"""

import numpy as np

from svmqp.certificate.conditions import judge
from svmqp.certificate.report import Check, Report
from svmqp.certificate.residuals import Evidence
from svmqp.certificate.solution import DualSolution, PrimalSolution
from svmqp.errors import DataError
from svmqp.inputs.parameters import as_tolerance
from svmqp.numerics.arrays import largest
from svmqp.problem.problem import Problem


def cross_check(primal: PrimalSolution, dual: DualSolution, tol: float = 1e-8) -> Report:
    """Check that w = X·Diag(y)·λ, that the biases match, and every other optimality condition.

    Parameters
    ----------
    primal : PrimalSolution
    dual : DualSolution
        Solutions of the same problem.
    tol : float, default 1e-8
        The relative duality gap to accept. Every other tolerance follows from it and from the scale of the data.

    Returns
    -------
    Report
    """
    if not isinstance(primal, PrimalSolution) or not isinstance(dual, DualSolution):
        raise DataError("cross_check takes a primal solution and then a dual one: primal.solve(), dual.solve().")
    problem, other = primal._instance, dual._instance
    if (problem.form.p.shape, problem.form.E.shape, primal._answer.w.u.shape) != (
        other.form.p.shape,
        other.form.E.shape,
        dual._answer.w.u.shape,
    ):
        raise DataError(f"These solutions are of different problems. {problem.describe()}. {other.describe()}.")

    report = judge(Evidence(problem, primal._answer, dual._answer, as_tolerance(tol)))
    report.primal, report.dual = primal, dual
    if not _same(problem, other):
        detail = f"the dual has other data or settings. {other.describe()}"
        report.checks.insert(0, Check("both solve one problem", 1.0, 0.0, False, None, detail))
    return report


def _same(a: Problem, b: Problem) -> bool:
    if a is b:
        return True
    X, Z = a.sample.values, b.sample.values
    same_points = X.shape == Z.shape and not (X != Z).sum()
    same_form = all(
        np.array_equal(getattr(a.form, name), getattr(b.form, name)) for name in ("p", "upper", "ridge", "e")
    )
    same_labels = not largest((a.form.A - b.form.A).data)
    return same_points and same_form and same_labels and (a.space.kernel, a.notation) == (b.space.kernel, b.notation)
