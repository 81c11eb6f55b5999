"""The quantities that the optimality conditions are stated in, and the scales that they are measured against."""

from functools import cached_property

import numpy as np

from svmqp.numerics.arrays import EPS, Array, Wide, largest
from svmqp.problem.problem import Candidate, Problem, Weights


def pointwise_tolerance(tol: float) -> float:
    """Return the relative tolerance for w and for single scores: 10⁻⁶ when the gap's is 10⁻⁸."""
    return float(tol**0.75)


class Evidence:
    """A primal answer (w, b, s, μ) beside a dual one (λ). Both may be the same answer.

    Attributes
    ----------
    v : Weights
        X·Diag(y)·λ.
    r : ndarray
        The shortfalls 1 − margin at the primal's w and b.
    P, D : float
        The primal objective at (w, b) with the cheapest feasible slack, and the dual objective at λ.
    """

    def __init__(self, instance: Problem, primal: Candidate, dual: Candidate, tol: float) -> None:
        self.instance, self.primal, self.dual, self.tol = instance, primal, dual, tol
        self.form, self.space = form, space = instance.form, instance.space
        self.fine = pointwise_tolerance(tol)

        self.w, self.lam = primal.w, dual.lam
        self.alpha = form.alpha(self.lam)
        u = space.combine(self.alpha)
        self.v: Weights = dual.w if np.array_equal(u, dual.w.u) else instance.direction(u)
        self.r = form.shortfall(self.w.scores, primal.beta)
        self.s = form.slack(self.r) if primal.slack is None else primal.slack
        self.imbalance = (np.dot(form.E, self.lam.ravel().astype(Wide)) - form.e).astype(float)

        self.ww, self.vv = space.squared_norm(*self.w), space.squared_norm(*self.v)
        self.P = self.ww / 2 + float(form.e @ primal.beta + form.loss(self.r).sum())
        self.D = float(np.sum(self.lam.astype(Wide) * (form.p - form.ridge * self.lam / 2))) - self.vv / 2

    @cached_property
    def unit(self) -> float:
        """The size of a score that matters: 1 for a margin of 1."""
        return abs(float(self.primal.beta[-1])) if self.form.unit is None else self.form.unit

    @cached_property
    def radius(self) -> float:
        return largest(self.space.radii[self.space.rows]) or 1.0

    @cached_property
    def sum_noise(self) -> float:
        """How far rounding λ to float64 can move X·Diag(y)·λ."""
        return 16 * EPS * float(np.sum(np.abs(self.alpha).T @ self.space.radii))

    @cached_property
    def score_noise(self) -> float:
        """The rounding error of a typical margin. Without a fixed unit, a whole answer can be as small as that."""
        noise = 64 * EPS * float(np.median(np.abs(self.form.p[self.form.used])))
        return noise + (self.sum_noise * self.radius if self.form.unit is None else 0.0)

    @cached_property
    def score_tolerance(self) -> float:
        """The error allowed in a score. Scores that vary by far less than a unit must agree that much more closely."""
        scores = self.w.scores[self.space.rows]
        spread = float(np.mean(np.abs(scores - np.median(scores, axis=0))))
        return min(self.fine * self.unit, self.fine * spread + self.sum_noise * self.radius) + self.score_noise

    @cached_property
    def margin_tolerance(self) -> Array:
        """The error allowed in each shortfall. A huge target loosens only its own."""
        return self.score_tolerance + 16 * EPS * (np.abs(self.form.p) + np.abs(self.r))

    @cached_property
    def invisible(self) -> float:
        """A change of score that only rounding could cause."""
        return 16 * self.score_noise

    @cached_property
    def w_noise(self) -> float:
        """The change in w that float64 cannot pin down: the rounding of λ, and what moves no score visibly."""
        return self.sum_noise + self.invisible / self.radius

    @cached_property
    def difference(self) -> Weights:
        """w − X·Diag(y)·λ. It is scored afresh, because subtracting scores would cancel."""
        return self.instance.direction(self.w.u - self.v.u)

    @cached_property
    def distance(self) -> float:
        return float(np.sqrt(abs(self.space.squared_norm(*self.difference))))

    @cached_property
    def gap_by_point(self) -> Array:
        """Each point's share of the gap: λ(m − 1)₊ + (C − λ)(1 − m)₊ for the soft margin."""
        form = self.form
        shares = form.loss(self.r) - form.per_slack(self.lam * (self.r - form.ridge * self.lam / 2))
        return np.abs(shares)

    @cached_property
    def vanishes(self) -> bool:
        """Whether w and both objectives are zero to rounding, so that there is no relative gap to speak of."""
        floor = np.square(self.w_noise) + 8 * self.space.doubt(self.w.u, self.alpha)
        flat = max(abs(self.ww), abs(self.vv)) <= floor
        allowed = floor + self.score_noise * float(self.form.price.sum())
        return self.form.can_vanish and flat and max(abs(self.P), abs(self.D)) <= allowed

    @cached_property
    def gap(self) -> float:
        """(P − D)/P, as the sum of its parts with no cancellation between them, plus what rounding could hide.

        P − D = ½‖w − v‖² + Σ(shares) − b·yᵀλ. An infeasible λ can make P − D zero, but not this sum.
        """
        if self.vanishes:
            return 0.0
        beta = self.primal.beta.copy()
        if self.form.shifts:
            beta[: self.form.biases] += self.space.centre_score(self.w.u)
        parts = np.square(self.distance) / 2 + self.gap_by_point.sum() + abs(beta @ self.imbalance)
        total = np.max([abs(self.P - self.D), parts]) + self.space.doubt(self.w.u, self.alpha)
        return float(total / max(abs(self.P), abs(self.D), 1e-300))
