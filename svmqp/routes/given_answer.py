"""Judge an answer that came from elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.certificate.judge import judge
from svmqp.certificate.report import Report
from svmqp.certificate.residuals import Residuals
from svmqp.certificate.solution import DualSolution, PrimalSolution
from svmqp.certificate.tolerances import pointwise_tolerance
from svmqp.display.words import counted
from svmqp.errors import DataError
from svmqp.inputs.points import to_array
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.finish import candidate_from
from svmqp.routes.rounding import mended


def certify(problem: Problem, lam: Any, b: Any, w: Any, tol: float) -> Report:
    """Judge λ, b and w as they are given. A b or w that is None is derived from λ."""
    space, threshold = problem.space, pointwise_tolerance(tol)
    space.require_mercer()
    lam = _as_vector(lam, "lam", [len(problem.sample), len(space.rows)])
    if len(lam) < len(problem.sample):
        lam = np.bincount(space.rows, lam, len(problem.sample))

    with np.errstate(all="ignore"):
        candidate = candidate_from(problem, lam, threshold)
        judgement = judge(Residuals.of(problem, candidate, candidate), tol)
        judgement = mended(judgement) or judgement
        candidate = judgement.residuals.primal
        if w is not None:
            u = space.from_w(_as_vector(w, "w", [space.features.shape[1]]), problem.form.alpha(lam))
            candidate = candidate_from(problem, lam, threshold, w=space.weights(u))
        if b is not None:
            b = _as_vector(b, "b", [1])
            if not problem.form.biases and b[0] != 0:
                raise DataError(f"This problem has no bias, so b must be 0 or None, but is {b[0]:g}.")
            candidate = replace(candidate, beta=b[: problem.form.biases])
        if w is not None or b is not None:
            judgement = judge(Residuals.of(problem, candidate, candidate, judgement.residuals.recovered), tol)
    for kind in (PrimalSolution, DualSolution):
        kind.certified_by(judgement, threshold, {})
    judgement.report.notes += _about_signs(problem.task.y, lam)
    return judgement.report


def _about_signs(y: Array, lam: Array) -> list[str]:
    if lam.min() >= 0 or (np.any(y * lam < 0) and np.any(y * lam > 0)):
        return []
    return [
        "These multipliers have one sign for each class, so they look like y∘λ, which scikit-learn keeps as "
        "dual_coef_. Pass λ itself: abs(lam)."
    ]


def _as_vector(values: Any, name: str, lengths: list[int]) -> Array:
    array = to_array(values, name)
    if np.iscomplexobj(array):
        raise DataError(f"{name} must hold real numbers, but is complex.")
    try:
        vector = np.array(array, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}") from error
    if values is None or vector.size not in lengths or np.squeeze(vector).ndim > 1:
        got = "is None" if values is None else f"has shape {vector.shape}"
        raise DataError(f"{name} must have {counted(lengths[0], 'value')}, but {got}.")
    if not np.isfinite(vector).all():
        i = np.argmin(np.isfinite(vector))
        raise DataError(f"{name} is {vector.flat[i]} at position {i}, so there is no answer to judge.")
    return vector.ravel()
