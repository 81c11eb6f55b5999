"""The seeded problems of the sweep: an ordinary family and an extreme one, over all the built-in formulations."""

from dataclasses import dataclass, field

import numpy as np

import svmqp
from svmqp import kernels

FORMULATIONS = (
    "svm",
    "hard-margin",
    "squared-hinge",
    "nu",
    "svr",
    "one-class",
    "least-squares",
    "crammer-singer",
    "weston-watkins",
    "nu-svr",
)
"""Seeds take these in turn. The hard margin and the two multiclass methods each have a turn of their own."""
MULTICLASS = ("crammer-singer", "weston-watkins")
REGRESSIONS = ("svr", "nu-svr", "least-squares")
UNIX_TIME = 1.7e9
"""A recent time stamp, in seconds."""


@dataclass
class Problem:
    """The arguments of one formulation. `y` holds ±1, real targets, or the classes 0, 1, 2, …"""

    X: np.ndarray
    y: np.ndarray
    C: float
    weights: np.ndarray
    bias: bool
    kernel: kernels.Kernel = field(default_factory=kernels.Linear)
    formulation: str = "svm"
    nu: float = 0.5
    epsilon: float = 0.0

    def svm(self):
        """Hand the problem to svmqp."""
        X, y, common = self.X, self.y, {"kernel": self.kernel, "sample_weight": self.weights}
        if self.formulation == "one-class":
            return svmqp.OneClassSVM(X, self.nu, **common)
        common["bias"] = self.bias
        match self.formulation:
            case "svm" | "hard-margin":
                return svmqp.SVM(X, y, self.C, **common)
            case "squared-hinge":
                return svmqp.SquaredHingeSVM(X, y, self.C, **common)
            case "nu":
                return svmqp.NuSVM(X, y, self.nu, **common)
            case "svr":
                return svmqp.EpsilonSVR(X, y, self.C, self.epsilon, **common)
            case "nu-svr":
                return svmqp.NuSVR(X, y, self.nu, self.C, **common)
            case "least-squares":
                return svmqp.KernelLeastSquares(X, y, self.C, **common)
        return svmqp.MulticlassSVM(X, y, self.C, method=self.formulation, **common)


