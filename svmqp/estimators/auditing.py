"""Judge a fitted scikit-learn classifier by svmqp's certificate."""

from typing import Any

import numpy as np

from svmqp.certificate.report import Report
from svmqp.errors import DataError
from svmqp.formulations.soft_margin import SVM
from svmqp.inputs.labels import listing
from svmqp.inputs.parameters import as_signs, as_weights
from svmqp.inputs.points import as_sample
from svmqp.kernels.names import named
from svmqp.numerics.arrays import Array, Points, dense

FLOAT32_ROUNDING = 1e-6
"""The training data may have passed through float32 on its way to the SVC."""


def audit(svc: Any, X: Any, y: Any, sample_weight: Any = None, tol: float = 1e-8) -> Report:
    """Report how far a fitted ``sklearn.svm.SVC`` is from the optimum of its own problem.

    Its multipliers and intercept are judged as they are, with nothing solved again. The report's `gap` is
    (P − D)/P, which bounds the relative error of the objective.

    Parameters
    ----------
    svc : sklearn.svm.SVC
        Fitted on two classes. A Pipeline that ends in one, or a refitted search, works too.
    X, y, sample_weight : array_like
        What it was fitted on.
    tol : float, default 1e-8
        The relative duality gap to accept.

    Returns
    -------
    Report

    Raises
    ------
    DataError
        If `svc` is not a fitted binary SVC, or was fitted on other data.
    """
    svc = getattr(svc, "best_estimator_", svc)
    if hasattr(svc, "steps"):
        return audit(svc[-1], svc[:-1].transform(X) if len(svc) > 1 else X, y, sample_weight, tol)
    if type(svc).__name__ == "NuSVC" or not all(hasattr(svc, name) for name in ("C", "kernel", "break_ties")):
        raise DataError(f"audit takes an SVC, which keeps its multipliers, but got {type(svc).__name__}.")
    if not hasattr(svc, "dual_coef_"):
        raise DataError("This SVC is not fitted. Call its fit(X, y) first.")
    if len(svc.classes_) != 2:
        raise DataError(f"audit takes a binary SVC, but this one has the classes {listing(svc.classes_)}.")

    gamma = svc._gamma  # noqa: SLF001 (scikit-learn keeps the value of gamma="scale" nowhere else)
    kernel = named(svc.kernel, gamma=gamma, degree=svc.degree, coef0=svc.coef0)
    sample = as_sample(X, kernel.kind)
    weights = as_weights(sample_weight, sample)
    classes, signs = as_signs(y, sample, weights)
    if sample.values.shape != tuple(svc.shape_fit_) or not np.array_equal(classes, svc.classes_):
        raise DataError(
            f"The SVC was fitted on shape {tuple(svc.shape_fit_)} with the classes {listing(svc.classes_)}, but got "
            f"shape {sample.values.shape} with {listing(classes)}. Pass its training data."
        )
    weights = weights * np.asarray(svc.class_weight_)[(signs > 0).astype(int)]
    coefficients = dense(svc.dual_coef_).ravel()
    lam = np.zeros(len(sample))
    lam[_support(svc, sample.values, signs, weights)] = np.abs(coefficients)
    return SVM(X, y, svc.C, kernel, weights).certify(lam, float(svc.intercept_[0]), tol=tol)


def _support(svc: Any, X: Points, signs: Array, weights: Array) -> Array:
    """Return the rows of the support vectors. LIBSVM numbers them after it drops the rows of zero weight."""
    kept, stored = np.flatnonzero(weights), svc.support_vectors_
    numberings = [svc.support_]
    if svc.support_.max(initial=0) < len(kept):
        numberings.insert(0, kept[svc.support_])
    for rows in numberings:
        same_points = not stored.shape[0] or np.allclose(dense(X[rows]), dense(stored), rtol=FLOAT32_ROUNDING, atol=0)
        if same_points and np.all(signs[rows] * dense(svc.dual_coef_).ravel() >= 0):
            return rows
    raise DataError(
        "The SVC's support vectors are not at their rows of X and y. Pass its training data, in the same order and "
        "with the same scaling."
    )
