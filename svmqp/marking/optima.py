"""Every optimum of a soft-margin SVM, from one of them.

The optimal w is unique, and the optimal b fill an interval. Together they fix each margin, and so each multiplier off
the margin: λᵢ = 0 outside it, and λᵢ = C inside. The multipliers on the margin can move, between their bounds, in any
direction that changes neither w = Σᵢ λᵢyᵢφ(xᵢ) nor yᵀλ.

C. J. C. Burges and D. J. Crisp, "Uniqueness of the SVM solution", Advances in Neural Information Processing Systems 12
(2000).
"""

from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.optimize

from svmqp.errors import SolveError
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.marking.answer import Tolerance
from svmqp.marking.reference import Reference
from svmqp.numerics.arrays import EPS, TINY, Array, dense, largest, squared_norms

ROUNDING = 1e-12
"""A sum this small beside its terms is zero. It allows for some thousands of roundings in the solve."""
FLAT = 1e-6
"""A w that moves some score by more than this share of the margin is not a rounding of zero."""
LEVERAGE = 10
"""An error in one small entry is harmless if it moves w, or the scores, by at most this many times rtol."""


class Optima:
    """The optimal λ, w and b of a problem."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self.problem = reference, reference.problem
        self.space, self.y, self.C = self.problem.space, self.problem.task.y, self.problem.form.upper
        self.has_bias = bool(self.problem.form.biases)
        self.lam, self.scores, self.bias_interval = reference.lam, reference.scores, reference.bias_interval
        self.exact, dust = reference.exact, ROUNDING * self.lam.max()  # a solve can leave 1e-16 in place of a 0
        self.support = np.flatnonzero(self.lam > dust)
        self.free = np.flatnonzero((self.lam > dust) & (self.lam < self.C - dust))
        self.radii = np.zeros(len(self.y))
        """The length of each φ(xᵢ), from the points' mean if a bias absorbs that shift."""
        self.radii[self.space.rows] = np.sqrt(squared_norms(self.space.basis.points))

    @cached_property
    def excess(self) -> Array:
        """How far each margin is above 1."""
        return self.y * (self.scores + sum(self.bias_interval) / 2) - 1

    @cached_property
    def kkt_error(self) -> float:
        """The most by which a margin misses what its multiplier requires."""
        too_low = -self.excess[self.lam < self.C - ROUNDING * self.lam.max()]
        return float(np.concatenate([too_low, self.excess[self.support]]).max(initial=0.0))

    @cached_property
    def input_error(self) -> float:
        """How far a margin moves when the features, or the kernel's values if there are none, are rounded once."""
        if isinstance(self.space, ExplicitSpace):
            return float(EPS * (1 + np.sqrt(squared_norms(self.space.features).max()) * self._length))
        return float(EPS * (1 + largest(self.space.radii[self.space.rows]) * (self.lam @ self.space.radii)))

    @cached_property
    def _length(self) -> float:
        """‖w‖."""
        return float(np.linalg.norm((self.y * self.lam)[self.space.rows] @ self.space.basis.points))

    @cached_property
    def on_margin(self) -> Array:
        """The rows whose margin is 1, or may be."""
        rows = self.space.rows
        if self.exact:
            return rows[self.exact.is_on_margin]
        terms = self.radii[rows] * (self.lam @ self.radii)
        noise = ROUNDING * (terms + terms[self.lam[rows] > 0].min()) + 16 * self.input_error
        return rows[np.abs(self.excess[rows]) <= noise + 2 * self.kkt_error]

    @cached_property
    def directions(self) -> Array:
        """Columns that span the moves of λ[on_margin] which change neither w nor yᵀλ. None of them if λ is unique."""
        rows = self.on_margin
        if not len(rows):
            return np.zeros((0, 0))
        if isinstance(self.space, ExplicitSpace):  # each feature at its own scale, so that none is swamped
            Phi = self.space.Phi[rows]
            Phi = dense(Phi[:, np.flatnonzero(dense(abs(Phi).max(axis=0)))])
            size = np.abs(Phi).max(axis=0)
            Phi = Phi - Phi[0] if self.has_bias else Phi
            kept = (Phi / np.maximum(np.abs(Phi).max(axis=0), 16 * EPS / ROUNDING * size)).T
        else:  # w stays as it is exactly when the scores do
            K = self.space.gram_of(rows)
            kept = K / max(largest(K), TINY)
        kept = np.vstack([kept, np.full(len(rows), float(self.has_bias))])
        return self.y[rows, None] * scipy.linalg.null_space(kept, rcond=ROUNDING)

    def allowance(self, lam: Array, tolerance: Tolerance, unit: float = 1.0) -> Array:
        """Return the error that each multiplier may have, if `lam` is meant to be `unit` times an optimum."""
        reach = max(largest(self.radii), TINY)
        length = max(self._length, 1 / reach)  # ‖w‖, or one that moves a score by 1
        with np.errstate(divide="ignore", over="ignore"):
            return tolerance.of_vector(lam, harmless=unit * LEVERAGE * length / self.radii)

    def has_lam(self, lam: Array, tolerance: Tolerance, unit: float = 1.0) -> bool:
        """Whether `lam` / `unit` is within tolerance of an optimal λ. In float64, a near tie counts as a tie."""
        allowed, lam = self.allowance(lam, tolerance, unit) / unit, lam / unit
        if self.rules_out(lam, allowed):
            return False
        if self.exact:
            return self.exact.has_lam(lam, allowed)
        near, rows = self.lam.copy(), self.on_margin
        if np.any(np.abs(near - lam) > allowed) and self.directions.size:
            near[rows] = _nearest(near[rows], self.directions, self.C[rows], lam[rows], allowed[rows])
        return bool(np.all(np.abs(near - lam) <= allowed))

    def rules_out(self, lam: Array, allowed: Array) -> bool:
        """Whether `lam` is wrong however the points on the margin share their multipliers.

        Every optimum is within the bounds, and has the same 1ᵀλ, the same w and the same multipliers off the margin.
        """
        if not allowed.all() or np.any(np.abs(lam - np.clip(lam, 0.0, self.C)) > allowed):
            return True
        rows, miss = self.space.rows, lam - self.lam
        if np.delete(np.abs(miss) > allowed, self.on_margin).any() or not abs(miss.sum()) <= allowed.sum():
            return True
        change_in_w = (self.y * miss)[rows] @ self.space.basis.points
        return bool(np.linalg.norm(change_in_w) > (allowed + ROUNDING * self.lam) @ self.radii)

    def has_w(self, w: Array, tolerance: Tolerance, unit: float = 1.0) -> bool:
        """Whether `w` / `unit` is within tolerance of the optimal w."""
        return self.same_w(w, unit * self._reference.w(), tolerance)

    def same_w(self, given: Array, w: Array, tolerance: Tolerance) -> bool:
        """Whether `given` is within tolerance of `w`. Each entry matters as much as its feature varies."""
        spread = np.maximum(self._spread, TINY)
        with np.errstate(over="ignore"):
            if np.all(np.abs(w) <= self._w_noise):  # w = 0 has no size, so compare with its terms and with the margin
                allowed = tolerance.rtol * np.minimum(self.lam @ self.radii, 1 / spread)
            else:
                allowed = tolerance.of_vector(given, harmless=LEVERAGE * largest(w * spread) / spread)
        return bool(np.all(np.abs(given - w) <= allowed))

    @cached_property
    def _spread(self) -> Array:
        Phi = self.space.features
        low, high = (dense(end).ravel() for end in (Phi.min(axis=0), Phi.max(axis=0)))
        return high - low if self.has_bias else np.maximum(high, -low)

    @cached_property
    def _w_noise(self) -> Array:
        """How large each entry of a w of zero can come out."""
        if self.exact and self.exact.scores.any():  # w is known not to be zero
            return np.zeros(len(self._spread))
        terms = self.lam[self.space.rows] @ abs(self.space.features)
        moves_a_margin = 1 / np.maximum(self._spread, TINY)
        noise = ROUNDING * self.lam.sum() * self._spread + 16 * EPS * (terms + moves_a_margin)
        return np.minimum(noise, FLAT * moves_a_margin)


def _nearest(start: Array, directions: Array, C: Array, target: Array, allowed: Array) -> Array:
    """Solve the linear program min t s.t. |λ − target| ≤ t·allowed, 0 ≤ λ ≤ C and λ = start + directions·z."""
    moves = directions * allowed.max()  # everything is in units of the allowances, which the solver's tolerance suits
    A, miss, ones = moves / allowed[:, None], (target - start) / allowed, np.ones((len(start), 1))
    capped = np.isfinite(C)
    result = scipy.optimize.linprog(
        np.append(np.zeros(A.shape[1]), 1.0),
        A_ub=np.block([[A, -ones], [-A, -ones], [-A, 0 * ones], [A[capped], 0 * ones[capped]]]),
        b_ub=np.concatenate([miss, -miss, start / allowed, ((C - start) / allowed)[capped]]),
        bounds=(None, None),
    )
    if result.x is None:
        raise SolveError(f"The answer cannot be graded, as the search among the optimal λ failed: {result.message}")
    return np.clip(start + moves @ result.x[:-1], 0.0, C)
