"""The classifier: one soft-margin SVM for each pair of classes."""

from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import validate_data

from svmqp.errors import DataError
from svmqp.estimators.base import Estimator, fit_one
from svmqp.formulations.soft_margin import SVM
from svmqp.numerics.arrays import Array


class SVC(ClassifierMixin, Estimator):
    """A certified counterpart of ``sklearn.svm.SVC``: min ½wᵀw + C·1ᵀs for each pair of classes.

    Parameters
    ----------
    C, degree, coef0, class_weight, decision_function_shape, break_ties
        As in scikit-learn.
    kernel : str, callable or svmqp.kernels.Kernel, default "rbf"
        scikit-learn's names, and "chi2" and "intersection". An indefinite kernel is clipped, with a warning.
    gamma : "scale", "auto" or float, default "scale"
        "scale" counts each point as often as its sample weight says.
    tol : float, default 1e-8
        The relative duality gap to certify.
    cache_size : float, default 1024
        The most memory, in MiB, for the kernel values of one problem.
    time_limit : float, optional
        Seconds for one problem, after which its best answer is kept, with a warning.
    n_jobs : int, optional
        How many pairs of classes joblib solves at once.
    verbose : bool, default False
        Show a progress bar.

    Attributes
    ----------
    certificates_ : list of Report
        One for each pair of classes, in the order of `intercept_`.
    objectives_ : ndarray
        Their optimal values.
    classes_, class_weight_, coef_, dual_coef_, intercept_, support_, support_vectors_, n_support_, shape_fit_
        As in scikit-learn. So are `n_iter_`, which counts working sets, and `fit_status_`, which is 0 if certified.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 1024,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.time_limit, self.verbose = tol, cache_size, time_limit, verbose
        self.class_weight, self.decision_function_shape = class_weight, decision_function_shape
        self.break_ties, self.n_jobs = break_ties, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify each pair of classes. A point of zero weight acts as if it were absent."""
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise DataError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        weights = self._prepare(X, sample_weight)
        kept = np.flatnonzero(weights)
        self.classes_, present = np.unique(y[kept], return_inverse=True)
        k, codes = len(self.classes_), np.full(len(y), -1)
        codes[kept] = present
        if k < 2:
            raise DataError("y has only one class among the points with positive weight. A classifier needs two.")
        if self.class_weight == "balanced":
            self.class_weight_ = weights.sum() / (k * np.bincount(present, weights[kept]))
        else:
            self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=y[kept])
        if not np.all(self.class_weight_ > 0):
            raise DataError("Each class_weight must be positive. To leave a class out, set its sample_weight to 0.")
        weights = weights * self.class_weight_[codes]

        pairs = list(combinations(range(k), 2))
        rows = [np.flatnonzero((codes == i) | (codes == j)) for i, j in pairs]

        def problem(positive: int, part: Array) -> Any:
            points = X[part][:, part] if self._kernel.kind == "gram" else X if len(part) == len(y) else X[part]
            return partial(SVM, points, codes[part] == positive, self.C, self._kernel, weights[part])

        # scikit-learn scores the second class of two, but the first class of each pair of many.
        tasks = (
            delayed(fit_one)(problem(j if k == 2 else i, part), self._options())
            for (i, j), part in zip(pairs, rows, strict=True)
        )
        fits = Parallel(self.n_jobs if k > 2 else 1)(tasks)

        coefficients = np.zeros((k - 1, len(y)))
        for (i, j), part, fit in zip(pairs, rows, fits, strict=True):
            coefficients[np.where(codes[part] == i, j - 1, i), part] = fit.alpha
        support = np.flatnonzero(coefficients.any(axis=0))
        support = support[np.argsort(codes[support], kind="stable")]
        self.dual_coef_, self.n_iter_ = coefficients[:, support], np.array([fit.steps for fit in fits], dtype=np.int32)
        self.n_support_ = np.bincount(codes[support], minlength=k).astype(np.int32)
        self._keep(X, fits, rows, support)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return the score of each pair, or each class's votes with its summed scores squeezed in to break ties."""
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return scores[:, 0]
        return scores if self.decision_function_shape == "ovo" else self._votes(scores, break_ties=True)

    def predict(self, X: Any) -> Array:
        """Return the class that wins most of its pairs."""
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return self.classes_[(scores[:, 0] > 0).astype(int)]
        return self.classes_[self._votes(scores, self.break_ties).argmax(axis=1)]

    def _votes(self, scores: Array, break_ties: bool) -> Array:
        first, second = (np.eye(len(self.classes_))[side] for side in np.triu_indices(len(self.classes_), 1))
        confidence = scores @ (first - second)
        return (scores > 0) @ first + (scores <= 0) @ second + break_ties * confidence / (3 * (np.abs(confidence) + 1))
