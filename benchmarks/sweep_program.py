"""A problem's primal and dual objectives, from the caller's exact floats, in Arb's ball arithmetic.

Every formulation is a list of margins. Margin j asks that aⱼᵀf(xᵢ) + (Eᵀβ)ⱼ ≥ pⱼ at one point i, where f = Wᵀφ holds
the scores and β the biases, ρ and ε. Its shortfall sⱼ costs cⱼ·max(sⱼ, 0), or half of cⱼ·max(sⱼ, 0)².

    primal   min ½‖W‖² + eᵀβ + the costs
    dual     max pᵀλ − ½‖Σ λⱼ·φ(xᵢ)aⱼᵀ‖²   s.t. Eλ = e,  0 ≤ λ ≤ c

With squared costs the dual also subtracts Σ λⱼ²/(2cⱼ), and λ has no upper bound. Where a point's margins share one
slack, only the largest shortfall is paid for, and c bounds the sum of their λ.

Balls are computed at the precision of ``flint.ctx``, and always hold the true value.
"""

from functools import cached_property, reduce

import numpy as np
from flint import arb, fmpq

from benchmarks.sweep_families import MULTICLASS, REGRESSIONS, Problem
from benchmarks.sweep_kernels import balls, has_features, product, true_features, true_gram

fractions = np.frompyfunc(lambda x: fmpq(*float(x).as_integer_ratio()), 1, 1)
INFINITY = arb("inf")


