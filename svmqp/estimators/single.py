"""The estimators that solve a single problem: regression, and one class."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin
from sklearn.utils.validation import validate_data

from svmqp.estimators.base import Estimator, fit_one
from svmqp.formulations import one_class
from svmqp.formulations.base import BoxFormulation
from svmqp.formulations.svr import EpsilonSVR
from svmqp.inputs.parameters import as_share
from svmqp.numerics.arrays import Array, Points


class _Single(Estimator):
    def _solve(self, X: Points, pose: Callable[..., BoxFormulation], scale: float = 1.0) -> None:
        fit = fit_one(pose, self._options())
        support = np.flatnonzero(fit.alpha)
        self.dual_coef_, self.n_iter_ = scale * fit.alpha[None, support], fit.steps
        self._boundary_width = scale * fit.boundary_width
        self.n_support_ = np.array([len(support)], dtype=np.int32)
        self._keep(X, [fit], [np.arange(X.shape[0])], support, scale)


class SVR(RegressorMixin, _Single):
    """A certified counterpart of ``sklearn.svm.SVR``: min ½wᵀw + C·Σ max(|y − f(x)| − ε, 0).

    Parameters
    ----------
    C, epsilon
        As in scikit-learn.
    kernel, degree, gamma, coef0, tol, cache_size, time_limit, verbose
        As in `SVC`, whose fitted attributes it shares, apart from those about classes.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        C: float = 1.0,
        epsilon: float = 0.1,
        cache_size: float = 1024,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.C, self.epsilon, self.kernel, self.degree, self.gamma = C, epsilon, kernel, degree, gamma
        self.coef0, self.tol, self.cache_size = coef0, tol, cache_size
        self.time_limit, self.verbose = time_limit, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify. A point of zero weight acts as if it were absent."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True)
        weights = self._prepare(X, sample_weight)
        self._solve(X, partial(EpsilonSVR, X, y, self.C, self.epsilon, self._kernel, weights))
        return self

    def predict(self, X: Any) -> Array:
        """Return f(x) for each row."""
        return self._scores(X)[:, 0]


class OneClassSVM(OutlierMixin, _Single):
    """A certified counterpart of ``sklearn.svm.OneClassSVM``, on its scale: 0 ≤ λ ≤ 1 and 1ᵀλ = νn.

    Parameters
    ----------
    nu
        As in scikit-learn.
    kernel, degree, gamma, coef0, tol, cache_size, time_limit, verbose
        As in `SVC`, whose fitted attributes it shares, apart from those about classes. It adds `offset_`.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        nu: float = 0.5,
        cache_size: float = 1024,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.nu, self.kernel, self.degree, self.gamma, self.coef0 = nu, kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.time_limit, self.verbose = tol, cache_size, time_limit, verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve and certify. `y` is ignored."""
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        weights, nu = self._prepare(X, sample_weight), as_share(self.nu, "nu")
        self._solve(X, partial(one_class.OneClassSVM, X, nu, self._kernel, weights), nu * weights.sum())
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Array:
        """Return f(x), which is positive inside the region. It is exactly 0 within rounding of the boundary."""
        scores = self._scores(X)[:, 0]
        return np.where(np.abs(scores) <= self._boundary_width, 0.0, scores)

    def score_samples(self, X: Any) -> Array:
        """Return f(x) + `offset_`."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """Return +1 inside the region or on its boundary, and −1 outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
