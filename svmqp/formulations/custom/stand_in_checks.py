"""The checks that carry an answer from stand-in features over to the kernel's own.

The answer has met its conditions on features Φ̃, with w = Φ̃ᵀα. They hold for w = Φᵀα too, as far as Kα = Φ̃w. An error δ
in those scores changes c·‖w‖², and the price of the constraints, by at most c·Σᵢ|αᵢδᵢ| each.
"""

from dataclasses import replace

import numpy as np

from svmqp.certificate.across import accuracy, score_tolerance
from svmqp.certificate.custom_solution import CustomSolution
from svmqp.certificate.program_conditions import check
from svmqp.certificate.report import Check
from svmqp.formulations.custom.analysis import Analysis
from svmqp.formulations.custom.compiled import Named, Values
from svmqp.formulations.custom.probing import READ_ON_FEW_FEATURES
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.numerics.arrays import TINY, Array, dense, largest, squared_norms

SAME_PRIMAL = "the primal is the same on the kernel's features"
DEPENDS_ON_FEATURES = "Its constants depend on the features. Compute them outside it, and pass them as parameters"
STRETCHES = (-3.0, 3.0)
"""Two primals are compared at these multiples of w, since most losses are zero at the answer itself."""


def extend(
    solution: CustomSolution, analysis: Analysis, primal: Named, values: Values, own_scores: Array, tol: float
) -> None:
    """Add the checks to a solution's certificate. `primal`, its `values` and `own_scores` are on the stand-ins."""
    rows, (w,), report, side = analysis.probe.rows, analysis.score.weights, solution.certificate, solution.side
    assert rows is not None
    solution.answer = replace(solution.answer, values={**solution.answer.values, w: None})
    errors = np.abs(solution.training_scores - own_scores)
    report.gap += float(2 * rows.curvature * np.abs(solution.alpha) @ errors / solution.answer.objective_scale)
    report.checks += [
        check(f"the kernel gives the {side}'s scores", errors, score_tolerance(solution, tol)),
        check(f"the kernel gives the {side}'s objective", report.gap, tol),
    ]
    length = float(np.linalg.norm(values[w]))
    same = same_on_two_features(analysis, solution.training_scores - solution.b, length)
    if same.ok and not analysis.posed.excess:
        same = _same_on_a_factor(solution, analysis, primal, values, tol)
    report.checks.append(same)
    if analysis.posed.excess:
        report.notes.append(READ_ON_FEW_FEATURES)


def is_same_primal(checks: list[Check]) -> bool:
    """Tell whether the checks leave the reading of the primal in no doubt. Bounds are proved only for that reading."""
    return all(item.ok for item in checks if item.name == SAME_PRIMAL)


def same_on_two_features(analysis: Analysis, scores: Array, length: float) -> Check:
    """Compile the primal on two columns that give each point its true length, and its score under a w of some `length`.

    The made-up points are long and far apart, so a price such as min(‖x‖, 1) looks constant on them. Its value at the
    answer need not show that either, since most losses are zero there.
    """
    space, along = analysis.setting.space, scores / (length or 1.0)
    squares = squared_norms(space.Phi) if isinstance(space, ExplicitSpace) else space.radii**2
    features = np.column_stack([along, np.sqrt(np.maximum(squares - along**2, 0.0))])
    is_same = np.isfinite(features).all() and analysis.probe.agrees_with(analysis.probe.stated(features), features)
    return check(SAME_PRIMAL, 0.0, 0.0) if is_same else check(SAME_PRIMAL, np.inf, 0.0, DEPENDS_ON_FEATURES)


def _same_on_a_factor(solution: CustomSolution, analysis: Analysis, primal: Named, values: Values, tol: float) -> Check:
    """Compiling the primal on a factor of K is slow. So compare only its values, away from the answer."""
    (w,), rng = analysis.score.weights, np.random.default_rng(0)
    true, true_w, errors = analysis.probe.stated(dense(analysis.setting.space.features)), solution.w, []
    for stretch in STRETCHES:
        others = {k: v + rng.uniform(0, largest(v) or 1.0, v.shape) for k, v in values.items() if k != w}
        if any(name not in true.variables or true.variables[name].shape != others[name].shape for name in others):
            return check(SAME_PRIMAL, np.inf, 0.0)
        ours, theirs = _sides(primal, others | {w: stretch * values[w]}), _sides(true, others | {w: stretch * true_w})
        if [side.shape for side in ours] != [side.shape for side in theirs]:
            return check(SAME_PRIMAL, np.inf, 0.0)
        errors += [largest(a - b) / max(largest(a), TINY) for a, b in zip(ours, theirs, strict=True)]
    return check(SAME_PRIMAL, np.array(errors), accuracy(tol, is_conic=False))


def _sides(primal: Named, values: Values) -> list[Array]:
    """Return the value of the objective, and of each side of each constraint."""
    primal.assign(values)
    return [dense(side.value) for part in (primal.problem.objective, *primal.problem.constraints) for side in part.args]
