"""The optimality conditions, one function each. They are recomputed from the data, and trust no solver."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from svmqp.certificate.report import Check, Report, rounded
from svmqp.certificate.residuals import Evidence
from svmqp.numerics.arrays import EPS, Array, largest
from svmqp.problem.bias import implied_offsets
from svmqp.problem.problem import Weights


def judge(e: Evidence) -> Report:
    """Measure every condition that the formulation has."""
    conditions = (
        recovery,
        biases,
        balance,
        bounds,
        slack_price,
        feasibility,
        slackness,
        nu_bounds,
        gap,
        scores,
        resolution,
    )
    with np.errstate(all="ignore"):
        checks = [check for condition in conditions for check in condition(e)]
    notes = list(e.space.notes)
    dual_constraints = {e.instance.notation.bounds, *e.instance.notation.dual.values()}
    if any(not check.ok and check.name in dual_constraints for check in checks):
        notes.append("λ is not feasible, so the dual objective is not a lower bound on the optimum.")
    if e.vanishes and e.form.unit is None:
        notes.append("The optimum is w = 0 and ρ = 0, which predicts nothing. Raise nu, or use another kernel.")
    return Report(e.instance.describe(), checks, e.gap, notes=notes)


def recovery(e: Evidence) -> Iterator[Check]:
    """w = X·Diag(y)·λ: the Lagrangian is stationary in w."""
    noise = e.w_noise + np.sqrt(8 * e.space.doubt(e.difference.u, np.zeros_like(e.alpha)))
    moved = _centred(e, e.difference.scores)
    # Along a feature of small scale it takes a longer step to move any score, or the objective, visibly.
    noise += min(e.invisible * e.distance / max(largest(moved), 1e-300), np.sqrt(EPS * abs(e.D)) / 100)
    tolerance = e.fine * np.sqrt(abs(min(e.ww, e.vv))) + noise
    yield _overall(e, e.instance.notation.recovery, e.distance, tolerance, moved)


def biases(e: Evidence) -> Iterator[Check]:
    """Every value of b puts the points with 0 < λ < C on the margin, and the others on their own side of it."""
    if not len(e.form.e):
        return

    def miss(w: Weights, beta: Array) -> Array:
        return e.form.violation(e.lam, e.form.shortfall(w.scores, beta), e.fine)

    candidates = {"b" if e.primal is e.dual else "primal": (e.w, e.primal.beta)}
    implied = implied_offsets(e.form, e.lam, e.dual.w.scores, e.fine)
    if implied and implied.margin_points:
        candidates[f"mean over {implied.margin_points:,} on the margin"] = (e.dual.w, implied.value)
    if e.primal is not e.dual and not (implied and implied.margin_points):
        candidates["dual"] = (e.dual.w, e.dual.beta)
    if e.dual.multiplier is not None:
        candidates["multiplier"] = (e.dual.w, e.dual.multiplier)
    misses = [miss(w, beta) for w, beta in candidates.values()]

    detail = "compared up to a common shift"
    if implied:
        detail = ", ".join(f"{name} {rounded(beta[0], e.unit)}" for name, (_, beta) in candidates.items())
        if np.any(miss(e.dual.w, implied.value) > e.margin_tolerance):
            detail = f"no single b suits every point's λ; {detail}"
        elif not implied.margin_points:
            low, high = rounded(implied.low[0], e.unit), rounded(implied.high[0], e.unit)
            detail += f"; none on the margin, so any b in [{low}, {high}]"
    yield _pointwise(
        e,
        "the biases match" if e.form.biases else "the values of −ρ match",
        np.max(misses, axis=0),
        e.margin_tolerance,
        detail,
    )


def balance(e: Evidence) -> Iterator[Check]:
    """yᵀλ = 0: the Lagrangian is stationary in b."""
    names = [text for name, text in e.instance.notation.dual.items() if name in ("balance", "total")]
    tolerance = e.tol * largest(e.lam) + 8 * EPS * np.abs(e.lam).sum()
    for i, name in enumerate(names):  # a multiclass problem has one name for all its equalities
        residual = largest(e.imbalance[i :: len(names)])
        pushes = np.maximum(e.imbalance[i :: len(names)] @ e.form.E[i :: len(names)] * e.lam.ravel(), 0.0)
        yield _overall(e, name, residual, tolerance, pushes.reshape(e.lam.shape))  # the largest term of the excess


def bounds(e: Evidence) -> Iterator[Check]:
    """0 ≤ λ ≤ C."""
    form = e.form
    excess = np.maximum(form.lower - e.lam, np.where(form.used, form.per_slack(e.lam), e.lam) - form.upper)
    if np.isfinite(form.lower[form.used]).any():
        yield _pointwise(e, e.instance.notation.bounds, np.maximum(excess, 0.0), e.tol * form.reference(e.lam))


def slack_price(e: Evidence) -> Iterator[Check]:
    """λ + μ = C: the Lagrangian is stationary in s. λ need not be unique, so μ meets the λ of its own solve."""
    form, name = e.form, e.instance.notation.slack_price
    if form.price.any():
        lam = form.per_slack(e.primal.lam)
        mu = np.maximum(form.price - lam if e.primal.mu is None else e.primal.mu, 0.0)
        yield _pointwise(e, name, np.abs(lam + mu - form.price), e.tol * form.price)
    elif form.ridge.any():
        yield _pointwise(e, name, np.abs(form.ridge * e.lam - e.s), e.margin_tolerance)


def feasibility(e: Evidence) -> Iterator[Check]:
    """margin ≥ 1 − s and s ≥ 0."""
    miss = np.where(e.form.lower < 0, np.abs(e.r - e.s), np.maximum(np.maximum(e.r - e.s, -e.s), 0.0))
    yield _pointwise(e, "primal feasibility", miss, e.tol * e.unit if e.form.hard.any() else e.margin_tolerance)


def slackness(e: Evidence) -> Iterator[Check]:
    """λ·(margin − 1 + s) = 0 and μ·s = 0: a constraint that is not tight has no price."""
    form, size = e.form, e.form.reference(e.lam)
    if not (form.lower < 0).any():
        yield _pointwise(
            e, e.instance.notation.margin_slackness, np.abs(e.lam * (e.s - e.r)), e.margin_tolerance * size
        )
    if form.price.any():
        mu = form.price - form.per_slack(e.lam)
        yield _pointwise(e, "μ·s = 0", np.abs(mu * e.s), form.per_slack(e.margin_tolerance, np.max) * form.price)


def nu_bounds(e: Evidence) -> Iterator[Check]:
    """The share of margin errors is at most ν, and the share of support vectors at least ν."""
    if (nu := e.instance.parameters.get("ν")) is None:
        return
    share = e.form.upper / e.form.upper.sum()
    errors, support = share[e.r > e.score_tolerance].sum(), share[e.lam > 0].sum()
    for name, value, excess in [
        ("margin errors ≤ ν", errors, errors - nu),
        ("support vectors ≥ ν", support, nu - support),
    ]:
        yield _overall(e, name, max(excess, 0.0), e.tol, e.gap_by_point, f"their share is {value:.4g}")


def gap(e: Evidence) -> Iterator[Check]:
    """P = D: the optimum lies between the two, so their distance bounds the error of both."""
    detail = "the optimum is zero, to rounding" if e.vanishes else ""
    yield _overall(e, "relative duality gap", e.gap, e.tol, e.gap_by_point, detail)


def scores(e: Evidence) -> Iterator[Check]:
    """wᵀφ(x) = Σ λₘyₘk(xₘ, x) at each training point: both sides describe one function."""
    tolerance = e.score_tolerance + e.fine * np.abs(_centred(e, e.w.scores))
    difference = e.w.scores - e.dual.w.scores
    if e.primal is e.dual:
        difference, tolerance = e.difference.scores, (tolerance.T + e.w_noise * e.space.radii).T
    yield _pointwise(e, "equal scores", np.abs(_centred(e, difference)), tolerance)


def resolution(e: Evidence) -> Iterator[Check]:
    """With C·‖x‖² tiny, rounding decides which points have λ = C. Then the objective is right, but w need not be."""
    form = e.form
    reach = e.radius * float(np.sum(np.abs(e.alpha).T @ e.space.radii))  # the most that w can add to a score
    undecided = form.biases and form.price.any() and not form.can_vanish and form.movable(e.lam, e.fine)[0].any()
    if undecided and np.ptp(e.v.scores[e.space.rows], axis=0).any() and 0 < reach < 1e3 * e.score_noise:
        detail = "the scores differ only in their last digits, so w is not determined. Raise C, or rescale X"
        yield _overall(e, "w is above rounding", e.score_noise, reach / 1e3, e.gap_by_point, detail)


def _centred(e: Evidence, values: Array) -> Array:
    """Drop the points without weight, and the common shift that the bias makes up for."""
    centred, rows = np.zeros(values.shape), e.space.rows
    centred[rows] = values[rows] - e.form.shifts * values[rows].mean(axis=0)
    return centred


def _pointwise(e: Evidence, name: str, residuals: Array, tolerances: Any, detail: str = "") -> Check:
    """Report a condition at the point that uses the most of its tolerance."""
    tolerances = np.broadcast_to(tolerances, residuals.shape)
    usage = np.where(residuals == 0, 1e-300 * np.tanh(tolerances), residuals / tolerances)
    worst = np.unravel_index(np.argmax(usage), usage.shape)
    return _check(e, name, residuals[worst], tolerances[worst], int(worst[0]), detail)


def _overall(e: Evidence, name: str, residual: float, tolerance: float, blame: Array, detail: str = "") -> Check:
    return _check(e, name, residual, tolerance, int(np.unravel_index(np.argmax(np.abs(blame)), blame.shape)[0]), detail)


def _check(e: Evidence, name: str, residual: float, tolerance: float, point: int, detail: str) -> Check:
    ok = bool(residual <= tolerance < np.inf)
    if not ok:
        detail = "; ".join(filter(None, [f"worst at {e.instance.sample.row_name(point)}", detail]))
    return Check(name, float(residual) + 0.0, float(tolerance), ok, point, detail)
