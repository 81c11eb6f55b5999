"""The one shape that every formulation takes, which is all that a certificate needs to know of it.

With α = Aλ, scores fᵢ = wᵀφ(xᵢ), and shortfalls r = p − Aᵀf − Eᵀβ::

    primal   min ½‖w‖² + eᵀβ + Σⱼ lossⱼ(rⱼ),    lossⱼ(r) = max {λr − ½·ridgeⱼ·λ² : lowerⱼ ≤ λ ≤ upperⱼ}
    dual     max pᵀλ − ½αᵀKα − ½Σⱼ ridgeⱼ·λⱼ²    s.t. Eλ = e,  lower ≤ λ ≤ upper
    KKT      w = Σᵢ αᵢφ(xᵢ)

The soft-margin SVM has A = Diag(y), p = 1, E = yᵀ, e = 0, β = b and 0 ≤ λ ≤ C. Its shortfall is 1 − margin, and its
loss is the hinge C·max(r, 0).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array, Wide, largest


@dataclass(frozen=True)
class StandardForm:
    """The data of the problem above. `p`, the bounds and `ridge` have λ's shape: n, or n × something."""

    A: Any
    p: Array
    lower: Array
    upper: Array
    ridge: Array
    E: Array
    e: Array
    outputs: int = 1
    """The number of scores for each point."""
    biases: int = 1
    """How many leading entries of β are added to the scores."""
    shared_slack: bool = False
    """The multipliers of one point share its upper bound, and its margins share one slack."""
    unit: float | None = 1.0
    """The size of score that errors are measured against. None means the last entry of β."""
    can_vanish: bool = False
    """The optimum can be zero, where a relative gap has no meaning."""

    @property
    def shifts(self) -> bool:
        """Whether moving all points by one vector changes only the bias."""
        return self.biases > 0 and not self.e[: self.biases].any()

    @property
    def scalable(self) -> bool:
        """Whether the dual has only a box and at most one equality, which is what the working-set method solves."""
        return self.outputs == 1 and len(self.e) <= 1 and not self.ridge.any()

    @cached_property
    def used(self) -> Array:
        """Which multipliers may be nonzero."""
        return self.lower < self.upper

    @cached_property
    def hard(self) -> Array:
        """Which margins must hold exactly."""
        return np.isinf(self.upper) & (self.ridge == 0)

    def alpha(self, lam: Array) -> Array:
        """Return the coefficients α = Aλ of the expansion of w."""
        alpha = self.A @ lam.ravel()
        return alpha.reshape(-1, self.outputs) if self.outputs > 1 else alpha

    @cached_property
    def _wide_transpose(self) -> Any:
        return self.A.T.astype(Wide)

    def shortfall(self, scores: Array, beta: Array) -> Array:
        """Return r = p − Aᵀf − Eᵀβ, and 0 for unused multipliers."""
        reached = self._wide_transpose @ scores.ravel().astype(Wide) + np.dot(beta.astype(Wide), self.E)
        return np.where(self.used, self.p - reached.reshape(self.p.shape), 0.0).astype(float)

    def slack(self, r: Array) -> Array:
        """Return the cheapest slack that covers the shortfalls `r`."""
        s = np.where(self.hard, 0.0, np.where(self.lower < 0, r, np.maximum(r, 0.0)))
        return self.per_slack(s, np.max)

    def per_slack(self, values: Array, combine: Any = np.sum) -> Array:
        """Combine the values that belong to one slack, keeping an axis to broadcast along."""
        return combine(values, axis=1, keepdims=True) if self.shared_slack else values

    @cached_property
    def price(self) -> Array:
        """The cost C of a unit of each slack, where that cost is linear, and 0 elsewhere."""
        return self.per_slack(np.where(np.isfinite(self.upper), self.upper, 0.0), np.max)

    def loss(self, r: Array) -> Array:
        """Return the cost of the cheapest slack that covers `r`."""
        s = self.slack(r)
        return self.price * s + self.per_slack(s * s / (2 * np.where(self.ridge > 0, self.ridge, np.inf)))

    def reference(self, lam: Array) -> Array:
        """Return the size that each multiplier is measured against: its bound, or the largest one if that is less."""
        top = largest(lam) or largest(self.price) or 1.0
        return np.where(self.used, np.minimum(self.upper, top), top)

    def movable(self, lam: Array, threshold: float = 0.0) -> tuple[Array, Array]:
        """Return which multipliers could rise and which could fall, by more than `threshold` of their size."""
        room = threshold * self.reference(lam)
        return self.used & (self.upper - self.per_slack(lam) > room), self.used & (lam - self.lower > room)

    def violation(self, lam: Array, r: Array, threshold: float) -> Array:
        """Return how far each shortfall is from what its multiplier allows: r ≤ 0 if λ < C, and r ≥ 0 if λ > 0."""
        rises, falls = self.movable(lam, threshold)
        r = r - self.ridge * lam
        return np.maximum(
            np.where(rises, r, 0.0), np.where(falls, (self.slack(r) if self.shared_slack else 0) - r, 0.0)
        )


def single_output(signs: Array, p: Any, upper: Array, bias: bool, **more: Any) -> StandardForm:
    """Return the form in which α is the row sum of signs∘λ and 0 ≤ λ ≤ upper. A bias adds 1ᵀα = 0."""
    n, m = len(signs), signs.size
    fields: dict[str, Any] = {
        "A": sp.csr_array((signs.ravel(), np.arange(m), np.arange(0, m + 1, m // n)), shape=(n, m)),
        "p": np.broadcast_to(np.asarray(p, dtype=float), signs.shape),
        "lower": np.zeros(signs.shape),
        "upper": np.broadcast_to(upper, signs.shape),
        "ridge": np.zeros(signs.shape),
        "E": signs.reshape(1, m)[: int(bias)],
        "e": np.zeros(int(bias)),
        "biases": int(bias),
    }
    return StandardForm(**(fields | more))


def ridged(form: StandardForm, signed: bool) -> StandardForm:
    """Charge (C/2)·s² in place of C·s. The bound λ ≤ C becomes a ridge of 1/C. If `signed`, λ ≥ 0 goes as well."""
    upper = np.where(form.used, np.inf, 0.0)
    ridge = 1 / np.where(form.used, form.upper, np.inf)
    return replace(form, lower=-upper if signed else form.lower, upper=upper, ridge=ridge)


def spread(targets: Array, bias: bool) -> float:
    """Return the size of a regression's targets, about their median if a bias absorbs it."""
    return float(np.mean(np.abs(targets - bias * np.median(targets)))) or largest(targets) or 1.0
