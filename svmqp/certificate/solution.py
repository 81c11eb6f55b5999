"""Solutions: an answer in the caller's units and labels, with its certificate."""

from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.certificate.report import Report, rounded
from svmqp.inputs.labels import listing
from svmqp.inputs.points import as_new_points
from svmqp.numerics.arrays import EPS, Array, dense, largest
from svmqp.problem.bias import implied_offsets
from svmqp.problem.problem import Candidate, Problem

if TYPE_CHECKING:
    import pandas as pd


class Solution:
    """What primal and dual solutions share. Arrays are copies, so changing them never outdates the certificate.

    Attributes
    ----------
    objective : float
        The value of this side's objective. The dual's is its maximum, so the two are equal.
    certificate : Report
        The optimality conditions of this answer, recomputed from the data.
    stages : dict
        The stages that ran, in order, each with a few words on how it went.
    """

    _side = ""

    def __init__(
        self,
        instance: Problem,
        answer: Candidate,
        objective: float,
        certificate: Report,
        stages: dict[str, str],
        threshold: float,
    ) -> None:
        self._instance, self._answer, self._threshold = instance, answer, threshold
        self.objective, self.certificate, self.stages = objective, certificate, stages

    @property
    def w(self) -> Array:
        """The weights, in the coordinates of Φ, or of the factor F of K = FFᵀ where there is no small Φ."""
        return self._instance.space.to_w(self._answer.w.u)

    @property
    def b(self) -> Any:
        """The bias: a float, or one for each class. If it is not unique, this is the middle of `bias_interval`."""
        b = self._instance.bias(self._answer.beta)
        return b.copy() if b.ndim else float(b) + 0.0

    @property
    def bias_interval(self) -> tuple[float, float] | None:
        """The lowest and highest optimal b. They are equal when a point has 0 < λ < C. None for many classes."""
        form, answer = self._instance.form, self._answer
        implied = implied_offsets(form, answer.lam, answer.w.scores, self._threshold)
        if implied is None or not form.biases or implied.low[0] == implied.high[0]:
            return None if form.outputs > 1 else (self.b, self.b)
        return float(implied.low[0]), float(implied.high[0])

    @property
    def rho(self) -> float:
        """The ρ of the ν-SVM and the one-class SVM."""
        if "ν" not in self._instance.parameters:
            raise AttributeError("Only NuSVM and OneClassSVM have a rho.")
        return -float(self._answer.beta[-1])

    @property
    def lam(self) -> Array:
        """The multipliers λ, one row for each point. A primal solution has those of its own margin constraints."""
        return self._answer.lam.copy()

    @property
    def alpha(self) -> Array:
        """The coefficients of w = Σᵢ αᵢφ(xᵢ). For a classifier of two classes, α = y∘λ."""
        return self._instance.form.alpha(self._answer.lam)

    @property
    def slack(self) -> Array:
        """The slack s of each margin. It is 0 for a point of zero weight."""
        form, answer = self._instance.form, self._answer
        s = form.slack(form.shortfall(answer.w.scores, answer.beta)) if answer.slack is None else answer.slack
        return s.ravel().copy() if form.shared_slack else s.copy()

    @property
    def support(self) -> Array:
        """The rows of X with λ > 0."""
        lam = self._answer.lam
        return _rows(np.abs(lam) > self._threshold * self._instance.form.reference(lam))

    @property
    def free(self) -> Array:
        """The rows of X with 0 < λ < C, which lie on the margin."""
        return np.setdiff1d(self.support, self.bounded)

    @property
    def bounded(self) -> Array:
        """The rows of X with λ = C."""
        form = self._instance.form
        return _rows(form.used & ~form.movable(self._answer.lam, self._threshold)[0])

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
        space = self._instance.space
        Z = as_new_points(Z, self._instance.sample, space.kernel.kind)
        space.kernel.check_domain(Z, "Z")
        return np.asarray(space.scores(self._answer.w.u, Z) + self.b, dtype=float)

    def predict(self, Z: Any) -> Array:
        """Return the caller's own labels, or the scores of a regression. One class gives +1 inside and −1 outside.

        Parameters
        ----------
        Z : array_like
            Points, one per row, with the training data's features.
        """
        return self._labels(self.decision_function(Z))

    def table(self) -> "pd.DataFrame":
        """Return each point's label, multiplier, score, margin, slack and role, then any named features."""
        import pandas as pd

        from svmqp.display.frames import literal

        instance, classes, y = self._instance, self._instance.classes, self._instance.y
        scores = self._scores()
        columns: dict[str, Any] = {}
        if y is not None and classes is None:
            columns["target"] = y
        elif y is not None and classes is not None:
            columns["label"] = classes[y if scores.ndim > 1 else (y > 0).astype(int)]
        for name, values in [("lam", self.lam), ("score", scores), ("margin", self._margins()), ("slack", self.slack)]:
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                names = [name, f"{name}_star"] if classes is None else [f"{name}[{label}]" for label in classes]
                columns |= dict(zip(names, values.T, strict=True))
        role = np.full(len(scores), "zero weight", dtype=object)
        role[instance.space.rows], role[self.free], role[self.bounded] = "inactive", "free", "bounded"
        table = pd.DataFrame(columns | {"role": role})
        if instance.sample.feature_names and instance.space.kernel.kind != "gram":
            names = [name + " (feature)" * (name in table) for name in instance.sample.feature_names]
            table = pd.concat([table, pd.DataFrame(dense(instance.sample.values), columns=names)], axis=1)
        return literal(table if instance.sample.index is None else table.set_axis(instance.sample.index))

    def __repr__(self) -> str:
        failed = "; ".join(check.name for check in self.certificate.checks if not check.ok)
        verdict = f"NOT certified (failed: {failed})" if failed else f"certified (gap {self.certificate.gap:.0e})"
        facts = ", ".join(f"{name} {text}" for name, text in self._summary()[:2])
        return f"<{self._side} solution: objective {self.objective:.9g}, {facts}, {verdict}>"

    def _labels(self, scores: Array) -> Array:
        classes = self._instance.classes
        if classes is None:
            return scores
        if self._instance.y is None:  # the boundary belongs to the region, whichever way its scores were rounded
            return classes[(scores >= -self._boundary_width()).astype(int)]
        return classes[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(int)]

    def _boundary_width(self) -> float:
        """Return how far from zero the score of a point on the boundary can come out."""
        scores = self._scores()
        return (
            2 * largest(scores[self.free]) * self.certificate.ok
            + 1e-12 * float(np.median(np.abs(scores)))
            + 16 * EPS * abs(self.b)
        )

    def _scores(self) -> Array:
        return (self._answer.w.scores + self.b).astype(float)

    def _margins(self) -> Array | None:
        """Return yᵢf(xᵢ), or how far a point's own class leads the best other one."""
        y, scores = self._instance.y, self._scores()
        if y is None or self._instance.classes is None:
            return None
        if scores.ndim == 1:
            return y * scores
        own = np.arange(scores.shape[1]) == y[:, None]
        return scores[own] - np.where(own, -np.inf, scores).max(axis=1)

    def _objective_line(self) -> tuple[str, str]:
        return f"{self._side} objective", f"{self.objective:<14.9g}  {' → '.join(self.stages)}".rstrip()

    def _summary(self) -> list[tuple[str, str]]:
        unit = self._instance.form.unit or 0.0
        bias = ", ".join(rounded(b, unit) for b in np.atleast_1d(self.b))
        low, high = (rounded(end, unit) for end in self.bias_interval or (0, 0))
        if low != high:
            bias += f" (any in [{low}, {high}])"
        if "ν" in self._instance.parameters:
            bias += f", ρ = {self.rho:.8g}"
        support = f"{len(self.support):,}"
        if self._instance.form.price.any():
            support += f" ({len(self.bounded):,} at the bound)"
        lines = [("bias", bias), ("support vectors", support)]
        if (classes := self._instance.classes) is not None and self._instance.y is not None:
            binary = f"{listing(classes[1:])} is +1, {listing(classes[:1])} is −1"
            lines.append(("classes", binary if self._instance.form.outputs == 1 else listing(classes)))
        return lines

    def _facts(self) -> dict[str, Any]:
        return {
            "objective": self.objective,
            "b": self.b,
            "bias_interval": self.bias_interval,
            "support_vectors": len(self.support),
            "bounded_support_vectors": len(self.bounded),
            "stages": self.stages,
        }


class PrimalSolution(Solution):
    """A solution of the primal: `w`, `b` and `slack`. See `Solution` for all that it offers."""

    _side = "primal"


class DualSolution(Solution):
    """A solution of the dual: `lam`, and the `w` and `b` that follow from it. See `Solution` for all that it offers."""

    _side = "dual"


def _rows(mask: Array) -> Array:
    return np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
