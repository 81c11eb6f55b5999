"""The one shape that every built-in formulation takes, which is all that a certificate needs to know of it.

With α = Aλ, scores fᵢ = wᵀφ(xᵢ), and shortfalls r = p − Aᵀf − Eᵀβ::

    primal   min ½‖w‖² + eᵀβ + Σⱼ lossⱼ(rⱼ),    lossⱼ(r) = max {λr − ½·ridgeⱼ·λ² : lowerⱼ ≤ λ ≤ upperⱼ}
    dual     max pᵀλ − ½αᵀKα − ½Σⱼ ridgeⱼ·λⱼ²    s.t. Eλ = e,  lower ≤ λ ≤ upper
    KKT      w = Σᵢ αᵢφ(xᵢ)

The soft-margin SVM has A = Diag(y), p = 1, E = yᵀ, e = 0, β = b and 0 ≤ λ ≤ C. Its shortfall is 1 − margin, and its
loss is the hinge C·max(r, 0).
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import DataError
from svmqp.numerics.arrays import Array, largest
from svmqp.numerics.ball import Ball
from svmqp.numerics.exact import exact_sum
from svmqp.storage import Stored

ZERO_SHARE = 1e-6
"""An optimum of zero is judged against this share of an objective that is natural for the data. So at the default
`tol`, it must be zero to 14 digits of that, which is about as far as float64 can tell."""
LARGEST_PRICE = 1e250
"""The ν formulations divide by the total weight. Past this quotient, their arithmetic would overflow."""


@dataclass(frozen=True, kw_only=True)
class StandardForm(Stored):
    """The data of the problem above, held exactly. The arrays `p`, `low`, `high` and `ridge` have λ's shape.

    A value such as C·weight, 1/n or y − ε is seldom a float. The fields keep its true value for the proof, and the
    properties `p`, `lower`, `upper` and `e` round it for everyone else. The entries of `A` and `E` are −1, 0 or 1.
    """

    A: Any
    exact_p: Ball
    C: Fraction
    low: Array
    high: Array
    """The box is C·low ≤ λ ≤ C·high."""
    ridge: Array
    """It is within two roundings of its true value."""
    E: Array
    exact_e: tuple[Fraction, ...]
    outputs: int = 1
    """The number of scores for each point."""
    biases: int = 1
    """How many leading entries of β are added to the scores."""
    shared_slack: bool = False
    """The multipliers of one point share its upper bound, and its margins share one slack."""
    score_scale: float | None = 1.0
    """The size of score that errors are measured against. None means the width ρ of the margin, a variable."""
    zero_scale: float | None = None
    """The size of objective that an optimum of zero is measured against, or None if the optimum cannot be zero.
    With a ρ the objective scales with the kernel, and this is its size for points that are a unit apart."""

    @cached_property
    def p(self) -> Array:
        return self.exact_p.middle

    @cached_property
    def lower(self) -> Array:
        return float(self.C) * self.low

    @cached_property
    def upper(self) -> Array:
        return float(self.C) * self.high

    @cached_property
    def e(self) -> Array:
        return np.array(self.exact_e, dtype=float)

    @property
    def has_rho(self) -> bool:
        """Whether the last entry of β is −ρ, as in the ν formulations."""
        return self.score_scale is None

    @property
    def shifts(self) -> bool:
        """Whether moving all points by one vector changes only the bias."""
        return self.biases > 0 and not self.e[: self.biases].any()

    @property
    def is_box(self) -> bool:
        """Whether the dual has only a box and at most one equality, which is what the working-set method solves."""
        return self.outputs == 1 and len(self.e) <= 1 and not self.ridge.any()

    @cached_property
    def fills_pairs(self) -> bool:
        """Whether λ = λ* can meet the equalities, as in ν-SVR, by filling one share of every box. Then α = 0."""
        if self.p.shape[1:] != (2,) or self.outputs > 1 or not len(self.e) or self.ridge.any() or self.low.any():
            return False
        *others, total = self.exact_e
        opposite = not (self.A @ np.ones(self.p.size)).any() and np.array_equal(self.E[:-1, ::2], -self.E[:-1, 1::2])
        alike = np.array_equal(*self.high.T) and np.isfinite(self.high).all() and np.all(self.E[-1] == 1)
        return bool(opposite and alike and not any(others) and 0 < total <= self.C * exact_sum(self.high.ravel()))

    @cached_property
    def used(self) -> Array:
        """Which multipliers may be nonzero."""
        return (self.low != 0) | (self.high != 0)

    @cached_property
    def hard(self) -> Array:
        """Which margins must hold, at any price."""
        return np.isinf(self.high) & (self.ridge == 0)

    @cached_property
    def equalities(self) -> Array:
        """Which margins are equalities r = s. Their multipliers have no bounds."""
        return np.isinf(self.low)

    @cached_property
    def price(self) -> Array:
        """The cost C of a unit of each slack, where that cost is linear, and 0 elsewhere."""
        return self.per_slack(np.where(np.isfinite(self.upper), self.upper, 0.0), np.max)

    def alpha(self, lam: Array) -> Array:
        """Return the coefficients α = Aλ of the expansion of w."""
        return self.by_point(self.A @ lam.ravel())

    def by_point(self, values: Any) -> Any:
        """Give a flat vector of scores or coefficients one row for each point."""
        return values.reshape(-1, self.outputs) if self.outputs > 1 else values

    def bias(self, beta: Array) -> Array:
        """Return the part of β that is added to the scores."""
        b = beta[: self.biases] if self.biases else np.zeros(self.outputs)
        return b if self.outputs > 1 else b.reshape(())

    @cached_property
    def A_transposed(self) -> Any:
        return self.A.T.tocsr()

    def shortfall(self, scores: Ball, beta: Array) -> Array:
        """Return r = p − Aᵀf − Eᵀβ, and 0 for unused multipliers."""
        f = (scores.middle + self.bias(beta)) + scores.remainder  # far from the origin, the first two cancel
        reached = self.A_transposed @ f.ravel() + beta[self.biases :] @ self.E[self.biases :]
        return np.where(self.used, self.p - reached.reshape(self.p.shape), 0.0)

    def best_multiplier(self, r: Array) -> Array:
        """Return the λ at which each loss takes its maximum: r/ridge, clipped to the box."""
        has_ridge = self.ridge > 0
        wanted = np.where(has_ridge, r / np.where(has_ridge, self.ridge, 1.0), np.copysign(np.inf, r))
        return np.clip(wanted, self.lower, np.where(self.hard, 0.0, self.upper))

    def loss(self, r: Array) -> Array:
        """Return the cost of each slack. A hard margin has none: it is a constraint, and is checked as one."""
        lam = self.best_multiplier(r)
        return self.per_slack(lam * (r - self.ridge * lam / 2), np.max)

    def slack(self, r: Array) -> Array:
        """Return the part of each shortfall that has a cost. It is max(r, 0) unless λ may be negative."""
        return self.per_slack(np.where(self.best_multiplier(r) != 0, r, 0.0), np.max)

    def per_slack(self, values: Array, combine: Any = np.sum) -> Array:
        """Combine the values that belong to one slack, keeping an axis to broadcast along."""
        return combine(values, axis=1, keepdims=True) if self.shared_slack else values

    def multiplier_scale(self, lam: Array) -> Array:
        """Return the size that each multiplier is measured against: its bound, or the largest one if that is less."""
        top = largest(lam) or largest(self.price) or 1.0
        return np.where(self.used, np.minimum(np.maximum(self.upper, -self.lower), top), top)

    def movable(self, lam: Array, threshold: float = 0.0) -> tuple[Array, Array]:
        """Return which multipliers could rise and which could fall, by more than `threshold` of their size."""
        room = threshold * self.multiplier_scale(lam)
        return self.used & (self.upper - self.per_slack(lam) > room), self.used & (lam - self.lower > room)

    def violation(self, lam: Array, r: Array, threshold: float) -> Array:
        """Return how far each shortfall is from what its multiplier allows: r ≤ 0 if λ < C, and r ≥ 0 if λ > 0."""
        rises, falls = self.movable(lam, threshold)
        r = r - self.ridge * lam
        level = self.slack(r) if self.shared_slack else 0.0  # the margins that share a slack are tight at its value
        return np.maximum(np.where(rises, r, 0.0), np.where(falls, level - r, 0.0))


def single_output(signs: Array, p: Any, C: float | Fraction, weights: Array, bias: bool) -> StandardForm:
    """Return the form in which α is the row sum of signs∘λ, and 0 ≤ λ ≤ C·weights. A bias adds 1ᵀα = 0."""
    n, m = len(signs), signs.size
    if np.inf == C:
        C, weights = 1.0, np.where(weights > 0, np.inf, 0.0)
    if C > LARGEST_PRICE:
        raise DataError("The sample weights are too small to be shared out. Multiply them all by one large number.")
    equalities = 1 if bias else 0
    return StandardForm(
        A=sp.csr_array((signs.ravel(), np.arange(m), np.arange(0, m + 1, m // n)), shape=(n, m)),
        exact_p=p if isinstance(p, Ball) else Ball.of(np.full(signs.shape, p)),
        C=Fraction(C),
        low=np.zeros(signs.shape),
        high=np.broadcast_to(weights, signs.shape),
        ridge=np.zeros(signs.shape),
        E=signs.reshape(1, m)[:equalities],
        exact_e=(Fraction(0),) * equalities,
        biases=equalities,
    )


def with_squared_slack(form: StandardForm) -> StandardForm:
    """Charge (C/2)·s² in place of C·s. The bound λ ≤ C becomes a ridge of 1/C."""
    ridge = 1 / np.where(form.used, form.upper, np.inf)
    return replace(form, high=np.where(form.used, np.inf, 0.0), ridge=ridge)
