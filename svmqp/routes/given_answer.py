"""Judge an answer that came from elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.certificate.conditions import judge
from svmqp.certificate.report import Report
from svmqp.certificate.residuals import Evidence, pointwise_tolerance
from svmqp.certificate.solution import DualSolution, PrimalSolution
from svmqp.errors import DataError
from svmqp.inputs.points import to_array
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem
from svmqp.routes.finish import answer_from, mend_rounding


def certify(instance: Problem, lam: Any, b: Any, w: Any, tol: float) -> Report:
    """Judge λ, b and w as they are given. A b or w that is None is derived from λ."""
    space, threshold = instance.space, pointwise_tolerance(tol)
    space.require_mercer()
    lam = _as_vector(lam, "lam", [len(instance.sample), len(space.rows)])
    if len(lam) < len(instance.sample):
        lam = np.bincount(space.rows, lam, len(instance.sample))

    with np.errstate(all="ignore"):
        dual = answer_from(instance, lam, threshold)
        evidence = Evidence(instance, dual, dual, tol)
        if mended := mend_rounding(evidence, judge(evidence)):
            dual = mended[0].dual
        primal = dual
        if w is not None:
            u = space.from_w(_as_vector(w, "w", [space.features.shape[1]]), instance.form.alpha(lam))
            primal = answer_from(instance, lam, threshold, w=instance.direction(u))
        if b is not None:
            b = _as_vector(b, "b", [1])
            if not instance.form.biases and b[0] != 0:
                raise DataError(f"This problem has no bias, so b must be 0 or None, but is {b[0]:g}.")
            primal = replace(primal, beta=b[: instance.form.biases])
        evidence = Evidence(instance, primal, primal, tol)
        report = judge(evidence)
    report.primal = PrimalSolution(instance, primal, evidence.P, report, {}, threshold)
    report.dual = DualSolution(instance, primal, evidence.D, report, {}, threshold)
    return report


def _as_vector(values: Any, name: str, lengths: list[int]) -> Array:
    try:
        vector = np.array(to_array(values, name), dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}") from error
    if values is None or vector.size not in lengths or np.squeeze(vector).ndim > 1:
        got = "is None" if values is None else f"has shape {vector.shape}"
        raise DataError(f"{name} must have {lengths[0]} value{'s' * (lengths[0] > 1)}, but {got}.")
    for i in np.flatnonzero(~np.isfinite(vector))[:1]:
        raise DataError(f"{name} is {vector.flat[i]} at position {i}, so there is no answer to judge.")
    return vector.ravel()
