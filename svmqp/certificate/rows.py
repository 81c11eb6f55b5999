"""Turn a residual and its tolerance into a row of a report."""

from typing import Any

import numpy as np

from svmqp.certificate.report import Check
from svmqp.certificate.residuals import Residuals
from svmqp.numerics.arrays import Array


def at_worst_point(r: Residuals, name: str, residuals: Array, tolerances: Any, detail: str = "") -> Check:
    """Report a condition on each point, at the point that uses the most of its tolerance."""
    tolerances = np.broadcast_to(tolerances, residuals.shape)
    usage = np.where(residuals == 0, 0.0, residuals / tolerances)
    if not usage.any():  # it holds exactly everywhere, so show a point that has a tolerance
        usage = tolerances
    worst = np.unravel_index(np.argmax(usage), usage.shape)
    return _check(r, name, residuals[worst], tolerances[worst], int(worst[0]), detail)


def overall(
    r: Residuals, name: str, residual: float, tolerance: float, blame: Array | None = None, detail: str = ""
) -> Check:
    """Report a condition on all points together. The largest entry of `blame` names a point, if one is at fault."""
    point = None if blame is None else int(np.unravel_index(np.argmax(np.abs(blame)), blame.shape)[0])
    return _check(r, name, residual, tolerance, point, detail)


def _check(r: Residuals, name: str, residual: float, tolerance: float, point: int | None, detail: str) -> Check:
    ok = bool(residual <= tolerance < np.inf)
    if not ok and point is not None:
        worst = f"worst at {r.problem.sample.row_name(point)}"
        detail = f"{worst}; {detail}" if detail else worst
    return Check(name, float(residual) + 0.0, float(tolerance), ok, point, detail)
