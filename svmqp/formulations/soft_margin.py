"""The soft-margin support vector machine."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.display.notation import Notation
from svmqp.dual import soft_margin_dual
from svmqp.formulations.base import BoxFormulation, Given, Indefinite
from svmqp.formulations.definition import Definition
from svmqp.inputs.parameters import as_positive, as_signs
from svmqp.inputs.points import to_array
from svmqp.kernels import Kernel
from svmqp.numerics.arrays import Array
from svmqp.primal import soft_margin_primal
from svmqp.problem.standard_form import single_output
from svmqp.problem.task import Binary
from svmqp.routes.exact.solution import ExactSolution, solve_exactly
from svmqp.routes.path import Path
from svmqp.routes.sides import Statements

_DUAL = {"objective": "1ᵀλ − ½λᵀDiag(y)·K·Diag(y)λ", "balance": "yᵀλ = 0", "lower": "λ ≥ 0"}
_SOFT = Notation(
    "Soft-margin SVM",
    primal={"objective": "½wᵀw + C·1ᵀs", "margin": "Diag(y)(Xᵀw + b·1) ≥ 1 − s", "slack": "s ≥ 0"},
    dual=_DUAL | {"upper": "λ ≤ C"},
)
_HARD = Notation(
    "Hard-margin SVM",
    primal={"objective": "½wᵀw", "margin": "Diag(y)(Xᵀw + b·1) ≥ 1"},
    dual=_DUAL,
    bounds="λ ≥ 0",
    margin_slackness="λ·(margin − 1) = 0",
)


def define(task: Binary, weights: Array, bias: bool, C: float) -> Definition:
    """α = y∘λ, every margin must reach 1, and 0 ≤ λ ≤ C."""
    return Definition(
        task=task,
        arguments={"y": task.y, "C": np.where(weights > 0, C, 0.0) * weights, "bias": bias},
        form=single_output(task.y, 1.0, C, weights, bias),
        notation=_HARD if np.inf == C else _SOFT,
        parameters={"C": C},
    )


class SVM(BoxFormulation):
    """The soft-margin SVM for two classes.

    ::

        primal   min ½wᵀw + C·1ᵀs                  s.t. Diag(y)(Xᵀw + b·1) ≥ 1 − s,  s ≥ 0
        dual     max 1ᵀλ − ½λᵀDiag(y)·K·Diag(y)λ   s.t. yᵀλ = 0,  0 ≤ λ ≤ C

    Parameters
    ----------
    X : array_like, sparse matrix or data frame
        The points, one per row. A `Precomputed` kernel takes the Gram matrix, and `Spectrum` takes strings.
    y : array_like
        Any two labels. The larger in sort order is +1.
    C : float, default 1
        The price of slack. ``float("inf")`` is the hard margin.
    kernel : Kernel, default Linear()
    sample_weight : array_like, optional
        Point i pays ``C * sample_weight[i]``. A point of zero weight acts as if it were absent.
    bias : bool, default True
        If False, b = 0 and the dual has no yᵀλ = 0.
    indefinite : {"raise", "clip"}, default "raise"
        What to do with a Gram matrix that has negative eigenvalues. "clip" trains on the nearest PSD matrix, and
        `clipping` says how much that changed.

    Raises
    ------
    DataError
        If the data or a parameter is invalid.
    NotPSDError
        If the Gram matrix breaks Mercer's condition.

    Examples
    --------
    >>> report = SVM([[0.0], [2.0]], ["no", "yes"], C=10).cross_check()
    >>> report.ok, round(report.dual.objective, 9)
    (True, 0.5)
    """

    statements = Statements(soft_margin_primal, soft_margin_dual)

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
        given = Given.checked(X, kernel, sample_weight, bias, indefinite)
        self._C = as_positive(C, "C", infinite=True)
        self._written = C, given.weights if sample_weight is None else to_array(sample_weight, "").ravel().copy()
        classes, signs = as_signs(y, given.sample, given.weights)
        super().__init__(given, define(Binary(signs, classes), given.weights, given.bias, self._C))

    @property
    def y(self) -> Array:
        """The labels as −1 and +1."""
        return self.problem.task.y

    @property
    def C(self) -> float:
        """The price of slack."""
        return self._C

    def exact(self) -> ExactSolution:
        """Solve in rational arithmetic, and verify the KKT conditions with no tolerance.

        Numbers are read as they print, so 0.1 is 1/10. Pass `fractions.Fraction` for a value such as 1/3. It takes
        up to 1,000 points.

        Returns
        -------
        ExactSolution
            With `lam`, `b`, `bias_interval`, `objective` and, for a linear kernel, `w`, all as fractions.

        Raises
        ------
        DataError
            If the kernel has irrational values, as RBF has.
        """
        return solve_exactly(self.problem, *self._written, lambda: self.dual().solve())

    def path(self, C_min: float, C_max: float) -> Path:
        """Follow the solution as C grows. λ(C) is piecewise linear, with a break wherever a point changes role.

        Parameters
        ----------
        C_min, C_max : float
            The range to cover. This problem's own C plays no part.

        Returns
        -------
        Path
            With `breakpoints`, `events`, and `at(C)` for a certified solution anywhere on it.

        Raises
        ------
        TooLargeError
            Past 10,000 points, or 2,000 for a kernel with no small Φ.
        """
        notation = _SOFT if self.problem.form.biases else _SOFT.without_bias()
        return Path(replace(self.problem, notation=notation), C_min, C_max)
