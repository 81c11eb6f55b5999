"""The route that scales: a primal whose dual is a box goes to the working-set method, with the built-ins' proof.

The standard form was read from the user's own problem on made-up features. So the answer is also put into that
problem on the true scores, and the objective and the constraints are evaluated there as the user wrote them.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.certificate.across import EVIDENCE
from svmqp.certificate.custom_solution import CustomSolution, Findings, Function
from svmqp.certificate.program_conditions import SUM_DIGITS, check
from svmqp.certificate.solution import DualSolution
from svmqp.formulations.custom.analysis import Analysis
from svmqp.formulations.custom.compiled import Values
from svmqp.formulations.custom.losses import slack_columns
from svmqp.formulations.custom.stand_in_checks import same_on_two_features
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.numerics.arrays import Array, largest

NESTING = 2
"""A slack is bounded by the scores, or by a slack that is. `losses` recognizes nothing deeper."""


def in_users_terms(analysis: Analysis, standard: DualSolution, tol: float, is_compared: bool) -> CustomSolution:
    """Return a solution of the standard form as one of the user's primal, with its certificate extended to that.

    `is_compared` says that the primal on the true features is known to compile to the one that was read.
    """
    losses, rows, probed = analysis.losses, analysis.probe.rows, analysis.probe.primal
    assert losses is not None and rows is not None and probed is not None
    (name,), space, w = analysis.score.weights, standard.problem.space, standard.candidate.w
    values = _least_slacks(analysis, w.scores.middle, standard.b)

    # The primal sees the points only through their scores, so their component along w can stand for them.
    length = float(np.sqrt(abs(space.squared_norm(w).middle)))
    points, values[name] = w.scores.middle[:, None] / (length or 1.0), np.array([length])
    if isinstance(space, ExplicitSpace) and not sp.issparse(space.Phi):
        points, values[name] = space.Phi, w.u
    written, violations = analysis.probe.stated(points).evaluate(values)
    objective = probed.sign * (losses.scale * standard.objective + float(losses.constants.sum().middle))
    scale = max(abs(objective), losses.scale * (losses.form.zero_scale or 0.0))
    last_digits = SUM_DIGITS * (largest(w.scores.middle) + abs(standard.b) + largest(probed.program.b))

    report = standard.certificate
    checks = [
        check("the primal's constraints, as written", violations, tol * (losses.form.score_scale or 0) + last_digits),
        check("the primal's objective, as written", abs(written - objective), tol * scale, f"it is {written:.9g}"),
    ]
    if not is_compared:
        checks.append(same_on_two_features(analysis, w.scores.middle, length))
    bounds = analysis.in_users_units(report.bounds) if all(item.ok for item in checks) else None
    report = replace(report, title=analysis.setting.describe(), checks=[*report.checks, *checks], bounds=bounds)
    report.notes = report.notes if bounds else [*report.notes, EVIDENCE]

    def constant(b: float) -> float:
        offset = {rows.bias: np.full(probed.variables[rows.bias].shape, rows.bias_sign * b)} if rows.bias else {}
        return float(analysis.score(np.zeros((1, points.shape[1])), values | offset)[0])

    b = constant(standard.b)
    low, high = sorted(map(constant, standard.bias_interval or (standard.b, standard.b)))
    answer = Findings(
        values | {name: None},
        Function(w.u, b),
        (w.scores + b).middle,
        standard.alpha,
        (low, high),
        standard.problem.notation.recovery,
        is_unique=True,
        objective_scale=scale,
        score_scale=losses.form.score_scale or abs(standard.b),
    )
    setting = replace(analysis.setting, task=losses.task)
    report.dual = CustomSolution("dual", setting, answer, objective, report, standard.stages, losses.form)
    return report.dual


def _least_slacks(analysis: Analysis, scores: Array, b: float) -> Values:
    """Return the primal's variables, with each slack as small as its constraints allow. w is left at zero."""
    rows, probed = analysis.probe.rows, analysis.probe.primal
    assert rows is not None and probed is not None
    program, slacks = probed.program, slack_columns(analysis.probe, rows)
    A = sp.coo_array(program.A[:, slacks])
    excess, below = rows.of_scores @ (scores + b) - program.b, A.data < 0
    passed_on = sp.csr_array((np.maximum(A.data, 0.0), (A.row, A.col)), shape=A.shape)
    least = np.zeros(len(slacks))
    for _ in range(NESTING):
        needed = (excess + passed_on @ least)[A.row[below]] / -A.data[below]
        least = np.full(len(slacks), -np.inf)
        np.maximum.at(least, A.col[below], needed)
        least[np.isinf(least)] = 0.0
    x = np.zeros(len(program.q))
    x[slacks] = least + 0.0
    if rows.bias:
        x[probed.columns(rows.bias)] = rows.bias_sign * b
    return probed.values(x)
