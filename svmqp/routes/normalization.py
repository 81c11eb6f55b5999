"""Restate a problem on data that suits a solver, with the way back. It changes no optimum.

The points are written in an orthonormal basis of their span. Where a bias absorbs the shift, the points and the
targets of a regression are centred too.
"""

from functools import cached_property
from typing import Any

import numpy as np

from svmqp.dual import Factored
from svmqp.kernels.spaces import ExplicitSpace, Weights
from svmqp.numerics.arrays import Array
from svmqp.problem.problem import Problem

LOW_RANK = 1 / 3
"""Below this rank, as a share of the points, a factor of K makes a smaller problem for OSQP than K itself."""


class Normalization:
    """The normalized data of one problem. `origin` holds the rows whose mean became the origin of `points`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, space = problem, problem.space
        self.points, self.lift, self.origin = space.basis.points, space.basis.lift, space.origin
        if space.shifts and space.basis.corner is not None:
            self.points = self.points - self.points[space.basis.corner]
        self._factored = isinstance(space, ExplicitSpace) or self.points.shape[1] <= LOW_RANK * len(self.points)
        self.gram_origin = self.origin if self._factored else space.rows

    @cached_property
    def gram(self) -> Array | Factored:
        """The Gram matrix of the centred points."""
        space = self._problem.space
        if self._factored:
            return Factored(self.points)
        if not space.shifts:
            return space.gram
        means = space.gram.mean(axis=0)
        return space.gram - np.add.outer(means, means) + means.mean()

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return a statement's other arguments, with its targets centred."""
        offset = self._problem.task.offset
        return given | {"y": given["y"] - offset} if offset else given

    def restore(self, beta: Array, w: Weights, origin: Array) -> Array:
        """Return the β that gives the caller's points the scores that `beta` gives the centred ones."""
        if not self._problem.space.shifts:
            return beta
        biases, restored = self._problem.form.biases, beta.copy()
        restored[:biases] = self._problem.task.normalized(beta[:biases] - w.scores.middle[origin].mean(axis=0))
        return restored

    def describe(self) -> str:
        rank = f"rank {self.points.shape[1]}"
        return f"centred, {rank}" if self._problem.space.shifts else rank
