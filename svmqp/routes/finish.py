"""Turn what a solver returned into a solution: choose the bias, mend rounding, and attach the certificate."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from svmqp.certificate.conditions import judge
from svmqp.certificate.report import Report
from svmqp.certificate.residuals import Evidence, pointwise_tolerance
from svmqp.certificate.solution import DualSolution, PrimalSolution, Solution
from svmqp.errors import UncertifiedWarning, warn
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.bias import implied_offsets
from svmqp.problem.problem import Candidate, Problem, Weights
from svmqp.routes.rounding import corrections

AT_THE_LIMIT = "The problem is probably at the limit of float64. Standardize the features, or use a smaller, finite C."
EXACT = 1e-13
"""Refined multipliers sit exactly on their bounds. Only a sum of several, against a shared bound, needs this much."""


def answer_from(
    instance: Problem, lam: Array, threshold: float, multiplier: Array | None = None, w: Weights | None = None
) -> Candidate:
    """Complete λ with the bias that it implies, and with w = X·Diag(y)·λ unless `w` is given."""
    w = w or instance.recover(lam)
    implied = implied_offsets(instance.form, lam, w.scores, threshold)
    fallback = np.zeros(len(instance.form.e)) if multiplier is None else multiplier
    return Candidate(w, implied.value if implied else fallback, lam, multiplier=multiplier)


def conclude(
    side: str, instance: Problem, answer: Candidate, stages: dict[str, str], tol: float, exact: bool
) -> Solution:
    """Certify `answer`. Unless it is `exact`, meaning that it was refined, it is judged just as it is."""
    threshold = EXACT if exact else pointwise_tolerance(tol)
    if exact and instance.form.outputs > 1:  # the classes' weights sum to zero, and no margin notices if they do not
        answer = replace(answer, w=instance.direction(answer.w.u - answer.w.u.mean(axis=1, keepdims=True)))
    if exact:
        answer = _at_midpoint(instance, answer, tol)
    evidence = Evidence(instance, answer, answer, tol)
    report = judge(evidence)
    if exact and (mended := mend_rounding(evidence, report)):
        (evidence, report), stages = mended, stages | {"rounding": "put the margin points back on the margin"}
    if exact and evidence.vanishes and instance.form.unit is None:  # or else predictions would be the sign of noise
        zero = replace(answer, w=instance.direction(0 * answer.w.u), beta=0 * answer.beta, slack=None)
        if (verdict := judge(cleared := Evidence(instance, zero, zero, tol))).ok:
            evidence, report = cleared, verdict
    kind, objective = (PrimalSolution, evidence.P) if side == "primal" else (DualSolution, evidence.D)
    solution = kind(instance, evidence.primal, objective, report, stages, threshold)
    setattr(report, side, solution)
    return solution


def mend_rounding(evidence: Evidence, report: Report) -> tuple[Evidence, Report] | None:
    """Return a certified correction of an answer whose margins are off by rounding, if it needs one and has one."""
    e = evidence
    miss = largest(e.form.violation(e.lam, e.r, e.fine))
    explained = 1e3 * (e.w_noise * e.radius + 1e-12 * e.unit + largest(e.space.score_noise(e.w.u)))
    if (report.ok and miss <= e.score_tolerance / 100) or not miss <= explained:
        return None
    for answer in corrections(e.instance, e.primal):
        better = Evidence(e.instance, answer, answer, e.tol)
        if better.gap <= e.tol and (verdict := judge(better)).ok:
            return better, verdict
    return None


def best_of(solutions: Iterable[Solution]) -> Solution:
    """Return the first certified solution, or else the one with the smallest gap."""
    tried = []
    for solution in solutions:
        if solution.certificate.ok:
            return solution
        tried.append(solution)
    return min(tried, key=lambda solution: np.nan_to_num(solution.certificate.gap, nan=np.inf))


def warn_if_uncertified(solution: Solution, advice: str = AT_THE_LIMIT) -> None:
    """Issue an `UncertifiedWarning` that names the failed checks."""
    if not solution.certificate.ok:
        warn(
            f"The {solution._side} answer is not certified. {solution.certificate._failures()} {advice}",
            UncertifiedWarning,
        )


def _at_midpoint(instance: Problem, answer: Candidate, tol: float) -> Candidate:
    """Move an optimal bias that is not unique to the middle of its interval. Any other bias stays as it is."""
    form = instance.form
    implied = implied_offsets(form, answer.lam, answer.w.scores, EXACT)
    if implied is None or np.array_equal(implied.low, implied.high):
        return answer
    room = tol * (form.unit or abs(answer.beta[-1]))
    if np.all((implied.low - room <= answer.beta) & (answer.beta <= implied.high + room)):
        return replace(answer, beta=implied.value, slack=None)
    return answer
