"""The part of a solution that predicts. The built-in formulations and a user's own share it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from svmqp.certificate.report import Report, Summary
from svmqp.inputs.points import as_new_points
from svmqp.numerics.arrays import EPS, Array, Points, largest
from svmqp.storage import Stored

SCORE_ROUNDING = 1e-12
"""A point's score can change by this share of a typical one when it is computed again, in another batch."""


class KernelModel(Stored, ABC):
    """A function f(z) = wᵀφ(z) + b, with the task that turns its scores into the caller's labels.

    Attributes
    ----------
    objective : float
        The value of this side's objective. The dual's is its maximum, so the two are equal.
    certificate : Report
        The optimality conditions of this answer, recomputed from the data.
    stages : dict
        The stages that ran, in order, each with a few words on how it went.
    """

    side: str
    problem: Any
    """It has the `sample`, the `space` and the `task`."""
    objective: float
    certificate: Report
    stages: dict[str, str]

    @property
    @abstractmethod
    def b(self) -> Any:
        """The bias."""

    @property
    @abstractmethod
    def training_scores(self) -> Array:
        """f(x) at each training point."""

    @property
    @abstractmethod
    def free(self) -> Array:
        """The rows of X that lie on the margin."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return what a report shows of this solution."""

    @abstractmethod
    def _scores(self, Z: Points) -> Array:
        """Return f at some checked points."""

    def decision_function(self, Z: Any) -> Array:
        """Return the scores f(z) = wᵀφ(z) + b = Σₘ λₘyₘk(xₘ, z) + b.

        Parameters
        ----------
        Z : array_like
            Points, one per row, with the training data's features.

        Returns
        -------
        ndarray of shape (len(Z),), or (len(Z), classes) for a multiclass problem
        """
        kernel = self.problem.space.kernel
        Z = as_new_points(Z, self.problem.sample, kernel.kind)
        kernel.check_domain(Z, "Z")
        return self._scores(Z)

    def predict(self, Z: Any) -> Array:
        """Return the caller's own labels, or the scores of a regression. One class gives +1 inside and −1 outside.

        Parameters
        ----------
        Z : array_like
            Points, one per row, with the training data's features.
        """
        return self.problem.task.predict(self.decision_function(Z), self.boundary_width)

    @property
    def boundary_width(self) -> float:
        """How far from zero the score of a point on a region's boundary can come out. It is 0 for other tasks."""
        if not self.problem.task.is_region:
            return 0.0
        scores = self.training_scores
        on_boundary = 2 * largest(scores[self.free]) if self.certificate.ok else 0.0
        return on_boundary + SCORE_ROUNDING * float(np.median(np.abs(scores))) + 16 * EPS * abs(self.b)

    def __repr__(self) -> str:
        failed = "; ".join(check.name for check in self.certificate.checks if not check.ok)
        verdict = f"NOT certified (failed: {failed})" if failed else f"certified (gap {self.certificate.gap:.0e})"
        facts = [f"{name} {text}" for name, text in self.summary().lines[:2]]
        return f"<{self.side} solution: {', '.join([f'objective {self.objective:.9g}', *facts, verdict])}>"