def random_problem(seed: int) -> Problem:
    """Draw a soft-margin SVM of up to 120 points, with the range of C, scales and defects of `ordinary`."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 120))
    d = int(rng.integers(n, 2 * n)) if n < 40 and rng.random() < 0.5 else int(rng.integers(1, 12))
    y = np.where(rng.random(n) < rng.choice([0.5, 0.3, 0.08]), 1.0, -1.0)
    y[:2] = 1, -1
    X = rng.normal(size=(n, d)) + y[:, None] * rng.choice([0, 0.5, 1, 3]) * rng.normal(size=d)
    X = _with_ties_and_duplicates(rng, X, y, kept=2)
    bias = rng.random() < 0.9
    X = _in_units(rng, X, may_shift=bias)
    weights = _weights(rng, n, kept=2)
    kernel = _rbf(rng, X) if rng.random() < 0.25 else kernels.Linear()
    return Problem(X, y, 10 ** rng.uniform(-4, 4), weights, bias, kernel)


def ordinary(seed: int) -> Problem:
    """Draw C from 1e-4 to 1e4 and feature scales from 1e-3 to 1e3, with offsets, duplicates, ties and imbalance."""
    rng = np.random.default_rng([1, seed])
    kind = rng.choice(["linear", "rbf", "polynomial"], p=[0.5, 0.3, 0.2])
    problem = _unscaled(rng, formulation_of(seed), max_features={"linear": None, "rbf": None, "polynomial": 5}[kind])
    problem.X = _in_units(rng, problem.X, may_shift=problem.bias)
    if kind != "linear":
        problem.kernel = _rbf(rng, problem.X) if kind == "rbf" else _polynomial(rng, problem.X)
    if problem.formulation in REGRESSIONS:
        scale = 10 ** rng.uniform(-2, 3)
        offset = 10 ** rng.uniform(0, 3) * rng.normal() if rng.random() < 0.4 else 0.0
        problem.y, problem.epsilon = (problem.y + offset) * scale, problem.epsilon * scale
    if problem.formulation != "hard-margin":
        problem.C = 10 ** rng.uniform(-4, 4)
    return problem


def extreme(seed: int, formulation: str | None = None) -> Problem:
    """Draw time stamps, offsets and outliers to 1e12, C from 1e-12 to 1e12, composite kernels and optima of zero."""
    rng = np.random.default_rng([2, seed])
    kind = rng.choice(["linear", "single", "composite"], p=[0.4, 0.25, 0.35])
    problem = _unscaled(rng, formulation or formulation_of(seed), max_features=None if kind == "linear" else 3)
    if rng.random() < 0.5:
        problem.X = _in_units(rng, problem.X, may_shift=True)
    for _ in range(rng.choice(3, p=[0.2, 0.6, 0.2])):
        column = rng.integers(problem.X.shape[1])
        problem.X[:, column] = _distorted(rng, problem.X[:, column])
    if rng.random() < 0.03:
        problem.X[:] = problem.X[0]
    if kind != "linear":
        histograms = rng.random() < 0.5
        if histograms:
            problem.X = np.abs(problem.X)
        problem.kernel = (_single if kind == "single" else _composite)(rng, problem.X, histograms)
    if problem.formulation in REGRESSIONS:
        if rng.random() < 0.1:
            problem.epsilon = np.ptp(problem.y) * rng.choice([0.5, 1])  # every target fits in the tube, or just about
        if rng.random() < 0.15:
            problem.y[:] = rng.choice([0, 0, 0.1, UNIX_TIME, -1e12])
        elif rng.random() < 0.7:
            problem.y = _distorted(rng, problem.y)
    if problem.formulation != "hard-margin":
        problem.C = 10 ** (rng.uniform(-12, 12) if rng.random() < 0.6 else rng.uniform(-2, 2))
    if rng.random() < 0.15:
        problem.nu *= 10 ** rng.uniform(-12, 0)
    return problem


FAMILIES = {"ordinary": ordinary, "extreme": extreme}


def formulation_of(seed: int) -> str:
    return FORMULATIONS[seed % len(FORMULATIONS)]


def _unscaled(rng, formulation, max_features) -> Problem:
    """Draw points and targets of size about 1. Without `max_features`, some have more features than points."""
    k = int(rng.integers(2, 5)) if formulation in MULTICLASS else 2
    n = int(rng.integers(2 * k, 80 // k + 1))
    wide = max_features is None and rng.random() < 0.2
    d = int(rng.integers(n, 2 * n) if wide else rng.integers(1, (max_features or 11) + 1))
    shares = rng.choice([1, 0.4, 0.1]) ** np.linspace(0, 1, k)
    classes = rng.choice(k, n, p=shares / shares.sum())
    classes[:k] = range(k)
    apart = rng.choice([1, 3, 6] if formulation == "hard-margin" else [0, 0.5, 1, 3])
    X = rng.normal(size=(n, d)) + apart * rng.normal(size=(k, d))[classes]
    if formulation in REGRESSIONS:
        trend = X @ rng.normal(size=d) / np.sqrt(d)
        y = (np.sin(trend) if rng.random() < 0.3 else trend) + rng.choice([0, 0.01, 0.3, 1]) * rng.normal(size=n)
        y = np.round(y) if rng.random() < 0.15 else y
    else:
        y = classes if formulation in MULTICLASS else 2.0 * classes - 1
    X = _with_ties_and_duplicates(rng, X, y, kept=k)
    bias = formulation == "one-class" or rng.random() < 0.8
    weights = _weights(rng, n, kept=k)
    largest_nu = 1.0
    if formulation == "nu" and bias:
        largest_nu = 2 * min(weights[y > 0].sum(), weights[y < 0].sum()) / weights.sum()
    nu = min(largest_nu, 1.0) * (1.0 if rng.random() < 0.1 else rng.uniform(0.01, 1))
    return Problem(X, y, np.inf, weights, bias, formulation=formulation, nu=nu, epsilon=rng.choice([0, 0.01, 0.1, 0.5]))


def _with_ties_and_duplicates(rng, X, y, kept):
    """Return the points. A duplicate mostly takes its original's entry of `y` too. The first `kept` rows stay."""
    n = len(X)
    if rng.random() < 0.15:
        X = np.round(X)
    if rng.random() < 0.3:
        copies, originals = rng.integers(kept, n, n // 3), rng.integers(0, n, n // 3)
        X[copies] = X[originals]
        if rng.random() < 0.7:
            y[copies] = y[originals]
    return X


def _in_units(rng, X, may_shift):
    d = X.shape[1]
    if may_shift and rng.random() < 0.3:
        X = X + 10 ** rng.uniform(0, 4) * rng.normal(size=d)
    return X * 10 ** rng.uniform(-3, 3, d if rng.random() < 0.5 else 1)


def _weights(rng, n, kept):
    weights = np.ones(n)
    if rng.random() < 0.2:
        weights[kept:] = rng.choice([0, 0.1, 1, 2.5], n - kept)
    return weights


def _distorted(rng, values):
    """Turn a column into time stamps, move it far away, or give it an outlier."""
    how = rng.choice(["seconds", "milliseconds", "offset", "outlier"])
    far = rng.choice([-1, 1]) * 10 ** rng.uniform(4, 12)
    if how == "offset":
        return values + far
    if how == "outlier":
        return np.where(np.arange(len(values)) == rng.integers(len(values)), far, values)
    seconds = UNIX_TIME + 10 ** rng.uniform(0, 7.5) * (values - values.mean()) / (values.std() or 1)
    return np.round(seconds if how == "seconds" else 1000 * seconds)


def _rbf(rng, X):
    return kernels.RBF(10 ** rng.uniform(-2, 1) / (X.var(axis=0).sum() or 1))


def _polynomial(rng, X):
    """γ is near 1 over the mean of ‖x‖², so that the kernel's values are near 1."""
    gamma = 10 ** rng.uniform(-1, 1) / (np.mean(X**2, axis=0).sum() or 1)
    return kernels.Polynomial(int(rng.integers(2, 4)), gamma, float(rng.choice([0, 1, 1])))


def _single(rng, X, histograms):
    """Draw one kernel, whose γ may take no notice of the data's scale."""
    suits_data = rng.random() < 0.7
    match rng.choice(["linear", "polynomial", "rbf", "chi-square", "intersection"][: 5 if histograms else 3]):
        case "linear":
            return kernels.Linear()
        case "polynomial":
            return _polynomial(rng, X) if suits_data else kernels.Polynomial(int(rng.integers(2, 4)))
        case "rbf":
            return _rbf(rng, X) if suits_data else kernels.RBF(10 ** rng.uniform(-6, 2))
        case "chi-square":
            return kernels.ChiSquare(10 ** rng.uniform(-2, 1) / ((X.std(axis=0).sum() or 1) if suits_data else 1))
    return kernels.HistogramIntersection()


def _composite(rng, X, histograms):
    first, second, third = (_single(rng, X, histograms) for _ in range(3))
    factor = 10 ** rng.uniform(-6, 6)
    choices = [first + second, first * second, factor * first, factor * first + second, first * second + factor * third]
    return choices[rng.integers(len(choices))]