class Program:
    """The margins of one problem. `point`, `a`, `p`, `cost` and the columns of `E` have one entry for each."""

    def __init__(self, problem: Problem):
        self.problem, name, y = problem, problem.formulation, problem.y
        self.hard, self.shared = name == "hard-margin", name == "crammer-singer"
        self.squared = name in ("squared-hinge", "least-squares")
        self.point = np.flatnonzero(problem.weights)
        if name in MULTICLASS:
            self._state_multiclass()
        else:
            self._state_single_output()
        weights = fractions(problem.weights)
        price = fractions(1 if self.hard or name in ("nu", "one-class") else problem.C)
        self.E = self.E if problem.bias else self.E[:0]
        self.e = [fmpq(0)] * len(self.E)
        if name == "one-class":
            price, self.e = 1 / (fractions(problem.nu) * weights.sum()), [fmpq(1)]
        elif name == "nu" and problem.bias:  # yᵀλ = 0 and 1ᵀλ = ν say that each class carries ν/2
            price = 1 / weights.sum()
            half = min(fractions(problem.nu) / 2, price * weights[y > 0].sum(), price * weights[y < 0].sum())
            self.E, self.e = np.array([self.a[:, 0] > 0, self.a[:, 0] < 0], dtype=int), [half, half]
        elif name == "nu":
            price = 1 / weights.sum()
            self.E, self.e = np.ones((1, len(self.point)), dtype=int), [fractions(problem.nu)]
        elif name == "nu-svr":  # 1ᵀ(λ + λ*) = Cνn, of which 1ᵀ(λ − λ*) = 0 gives each side of the tube a half
            total = price * fractions(problem.nu) * weights.sum()
            self.E, self.e = np.ones((1, len(self.point)), dtype=int), [total]
            if problem.bias:
                self.E, self.e = np.array([self.a[:, 0] > 0, self.a[:, 0] < 0], dtype=int), [total / 2, total / 2]
        self.cost = weights[self.point] * price

    def _state_single_output(self):
        name, y = self.problem.formulation, self.problem.y
        if name in REGRESSIONS:  # f ≥ y − ε and −f ≥ −y − ε
            signs, self.point = np.tile([1, -1], len(self.point)), np.repeat(self.point, 2)
            self.p = fractions(signs * y[self.point]) - fractions(self.problem.epsilon if name == "svr" else 0)
        else:
            signs = np.ones(len(self.point), dtype=int) if name == "one-class" else y[self.point].astype(int)
            self.p = fractions(np.full(len(signs), 0 if name in ("nu", "one-class") else 1))
        self.a, self.E = signs[:, None], signs[None, :]

    def _state_multiclass(self):
        """A point has a margin against each class. That against its own reads 0 ≥ 0. The first bias is taken as 0."""
        y = self.problem.y
        k = y.max() + 1
        rival, self.point = np.tile(np.arange(k), len(self.point)), np.repeat(self.point, k)
        self.a = np.eye(k, dtype=int)[y[self.point]] - np.eye(k, dtype=int)[rival]
        self.p, self.E = fractions(rival != y[self.point]), self.a.T[1:]

    @cached_property
    def K(self):
        return true_gram(self.problem.kernel, self.problem.X)

    @cached_property
    def Phi(self):
        return true_features(self.problem.kernel, self.problem.X)

    def multipliers(self, lam):
        """Return a solution's `lam` as one float for each margin."""
        lam = np.nan_to_num(np.asarray(lam, dtype=float)[self.problem.weights > 0], posinf=0, neginf=0)
        if self.problem.formulation == "least-squares":
            lam = np.column_stack([lam, -lam])
        return np.maximum(lam.ravel(), 0)

    def coefficients(self, lam):
        """Return the α of W = Σ φ(xᵢ)αᵢᵀ."""
        alpha = np.full((len(self.problem.X), self.a.shape[1]), arb(0))
        np.add.at(alpha, self.point, lam[:, None] * self.a)
        return alpha

    def shortfalls(self, scores, beta):
        reached = (scores[self.point] * self.a).sum(axis=1)
        for row, offset in zip(self.E, beta, strict=True):
            reached = reached + row.astype(object) * offset
        return balls(self.p) - reached

    def primal_value(self, scores, squared_norm, beta) -> arb:
        """Return the primal objective. A hard margin's W and β are first stretched until they are feasible."""
        slack = np.array([s.max(arb(0)) for s in self.shortfalls(scores, beta)])
        if self.hard:
            least_margin = 1 - reduce(arb.max, slack)
            return squared_norm / (2 * least_margin * least_margin) if least_margin > 0 else INFINITY
        paid = balls(self.cost) * (slack * slack / 2 if self.squared else slack)
        if self.shared:
            paid = [reduce(arb.max, of_point) for of_point in paid.reshape(-1, self.a.shape[1])]
        return squared_norm / 2 + sum(e * offset for e, offset in zip(self.e, beta, strict=True)) + sum(paid)

    def primal_value_of_answer(self, w, b, width=None) -> arb:
        """Return the primal objective at floats. `width` is the ρ of a ν-SVM, or the ε of ν-SVR.

        Without a finite Φ, `w` holds the coefficients of an expansion.
        """
        name = self.problem.formulation
        if not all(np.isfinite(part).all() for part in (w, b, width or 0)):
            return INFINITY
        w, b = balls(np.reshape(w, (len(w), -1))), balls(np.atleast_1d(b))
        explicit = has_features(self.problem.kernel)
        scores = product(self.Phi if explicit else self.K, w)
        squared_norm = (w * (w if explicit else scores)).sum()
        if name == "nu":
            beta = [b[0] - width, -b[0] - width] if self.problem.bias else [-arb(width)]
        elif name == "nu-svr":
            beta = [b[0] + width, -b[0] + width] if self.problem.bias else [arb(width)]
        elif self.problem.bias:
            beta = b[1:] - b[0] if name in MULTICLASS else b
        else:
            beta = []
        if not self.problem.bias and any(offset != 0 for offset in b):
            return INFINITY
        return self.primal_value(scores, squared_norm, beta)

    def dual_value(self, lam) -> arb:
        """Return the dual objective at the fractions `lam` once they are repaired, or −∞ if they stay infeasible."""
        lam = self._repaired(lam)
        if not self._is_feasible(lam):
            return -INFINITY
        alpha = self.coefficients(balls(lam))
        value = arb(self.p @ lam) - (alpha * product(self.K, alpha)).sum() / 2
        return value - balls(lam * lam / self.cost).sum() / 2 if self.squared else value

    @property
    def capped(self) -> bool:
        return not (self.hard or self.squared)

    def _room(self, lam, j):
        """Return how much λⱼ may still grow under its cap."""
        return self.cost[j] - (lam[self.point == self.point[j]].sum() if self.shared else lam[j])

    def _repaired(self, lam):
        """Meet each equality by moving multipliers that appear in no other, those furthest from a bound first."""
        lam = np.where(self.a.any(axis=1), np.minimum(lam, self.cost) if self.capped else lam, fmpq(0))
        freedom = np.minimum(lam, self.cost - lam) if self.capped else lam
        in_one_equality = np.abs(self.E).sum(axis=0) == 1
        for row, e in zip(self.E, self.e, strict=True):
            missing = e - row.astype(object) @ lam
            for j in sorted(np.flatnonzero(in_one_equality & (row != 0)), key=lambda j: -freedom[j]):
                if missing == 0:
                    break
                step = max(missing * int(row[j]), -lam[j])
                step = min(step, self._room(lam, j)) if self.capped else step
                lam[j] += step
                missing -= step * int(row[j])
        return lam

    def _is_feasible(self, lam) -> bool:
        under_caps = not self.capped or all(self._room(lam, j) >= 0 for j in range(len(lam)))
        return under_caps and min(lam) >= 0 and list(self.E.astype(object) @ lam) == self.e
