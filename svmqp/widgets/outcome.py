"""Hand the explorer's problem to the solvers, and put what happened into words. Nothing here raises or warns."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from svmqp.certificate.report import Report
from svmqp.certificate.solution import DualSolution, PrimalSolution
from svmqp.crosscheck import cross_check
from svmqp.errors import NotPSDError, NotSeparableError, SolveError, SVMQPError, UncertifiedWarning
from svmqp.formulations.soft_margin import SVM
from svmqp.inputs.labels import label_text
from svmqp.widgets.controls import CONSTRAINTS, Controls
from svmqp.widgets.points import LabelledPoints


@dataclass
class Outcome:
    """As much as could be solved. `dual` answers the dual as the controls state it, unless that is unbounded."""

    svm: SVM | None = None
    primal: PrimalSolution | None = None
    dual: DualSolution | None = None
    report: Report | None = None
    unbounded: bool = False
    messages: list[str] = field(default_factory=list)


def solve(points: LabelledPoints, settings: Controls) -> Outcome:
    """Solve both sides and cross-check them. Whatever stands in the way becomes a message."""
    outcome = Outcome()
    if not len(points.X):
        outcome.messages.append("There are no points. Click on the plane to add some of each class.")
        return outcome
    if points.positive.all() or not points.positive.any():
        other, only = map(label_text, points.classes if points.positive[0] else points.classes[::-1])
        outcome.messages.append(f"Every point is of class {only}. Add a point of class {other}, or flip one.")
        return outcome

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter("ignore", UncertifiedWarning)  # the table of checks says the same
        try:
            _fill(outcome, points, settings)
        except NotPSDError:
            outcome.messages.append(
                "This kernel breaks Mercer's condition on these points: the Gram matrix is not symmetric and positive "
                "semidefinite, so the dual is not concave. Choose another kernel."
            )
        except SVMQPError as error:
            outcome.messages.append(str(error))
        except Exception as error:  # a caller's own kernel can raise anything, and a drag has no cell to raise in
            outcome.messages.append(f"The solve stopped with {type(error).__name__}: {error}")
    outcome.messages += dict.fromkeys(str(warning.message) for warning in caught)
    return outcome


def _fill(outcome: Outcome, points: LabelledPoints, settings: Controls) -> None:
    outcome.svm = svm = SVM(points.table, points.y, settings.C, settings.kernel)
    outcome.primal = primal = svm.primal().solve()
    name = settings.without
    if name == "upper" and settings.hard:
        outcome.messages.append("The hard margin has no λ ≤ C to drop, so this is the whole dual.")
        name = None
    if name is None:
        outcome.dual = dual = svm.dual().solve()
        outcome.report = cross_check(primal, dual)
        if not outcome.report.ok:
            outcome.messages.append("This answer is not certified. Lower C, change γ, or standardize the features.")
        return

    formula = CONSTRAINTS[name]
    try:
        outcome.dual = dual = svm.dual().without(name).solve()
    except SolveError:
        outcome.unbounded = _is_unbounded(svm, name)
        outcome.messages.append(
            f"Without {formula} the dual is unbounded, so it has no λ to check. {_WHY[name]}"
            if outcome.unbounded
            else f"The dual without {formula} could not be solved. Lower C, change γ, or standardize the features."
        )
        return
    outcome.report = cross_check(primal, dual)
    if outcome.report.ok:
        outcome.messages.append(
            f"{formula} does not bind here: the dual's optimum satisfies it anyway, so the check still passes. "
            + _HOW_TO_BIND[name]
        )
    else:
        outcome.messages.append(f"Without {formula} the dual solves another problem, and the cross-check catches it.")


def _is_unbounded(svm: SVM, name: str) -> bool:
    """Tell an unbounded dual from a badly scaled one. Two of the three loosened duals belong to other SVMs."""
    if name == "lower":
        return np.inf == svm.C
    try:
        SVM(svm.X, svm.y, svm.C if name == "balance" else np.inf, svm.kernel, bias=name != "balance").dual().solve()
    except NotSeparableError:
        return True
    return False


_WHY = {
    "balance": "It is now the dual of a hard margin with b = 0, and no such boundary separates these classes.",
    "lower": "It now asks for every point to lie exactly on the margin, and within float64 no boundary does that.",
    "upper": "It is now the dual of the hard margin, and these classes are not separable with this kernel.",
}
_HOW_TO_BIND = {
    "balance": "Move a support vector, so that b = 0 is no longer optimal.",
    "lower": "Add a point well beyond its margin.",
    "upper": "Lower C, or drag a point towards the other class.",
}
