"""Cross-check seeded random problems, and hunt for a false "ok".

    python -m benchmarks.sweep [COUNT] [--start SEED] [--fast]

Every answer that svmqp calls ok is judged by two references that share no code with it: its own duality gap in
exact arithmetic, and the objective of Clarabel's answer. Exits with 1 on a false "ok" or under 99% certified.
"""

import argparse
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

import svmqp
from svmqp import kernels

exact = np.vectorize(Fraction, otypes=[object])


@dataclass
class Problem:
    X: Any
    y: Any
    C: float
    weights: Any
    bias: bool
    gamma: float | None

    def svm(self) -> svmqp.SVM:
        kernel = kernels.Linear() if self.gamma is None else kernels.RBF(self.gamma)
        return svmqp.SVM(self.X, self.y, self.C, kernel, self.weights, self.bias)


def random_problem(seed: int) -> Problem:
    """Draw C from 1e-4 to 1e4 and feature scales from 1e-3 to 1e3, with offsets, duplicates, ties and imbalance."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 120))
    d = int(rng.integers(n, 2 * n)) if n < 40 and rng.random() < 0.5 else int(rng.integers(1, 12))
    y = np.where(rng.random(n) < rng.choice([0.5, 0.3, 0.08]), 1.0, -1.0)
    y[:2] = 1, -1
    X = rng.normal(size=(n, d)) + y[:, None] * rng.choice([0, 0.5, 1, 3]) * rng.normal(size=d)
    if rng.random() < 0.15:
        X = np.round(X)
    if rng.random() < 0.3:
        copies, originals = rng.integers(2, n, n // 3), rng.integers(0, n, n // 3)
        X[copies] = X[originals]
        y[copies] = y[originals] if rng.random() < 0.7 else y[copies]
    bias = rng.random() < 0.9
    if bias and rng.random() < 0.3:
        X += 10 ** rng.uniform(0, 4) * rng.normal(size=d)
    X *= 10 ** rng.uniform(-3, 3, d if rng.random() < 0.5 else 1)
    weights = np.ones(n)
    if rng.random() < 0.2:
        weights[2:] = rng.choice([0, 0.1, 1, 2.5], n - 2)
    gamma = 10 ** rng.uniform(-2, 1) / (X.var(axis=0).sum() or 1) if rng.random() < 0.25 else None
    return Problem(X, y, 10 ** rng.uniform(-4, 4), weights, bias, gamma)


def _gram(problem: Problem) -> Any:
    X = problem.X.astype(np.longdouble)
    return np.exp(-problem.gamma * ((X[:, None] - X) ** 2).sum(axis=2))


def _primal_value(problem: Problem, scores: Any, squared_norm: Any, b: float) -> float:
    hinge = np.maximum(1 - problem.y.astype(int) * (scores + (Fraction(b) if scores.dtype == object else b)), 0)
    costs = problem.C * problem.weights
    return float(squared_norm / 2 + (exact(costs) if scores.dtype == object else costs) @ hinge)


def upper_bound(problem: Problem, w: Any, b: float) -> float:
    """Return the primal objective at (w, b). For the RBF kernel, `w` holds the coefficients of an expansion."""
    if problem.gamma is None:
        return _primal_value(problem, exact(problem.X) @ exact(w), exact(w) @ exact(w), b)
    scores = _gram(problem) @ w
    return _primal_value(problem, scores, w @ scores, b)


def lower_bound(problem: Problem, lam: Any) -> float:
    """Return the dual objective at λ, once it is made exactly feasible."""
    y, lam = problem.y.astype(int), exact(np.clip(lam, 0, problem.C * problem.weights))
    if problem.bias and (excess := y @ lam):
        heavy = y * excess > 0
        lam[heavy] *= 1 - abs(excess) / lam[heavy].sum()
    if problem.gamma is None:
        v = (y * lam) @ exact(problem.X)
        return float(lam.sum() - v @ v / 2)
    alpha = (y * lam).astype(float)
    return float(lam.sum()) - float(alpha @ _gram(problem) @ alpha) / 2


def clarabel_bound(problem: Problem) -> float:
    """Return the primal objective at Clarabel's answer, which no optimum can exceed."""
    y, costs, points = problem.y, problem.C * problem.weights, problem.X
    if problem.gamma is not None:
        values, vectors = np.linalg.eigh(_gram(problem).astype(float))
        points = vectors * np.sqrt(np.maximum(values, 0))
    centre = points.mean(axis=0) * problem.bias
    w, b, s = cp.Variable(points.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True)
    margin = cp.multiply(y, (points - centre) @ w + b * problem.bias) >= 1 - s
    try:
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + costs @ s), [margin]).solve(cp.CLARABEL, tol_gap_abs=1e-14)
    except cp.SolverError:
        return np.inf
    if w.value is None:
        return np.inf
    weights = w.value if problem.gamma is None else y * margin.dual_value
    return upper_bound(problem, weights, float(b.value - centre @ w.value) * problem.bias)


def is_wrong(problem: Problem, solutions: list[Any]) -> bool:
    """Tell whether any solution's objective, or the objective of its own w and b, is over 2e-8 from the optimum."""
    low = max(lower_bound(problem, solution.lam) for solution in solutions)
    highs = [upper_bound(problem, s.w if problem.gamma is None else s.alpha, s.b) for s in solutions]
    high = min(*highs, clarabel_bound(problem))
    claims = [solution.objective for solution in solutions] + (highs if problem.gamma is None else [min(highs)])
    return any(max(claim - low, high - claim) > 2e-8 * high for claim in claims)


def outcome(seed: int, fast: bool = False) -> str:
    """Return "certified", "uncertified" or "false ok"."""
    problem = random_problem(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if fast:
            solutions = [problem.svm().solve()]
            ok = solutions[0].certificate.ok
        else:
            report = problem.svm().cross_check()
            solutions = [report.primal, report.dual]
            ok = report.ok and all(solution.certificate.ok for solution in solutions)
        certified = [solution for solution in solutions if solution.certificate.ok or ok]
        if certified and is_wrong(problem, certified):
            return "false ok"
    return "certified" if ok else "uncertified"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=2000)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--fast", action="store_true", help="test svm.solve() rather than the cross-check")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(args.start, args.start + args.count):
        result = outcome(seed, args.fast)
        counts[result] += 1
        if result != "certified":
            print(f"seed {seed}: {result}", flush=True)
    print(", ".join(f"{counts[name]} {name}" for name in ("certified", "uncertified", "false ok")))
    return int(counts["false ok"] > 0 or counts["certified"] < 0.99 * args.count)


if __name__ == "__main__":
    sys.exit(main())
