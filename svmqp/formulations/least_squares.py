"""Kernel least squares: kernel ridge regression, and the least-squares SVM."""

from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.certificate.report import Check, Report
from svmqp.certificate.residuals import pointwise_tolerance
from svmqp.display.labelling import labelled
from svmqp.display.notation import Notation
from svmqp.dual import Factored, quadratic
from svmqp.formulations.base import Formulation, Indefinite
from svmqp.inputs.parameters import as_positive, as_reals
from svmqp.kernels import Kernel
from svmqp.numerics.arrays import Array, Points
from svmqp.problem.standard_form import ridged, single_output, spread


def primal(Phi: Points, y: Array, C: float | Array, bias: bool = True) -> cp.Problem:
    """min ½wᵀw + (C/2)·sᵀs, where s holds the residuals."""
    w, s = cp.Variable(Phi.shape[1], name="w"), cp.Variable(len(y), name="s")
    b = cp.Variable(name="b") if bias else 0
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.multiply(C, cp.square(s))) / 2)
    return cp.Problem(objective, labelled(residual=y - (Phi @ w + b) == s))


def dual(K: Array | Factored, y: Array, C: float | Array, bias: bool = True) -> cp.Problem:
    """max yᵀλ − ½λᵀKλ − λᵀλ/(2C). The primal has only equalities, so λ takes either sign."""
    lam = cp.Variable(len(y), name="lam")
    objective = cp.Maximize(y @ lam - quadratic(lam, K) / 2 - cp.sum(cp.multiply(1 / C, cp.square(lam))) / 2)
    return cp.Problem(objective, labelled(balance=cp.sum(lam) == 0 if bias else None))


def closed_form(Phi: Array, y: Array, C: Array, bias: bool) -> Array:
    """Return the fitted values b + K(K + I/C)⁻¹(y − b), through a QR factorization so that K is never inverted."""
    (n, d), root = Phi.shape, np.sqrt(C)
    design = np.block([[Phi * root[:, None], root[:, None]], [np.eye(d), np.zeros((d, 1))]])[:, : d + bias]
    Q = np.linalg.qr(design)[0][:n]
    return Q @ (Q.T @ (root * y)) / root


class KernelLeastSquares(Formulation):
    """Regularized least squares in feature space.

    ::

        primal   min ½wᵀw + (C/2)·sᵀs            s.t. y − (Xᵀw + b·1) = s
        dual     max yᵀλ − ½λᵀKλ − λᵀλ/(2C)      s.t. 1ᵀλ = 0
        KKT      w = X·λ,   λ = C·s,   so (K + I/C)·λ + b·1 = y

    With ``bias=False`` it is scikit-learn's ``KernelRidge(alpha=1/C)``. On targets of ±1 it is the least-squares SVM,
    and the sign of `predict` is the class.

    Parameters
    ----------
    X, kernel, sample_weight, bias, indefinite
        As in `SVM`.
    y : array_like
        Real targets.
    C : float, default 1
        The price of squared residuals.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Any = None,
        bias: bool = True,
        indefinite: Indefinite = "raise",
    ) -> None:
        super().__init__(X, kernel, sample_weight, bias, indefinite)
        C, y = as_positive(C, "C"), as_reals(y, self._sample, "y")
        notation = Notation(
            "Kernel least squares",
            primal={"objective": "½wᵀw + (C/2)·sᵀs", "residual": "y − (Xᵀw + b·1) = s"},
            dual={"objective": "yᵀλ − ½λᵀKλ − λᵀλ/(2C)", "balance": "1ᵀλ = 0"},
            recovery="w = X·λ",
            slack_price="λ = C·s",
        )
        self._unit = spread(y[self._rows], self._bias)
        form = single_output(np.ones(len(y)), y, C * self._weights, self._bias, unit=self._unit, can_vanish=True)
        self._pose(ridged(form, signed=True), notation, {"C": C}, y, None)
        self._states(primal, dual, y=y, C=C * self._weights, bias=self._bias)

    def cross_check(
        self, solver: str = "OSQP", tol: float = 1e-8, refine: bool = True, **solver_options: Any
    ) -> Report:
        """Check the primal and the dual against each other, and against the closed form. See `SVM.cross_check`."""
        report = super().cross_check(solver, tol, refine, **solver_options)
        fitted = closed_form(self._instance.space.basis.points, **self._data)
        miss = np.abs(report.dual._scores()[self._rows] - fitted)
        tolerance = pointwise_tolerance(tol) * self._unit + 1e-13 * float(np.abs(fitted).max())
        point, ok = int(self._rows[miss.argmax()]), bool(miss.max() <= tolerance)
        detail = "" if ok else f"worst at {self._sample.row_name(point)}"
        report.checks.append(Check("the closed form agrees", float(miss.max()), tolerance, ok, point, detail))
        return report
