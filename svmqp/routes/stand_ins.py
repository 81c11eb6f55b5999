"""Features that stand in for a kernel's, with about as many columns as there are support vectors.

Every point keeps its place in the problem, so a C/n or a sum over the points means what it did. Only the features
change. The `exact` points keep theirs. Each other point is replaced by its projection on a few directions, one of
which is the last w. So it still has the score that this w gave it.

Let Φ̃ be these features, and let w = Φ̃ᵀα solve a problem that sees the points only through their scores. If
Φ̃Φ̃ᵀα = Kα, then Φᵀα has the same scores and the same length, so it solves that problem on the true features Φ. Only the
time depends on the choices that are made here.

C. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS 13 (2001).
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf

from svmqp.kernels.mercer import CHOLESKY_ROUNDING
from svmqp.kernels.spaces import Space
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.task import Binary, Task

LANDMARKS = 40
"""The first directions are this many random points. They only have to show roughly which points matter."""
DEPENDENT = 1e-6
"""A vector adds no direction if those before it leave less than this share of its squared length."""
CUSHION, FEW = 0.25, 25
"""The points nearest to being support vectors are made exact too: this share of their number, and this many more."""


class StandIns:
    """Each column of `vectors` holds the coefficients c of a direction Σⱼ cⱼφ(xⱼ), and that of `scores` holds Kc."""

    def __init__(self, space: Space, vectors: Array, scores: Array, exact: Array) -> None:
        self._space, self.exact = space, exact
        self._directions, self._along = _orthonormal(vectors, scores)

    @staticmethod
    def first(space: Space) -> "StandIns":
        """Project every point on the span of a few, as Nyström's method does."""
        n = len(space.rows)
        landmarks = sp.eye_array(n, format="csc")[:, np.random.default_rng(0).permutation(n)[:LANDMARKS]]
        return StandIns(space, landmarks.toarray(), space.inner_products(space.rows, landmarks), np.empty(0, dtype=int))

    @cached_property
    def _remainders(self) -> Array:
        """A factor of what the directions leave of the exact points."""
        if not len(self.exact):
            return np.zeros((0, 0))
        K, along = self._space.gram_of(self.exact), self._along[self.exact]
        L, order, rank, _ = dpstrf(K - along @ along.T, lower=1, tol=CHOLESKY_ROUNDING * largest(K))
        return np.tril(L[:, :rank])[np.argsort(order)]

    @property
    def width(self) -> int:
        return max(self._along.shape[1] + self._remainders.shape[1], 1)

    def features(self) -> Array:
        """Return Φ̃. Past the columns of the directions, only the exact points have entries."""
        features, count = np.zeros((len(self._along), self.width)), self._along.shape[1]
        features[:, :count] = self._along
        features[self.exact, count : count + self._remainders.shape[1]] = self._remainders
        return features

    def are_faithful(self, alpha: Array, share: float) -> bool:
        """Tell whether Φ̃Φ̃ᵀα = Kα, to a share of the spread of those scores."""
        scores = self._along @ (self._along.T @ alpha)
        scores[self.exact] += self._remainders @ (self._remainders.T @ alpha[self.exact])
        return largest(scores - self._scores(alpha)) <= share * float(np.std(scores))

    def next(self, alpha: Array, task: Task, keep: bool) -> "StandIns":
        """Add w = Φ̃ᵀα to the directions, and make its likely support vectors exact. `keep` keeps those that are.

        The part of w that the exact points give is added too, or the others would hold the next w close to this one.
        """
        of_exact = np.zeros(len(alpha))
        of_exact[self.exact] = alpha[self.exact]
        scores = self._scores(of_exact)
        of_others = self._along.T @ (alpha - of_exact)
        w, scores_of_w = of_exact + self._directions @ of_others, scores + self._along @ of_others
        exact = _likely_support(alpha, scores_of_w, task)
        return StandIns(
            self._space,
            np.column_stack([w, of_exact, self._directions]),
            np.column_stack([scores_of_w, scores, self._along]),
            np.union1d(exact, self.exact) if keep else exact,
        )

    def _scores(self, alpha: Array) -> Array:
        return self._space.rough_weights(alpha).scores.middle


def _orthonormal(vectors: Array, scores: Array) -> tuple[Array, Array]:
    """Apply Gram–Schmidt in the feature space, where the inner product of c and c′ is cᵀKc′."""
    units, along = vectors[:, :0], scores[:, :0]
    for c, Kc in zip(vectors.T, scores.T, strict=True):
        before = c @ Kc
        for _ in range(2):  # the second pass removes the rounding of the first
            parts = units.T @ Kc
            c, Kc = c - units @ parts, Kc - along @ parts
        if c @ Kc > DEPENDENT * before > 0:
            length = np.sqrt(c @ Kc)
            units, along = np.column_stack([units, c / length]), np.column_stack([along, Kc / length])
    return units, along


def _likely_support(alpha: Array, scores: Array, task: Task) -> Array:
    """Return the support vectors, and somewhat more than as many of the points that are furthest from their targets.

    A point with α > 0 pulls its score up, and one with α < 0 pulls it down. Each sign has a margin of its own.
    """
    errors = (0.0 if task.y is None else task.y) - scores
    likely = alpha != 0
    for sign in (1, -1):
        pulls = sign * alpha > 0
        worst_first = np.argsort(-sign * errors)
        if isinstance(task, Binary):
            worst_first = worst_first[np.isin(task.y[worst_first], task.y[pulls])]
        if pulls.any():
            likely[worst_first[: int((1 + CUSHION) * pulls.sum()) + FEW]] = True
    return np.flatnonzero(likely)
