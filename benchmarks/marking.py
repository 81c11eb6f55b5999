"""Grade right and mistaken answers to seeded problems, and count the verdicts.

    python benchmarks/marking.py [PROBLEMS] [FIRST_SEED]

No answer comes from svmqp. Clarabel solves each problem as a mistaken student would state it, and LIBSVM is stopped
early. Where the optimum is not unique, a linear program moves the answer to a random corner of the optimal set. Every
answer is rounded to four significant digits, and graded with each subset of λ, w and b.
"""

import sys
import warnings
from collections import Counter
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.optimize
from sklearn.svm import SVC

import svmqp
from svmqp import kernels

TIGHT = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13, "max_iter": 400}
CLEARLY = 0.01
"""A mistake counts when it changes the answer by ten times the tolerance. Many change nothing on a given problem."""


class Case(NamedTuple):
    svm: svmqp.SVM
    Phi: np.ndarray
    """Features with ΦΦᵀ = K."""
    has_w: bool


class Solved(NamedTuple):
    lam: np.ndarray
    w: np.ndarray
    b: float
    bias_interval: tuple[float, float]
    other_lam: np.ndarray


def problem(seed):
    """Small integer grids give ties, and so a λ or b that is not unique. Half of the others repeat some points."""
    rng = np.random.default_rng(seed)
    n, d, shape = rng.integers(4, 21), rng.integers(1, 4), seed % 4
    y = rng.permutation(np.resize([1.0, -1.0], n))
    X = rng.normal(size=(n, d)) + rng.choice([0.5, 1.5, 3]) * y[:, None] / np.sqrt(d)
    if shape == 0:
        X = X.round()
    if shape == 1:
        X[: n // 3], y[: n // 3] = X[-(n // 3) :], y[-(n // 3) :] * rng.choice([1, 1, 1, -1], n // 3)
        y[n // 3 : n // 3 + 2] = 1, -1
    kernel = [kernels.Linear(), kernels.Linear(), kernels.Polynomial(2), kernels.RBF(1.0), kernels.Linear()][seed % 5]
    if shape == 2 and isinstance(kernel, kernels.Linear):
        X = X * 10.0 ** rng.uniform(-1, 2.5, d) + rng.choice([0, 300], d)
    has_w = not isinstance(kernel, kernels.RBF)
    if has_w:
        Phi = kernel.features(X)
    else:
        distinct, place = np.unique(X, axis=0, return_inverse=True)
        values, vectors = np.linalg.eigh(kernel(distinct))
        Phi = (vectors * np.sqrt(np.maximum(values, 0)))[place.ravel()]
    C = rng.choice([0.01, 0.1, 0.3, 1, 10, 100, np.inf])
    if np.isinf(C) and not separable(Phi, y, True):
        C = 2.0
    return Case(svmqp.SVM(X, y, C, kernel), Phi, has_w)


def separable(Phi, y, bias):
    A = y[:, None] * np.column_stack([Phi, np.full(len(y), float(bias))])
    return scipy.optimize.linprog(np.zeros(A.shape[1]), -A, -np.ones(len(y)), bounds=(-300, 300)).success


def solve(case, rng, C, half=0.5, bias=True):
    """Solve min half·wᵀw + C·1ᵀs with Clarabel. Its multipliers solve max 1ᵀλ − λᵀQλ / (4·half)."""
    y, centre = case.svm.y, case.Phi.mean(axis=0) * bias
    Phi = case.Phi - centre
    if np.isinf(C) and not separable(case.Phi, y, bias):
        return None
    w, b, s = cp.Variable(Phi.shape[1]), cp.Variable(), cp.Variable(len(y))
    margin = cp.multiply(y, Phi @ w + b * bias) >= 1 - s
    cost, slack = (0, s == 0) if np.isinf(C) else (C * cp.sum(s), s >= 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        stated = cp.Problem(cp.Minimize(half * cp.sum_squares(w) + cost), [margin, slack])
        try:
            stated.solve("CLARABEL", **TIGHT)
        except cp.SolverError:  # it can break down so near to the limit of float64
            stated.solve("CLARABEL", **dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10))
    lam = np.clip(margin.dual_value, 0, C)
    excess = y * (Phi @ w.value + b.value * bias) - 1
    lam[lam < np.maximum(1e-6 * excess * lam.max(), 1e-9 * lam.max())] = 0
    lam[lam > C * (1 - 1e-9)] = C

    on_margin, terms = np.abs(excess) < 1e-7, np.vstack([Phi.T * y, y * bias])
    bounds = [(0, C) if free else (value, value) for free, value in zip(on_margin, lam, strict=True)]
    corner = scipy.optimize.linprog(rng.normal(size=len(y)), A_eq=terms, b_eq=terms @ lam, bounds=bounds)
    wanted = y - case.Phi @ w.value
    rises, falls = lam < C * (1 - 1e-5), lam > 1e-5 * lam.max()
    low, high = wanted[np.where(y > 0, rises, falls)], wanted[np.where(y > 0, falls, rises)]
    interval = tuple(sorted([low.max(), high.min()])) if bias else (0.0, 0.0)
    b = rng.uniform(*interval) if interval[1] - interval[0] > 1e-4 else float(b.value - centre @ w.value) * bias
    other = np.maximum(corner.x, 0) if corner.success else lam
    return Solved(other, w.value, b, interval, lam)


def answers(case, rng, truth):
    """Yield the name of each mistake, or None, and the answer that it leads to."""
    y, C, Phi = case.svm.y, case.svm.C, case.Phi
    yield None, truth[:3]
    yield None, (truth.other_lam, truth.w, rng.choice(truth.bias_interval))
    yield "signed", (y * truth.lam, truth.w, truth.b)
    yield "bias-sign", (truth.lam, truth.w, -truth.b)
    support = truth.lam > 1e-6 * truth.lam.max()
    yield "bias-all-support", (truth.lam, truth.w, np.mean((y - Phi @ truth.w)[support]))
    yield "half", solve(case, rng, C, half=1)[:3]
    lam, _, b = solve(case, rng, C, half=1 / 4)[:3]  # its dual is 1ᵀλ − λᵀQλ
    yield "half", (lam, (y * lam) @ Phi, b)
    for name, solved in [("no-balance", solve(case, rng, C, bias=False)), ("no-upper", solve(case, rng, np.inf))]:
        if solved:
            yield name, solved[:3]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        early = SVC(C=min(C, 1e12), kernel="precomputed", max_iter=int(rng.integers(1, 4))).fit(Phi @ Phi.T, y)
    lam = np.zeros(len(y))
    lam[early.support_] = np.abs(early.dual_coef_[0])
    yield "stopped-early", (lam, (y * lam) @ Phi, early.intercept_[0])


def clearly_wrong(case, truth, part, value):
    """Whether a part is far from every optimum. All optimal λ have the same w, the same sum and yᵀλ = 0."""
    if part == "b":
        return abs(value - np.clip(value, *truth.bias_interval)) > CLEARLY * max(abs(value), 1)
    y, Phi = case.svm.y, case.Phi - case.Phi.mean(axis=0)
    if part == "w":
        return np.abs(value - truth.w).max() > max(CLEARLY * np.abs(truth.w).max(), 1e-3 / np.abs(Phi).max())
    terms = np.vstack([Phi.T * y, y, np.ones(len(y))])
    allowed = CLEARLY * np.abs(value).max()
    moved = np.any(np.abs(terms @ (value - truth.lam)) > allowed * np.abs(terms).sum(axis=1) + 1e-12)
    return moved or np.abs(value - np.clip(value, 0, case.svm.C)).max() > allowed


def rounded(value):
    return np.vectorize(lambda x: float(f"{x:.4g}"))(value)


def verdicts(seed):
    """Yield what kind each answer is, whether it was graded as it should be, and a description."""
    case, rng = problem(seed), np.random.default_rng([seed, 1])
    truth = solve(case, rng, case.svm.C)
    yield "problems where λ is not unique", np.abs(truth.lam - truth.other_lam).max() > CLEARLY * truth.lam.max(), None
    yield "problems where b is not unique", np.ptp(truth.bias_interval) > CLEARLY, None
    for mistake, values in answers(case, rng, truth):
        full = {k: v for k, v in zip(("lam", "w", "b"), values, strict=True) if k != "w" or case.has_w}
        wrong = {part for part, value in full.items() if clearly_wrong(case, truth, part, value)}
        for parts in (parts for size in (1, 2, 3) for parts in combinations(full, size)):
            if mistake and not wrong.intersection(parts):
                continue
            grade = case.svm.grade(**{part: rounded(full[part]) for part in parts})
            about = f"seed {seed}, {mistake or 'right'}, {parts}: {grade.correct}, {grade.mistakes}"
            if mistake is None:
                yield "right answers passed", grade.correct, about
                continue
            yield "wrong answers failed", not grade.correct, about
            if mistake == "stopped-early" and "lam" not in parts:  # another solver's w or b alone bears no trace of it
                yield "stopped-early named, with no λ", mistake in grade.mistakes, None
            else:
                yield f"{mistake} named", mistake in grade.mistakes, about
                yield "named with no other mistake", grade.mistakes == [mistake], None


def main(count=200, first=0):
    good, total = Counter(), Counter()
    for seed in range(first, first + count):
        for kind, ok, about in verdicts(seed):
            good[kind] += bool(ok)
            total[kind] += 1
            if about and not ok:
                print(about)
    for kind in sorted(total):
        print(f"{kind:<34}{good[kind]:>6} of {total[kind]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
