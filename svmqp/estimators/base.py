"""What the estimators share: checking input as scikit-learn does, solving, and keeping only what prediction needs."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from svmqp.certificate.report import Report
from svmqp.errors import DataError, DataWarning, NotPSDError, UncertifiedWarning, warn
from svmqp.formulations.base import BoxFormulation
from svmqp.inputs.parameters import as_weights
from svmqp.inputs.points import Sample
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.expansion import expand, explicit_scores
from svmqp.kernels.names import named
from svmqp.kernels.spaces import KernelSpace
from svmqp.numerics.arrays import Array, Points, dense
from svmqp.storage import Stored


class Fit(NamedTuple):
    """One solved problem, without its data. `expansion` multiplies the kernel to predict, unless there is a `w`."""

    alpha: Array
    expansion: Array
    w: Array | None
    b: float
    objective: float
    steps: int
    certificate: Report
    boundary_width: float


def fit_one(pose: Callable[..., BoxFormulation], options: dict[str, Any]) -> Fit:
    """Solve one problem, clipping its kernel if need be. It may run in another process, so it does not warn."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UncertifiedWarning)
        warnings.simplefilter("ignore", DataWarning)
        try:
            solution = pose().solve(**options)
        except NotPSDError:
            solution = pose(indefinite="clip").solve(**options)
    space, u, alpha = solution.problem.space, solution.candidate.w.u, solution.alpha
    expansion, w = (space.expansion(u), None) if isinstance(space, KernelSpace) else (alpha, u)
    return Fit(
        alpha=alpha,
        expansion=expansion,
        w=w,
        b=solution.b,
        objective=solution.objective,
        steps=solution.steps,
        certificate=replace(solution.certificate, dual=None),
        boundary_width=solution.boundary_width,
    )


class Estimator(Stored, BaseEstimator):
    """The fitted attributes and the scores that all three estimators have."""

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    time_limit: float | None
    verbose: bool
    dual_coef_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed" or getattr(self.kernel, "kind", "") == "gram"
        tags.input_tags.sparse = True
        return tags

    @property
    def coef_(self) -> Array:
        """The weights of a linear kernel, one row for each problem."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear) or self._weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._weights.T

    def _prepare(self, X: Points, sample_weight: Any) -> Array:
        """Fix the kernel on all the data, and return the checked weights."""
        weights = as_weights(_check_sample_weight(sample_weight, X, dtype=np.float64), Sample(X))
        kernel: Kernel = named(self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        if kernel.kind == "gram" and X.shape[0] != X.shape[1]:
            raise DataError(f"A precomputed matrix must be square, but X has shape {X.shape}.")
        self._kernel = kernel.fitted(X, weights)
        self._gamma, self.shape_fit_ = getattr(self._kernel, "gamma", 0.0), X.shape
        return weights

    def _options(self) -> dict[str, Any]:
        return {
            "tol": self.tol,
            "time_limit": self.time_limit,
            "cache_size": self.cache_size,
            "progress": bool(self.verbose),
        }

    def _keep(self, X: Points, fits: list[Fit], rows: list[Array], support: Array, scale: float = 1.0) -> None:
        """Store the fits, each of which saw its own `rows` of X. All scores are multiplied by `scale`."""
        self.certificates_ = [fit.certificate for fit in fits]
        self.objectives_ = np.array([fit.objective for fit in fits])
        self.intercept_ = scale * np.array([fit.b for fit in fits])
        self.fit_status_ = int(not all(self.certificates_))
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._kernel.kind == "gram" else X[support]

        weights = [fit.w for fit in fits if fit.w is not None]
        self._weights = scale * np.column_stack(weights) if len(weights) == len(fits) else None
        if self._weights is None:
            values, problems = (
                np.concatenate([fit.expansion for fit in fits]),
                np.repeat(range(len(fits)), list(map(len, rows))),
            )
            used = np.flatnonzero(values)
            anchors, position = np.unique(np.concatenate(rows)[used], return_inverse=True)
            expansion = sp.csr_array((scale * values[used], (position, problems[used])), (len(anchors), len(fits)))
            self._anchors, self._expansion = (
                self._kernel.anchors(X, anchors),
                dense(expansion) if len(fits) < 100 else expansion,
            )

        if notes := [note for certificate in self.certificates_ for note in certificate.notes]:
            warn(notes[0])
        if failed := [certificate for certificate in self.certificates_ if not certificate.ok]:
            warn(f"{len(failed)} of {len(fits)} fits are not certified. {failed[0].failures()}", UncertifiedWarning)

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        X = dense(X) if self._kernel.kind == "gram" else sp.csr_array(X) if sp.issparse(X) else X
        self._kernel.check_domain(X, "X")
        if self._weights is not None:
            return explicit_scores(self._kernel, X, self._weights) + self.intercept_
        return expand(self._kernel, X, self._anchors, self._expansion) + self.intercept_
