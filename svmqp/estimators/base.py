"""What the estimators share: their fitted attributes, their warnings and their scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from svmqp.certificate.report import Report
from svmqp.certificate.solution import DualSolution
from svmqp.errors import UncertifiedWarning, warn
from svmqp.estimators.fitting import Fit, Limits
from svmqp.estimators.training import Training, checked
from svmqp.inputs.parameters import as_count, as_flag
from svmqp.inputs.points import Sample, as_new_points
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.expansion import expand, explicit_scores
from svmqp.kernels.names import named
from svmqp.numerics.arrays import Array, Points, dense
from svmqp.problem.task import Binary, Regression
from svmqp.storage import Stored

MAX_KEPT_NUMBERS = 4_000_000
"""The solutions, which hold the training data, are kept for the pictures if they have up to this many numbers."""
NUMBERS_PER_POINT = 20
"""About how many numbers a solution has for each point, besides its features."""
MANY_PROBLEMS = 100
"""With this many pairs of classes, most coefficients are zero, and are stored as a sparse matrix."""


class Estimator(Stored, BaseEstimator):
    """The fitted attributes and the scores that all the estimators have."""

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    shrinking: bool
    max_iter: int
    verbose: bool
    time_limit: float | None = None
    intercept_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed" or getattr(self.kernel, "kind", "") == "gram"
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training data but the support vectors."""
        state = super().__getstate__()
        state.pop("_solutions", None)
        return state | {"solutions_": []} if "intercept_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "intercept_" in state:
            self.intercept_ = _read_only(self.intercept_)

    @cached_property
    def solutions_(self) -> list[DualSolution]:
        """The solution of each problem. Only the pictures need them, so they are completed on first use."""
        check_is_fitted(self)
        return [make() for make in self._solutions]

    @property
    def coef_(self) -> Points:
        """The weights of a linear kernel, one row for each problem. They are read-only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear) or self._weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        if not sp.issparse(self.dual_coef_):
            return _read_only(self._weights.T)
        weights = sp.csr_matrix(self._weights.T)
        weights.data.flags.writeable = False
        return weights

    def _training(self, X: Any, y: Any, sample_weight: Any, **about_y: Any) -> Training:
        """Check the parameters and the data, and fix the kernel."""
        as_flag(self.shrinking, "shrinking")
        data = checked(self, self._unfitted_kernel().kind, X, y, sample_weight, **about_y)
        self._fix_kernel(data)
        return data

    def _unfitted_kernel(self) -> Kernel:
        return named(self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)

    def _fix_kernel(self, data: Training) -> None:
        """Give gamma="scale" its value on all the data, and not on each pair of classes."""
        self._kernel = self._unfitted_kernel().fitted(data.points, data.weights)
        self._gamma, self.shape_fit_ = getattr(self._kernel, "gamma", 0.0), data.X.shape

    def _limits(self) -> Limits:
        max_iter = None if self.max_iter == -1 else as_count(self.max_iter, "max_iter, unless it is -1,")
        return Limits(self.tol, max_iter, self.time_limit, self.cache_size, bool(self.verbose))

    def _can_keep(self, data: Training, copies: int = 1) -> bool:
        """Tell whether `solutions_` is small enough to keep, if each point is in `copies` of them."""
        n = len(data.weights)
        numbers = data.points.size + NUMBERS_PER_POINT * n
        if not self._kernel.always_psd:  # a clipped kernel keeps its eigenvectors
            numbers += n * n
        return bool(copies * numbers <= MAX_KEPT_NUMBERS)

    def _keep(
        self,
        data: Training,
        fits: list[Fit],
        rows: list[Array],
        support: Array,
        dual_coef: Array,
        classes: Sequence[Array | None] = (None,),
    ) -> None:
        """Store the fits, each of which saw its own `rows` of the data, and has its own two `classes` or none."""
        self.certificates_ = [fit.certificate for fit in fits]
        self.objectives_ = np.array([fit.objective for fit in fits])
        self.__dict__.pop("solutions_", None)  # of an earlier fit
        names = data._replace(X=None, points=None, y=None)
        self._solutions = [
            partial(_named, fit.solution, names, part, sides)
            for fit, part, sides in zip(fits, rows, classes, strict=True)
            if fit.solution
        ]
        self.intercept_ = _read_only(np.array([fit.b for fit in fits]))
        self.fit_status_ = int(not all(self.certificates_))
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._kernel.kind == "gram" else data.X[support]
        self.dual_coef_ = sp.csr_matrix(dual_coef) if sp.issparse(self.support_vectors_) else dual_coef

        weights = [fit.w for fit in fits if fit.w is not None]
        # The features of strings are those that a pair of classes happens to have, so their w is of no use here.
        self._weights = np.column_stack(weights) if len(weights) == len(fits) and data.points.ndim == 2 else None
        if self._weights is None:
            values = np.concatenate([fit.expansion for fit in fits])
            problems = np.repeat(range(len(fits)), list(map(len, rows)))
            used = np.flatnonzero(values)
            anchors, position = np.unique(np.concatenate(rows)[used], return_inverse=True)
            self._anchors = self._kernel.anchors(data.points, anchors)
            if len(fits) < MANY_PROBLEMS:
                self._expansion = np.zeros((len(anchors), len(fits)))
                self._expansion[position, problems[used]] = values[used]
            else:
                self._expansion = sp.csr_array((values[used], (position, problems[used])), (len(anchors), len(fits)))

    def _warn(self, fits: list[Fit]) -> None:
        """Say here what the fits did not say where they ran."""
        if notes := [note for fit in fits for note in fit.certificate.notes]:
            warn(notes[0])
        if any(fit.steps >= self.max_iter > 0 and not fit.certificate.ok for fit in fits):
            warn(
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing your data with "
                "StandardScaler or MinMaxScaler.",
                ConvergenceWarning,
            )
        warn_of_failures([fit.certificate for fit in fits], "fits")

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        if len(self.shape_fit_) == 1:  # the points are strings or other objects
            return self._scores_at(as_new_points(X, Sample(self.support_vectors_), self._kernel.kind))
        return self._scores_at(validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64))

    def _scores_at(self, X: Points) -> Array:
        X = dense(X) if self._kernel.kind == "gram" else sp.csr_array(X) if sp.issparse(X) else X
        self._kernel.check_domain(X, "X")
        if self._weights is not None:
            return explicit_scores(self._kernel, X, self._weights) + self.intercept_
        return expand(self._kernel, X, self._anchors, self._expansion) + self.intercept_


def warn_of_failures(certificates: list[Report], what: str) -> None:
    """Issue one `UncertifiedWarning` for all the certificates that fail."""
    if failed := [certificate for certificate in certificates if not certificate.ok]:
        count = f"{len(failed)} of {len(certificates)} {what}"
        warn(f"{count} are not certified. {failed[0].failures()}", UncertifiedWarning)


def _read_only(values: Array) -> Array:
    values = values.copy()
    values.flags.writeable = False
    return values


def _named(given: DualSolution | Callable[[], Fit], data: Training, rows: Array, classes: Array | None) -> DualSolution:
    """Give a solution the caller's names for its rows, its columns, and its target or its classes."""
    import pandas as pd

    solution = given if isinstance(given, DualSolution) else given().solution
    assert isinstance(solution, DualSolution)
    index = pd.Index(rows) if data.labels is None else data.labels[rows]
    sample = replace(solution.problem.sample, columns=data.columns, index=index)
    task = solution.problem.task
    if isinstance(task, Regression):
        task = replace(task, target_name=data.target_name)
    if isinstance(task, Binary) and classes is not None:
        task = Binary(task.y, classes)
    solution.problem = replace(solution.problem, sample=sample, task=task)
    return solution
