"""All that is found out about one posed problem before it is solved, and how an answer becomes a function."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from svmqp.certificate.custom_solution import Function
from svmqp.certificate.judge import judge
from svmqp.certificate.residuals import Residuals
from svmqp.display.notation import Notation
from svmqp.errors import DataError, warn
from svmqp.formulations.custom.compiled import Values
from svmqp.formulations.custom.exactness import Rounding, rounding_of
from svmqp.formulations.custom.losses import Losses, recognize
from svmqp.formulations.custom.posing import Posed
from svmqp.formulations.custom.probing import Probe
from svmqp.formulations.custom.score import SAME_SCORE
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.numerics.arrays import Array, largest
from svmqp.numerics.ball import Ball
from svmqp.problem.problem import Candidate, Problem
from svmqp.problem.task import Binary, Multiclass

SAME_WEIGHTS = 1e-12
"""Two ways to compute the same coefficients may differ by this share."""


class Analysis:
    """A posed problem, with what probing it shows."""

    has_stand_ins = False
    """Whether other features stand in for the kernel's. A w in those means nothing outside them, but its α does."""

    def __init__(self, posed: Posed) -> None:
        self.posed, self.setting, self.probe = posed, posed.setting, Probe(posed)
        self.score, space = self.probe.score, posed.setting.space
        if not isinstance(space, ExplicitSpace) and not self.probe.has_kernel_form:
            if self.probe.primal is None:
                self.probe.stated()  # if the primal fails on any data, this says how
            raise DataError(
                f"{posed.recipe.name} has no kernel form, so it cannot use {space.kernel!r}: rotating the features "
                "changes the problem, as it does a 1-norm of w. Use a kernel with an explicit Φ, such as Linear, "
                "Polynomial or FeatureMap."
            )
        if posed.recipe.score is not None:
            self._warn_if_boundary_differs()

    def on_stand_ins(self, features: Array) -> "Analysis":
        """Return the same problem, to be stated on other features. Its answers are still scored by the kernel."""
        other, posed, probe = copy(self), copy(self.posed), copy(self.probe)
        posed.features, probe.posed = features, posed
        other.posed, other.probe, other.has_stand_ins = posed, probe, True
        return other

    def _warn_if_boundary_differs(self) -> None:
        """Where the primal adds one bias to each X @ w, a score of just those two should be a multiple of that sum."""
        probe, score, rows = self.probe, self.score, self.probe.rows
        if probe.primal is None or rows is None or rows.bias is None or set(score.offsets) - {rows.bias}:
            return
        rng, (w,) = np.random.default_rng(0), score.weights
        values = {name: rng.uniform(1, 2, probe.primal.variables[name].shape) for name in (w, rows.bias)}
        points = rng.normal(size=(probe.width + 2, probe.width))
        used, given = points @ values[w] + rows.bias_sign * values[rows.bias], score(points, values)
        if given.ndim == 1 and largest(given - used * (used @ given) / (used @ used)) > SAME_SCORE * largest(given):
            expected = f"X @ {w} {'+' if rows.bias_sign > 0 else '-'} {rows.bias}"
            warn(
                f"{self.posed.recipe.name} scores its points as {expected}, but the score that was given has another "
                "boundary. Predictions use the given one, and no report checks that it is the one you meant."
            )

    @cached_property
    def rounding(self) -> Rounding | None:
        primal = self.probe.primal
        if primal is None or self.probe.rows is None:
            return None
        return rounding_of(primal.problem, primal.variables[self.score.weights[0]])

    @cached_property
    def losses(self) -> Losses | None:
        """The primal's standard form, if it has one."""
        return recognize(self.probe, self.rounding.limits if self.rounding else 0.0)

    @cached_property
    def has_plain_score(self) -> bool:
        """Whether the score is the one that the losses see: X @ w, plus a constant that only the bias sets."""
        probe, score = self.probe, self.score
        if probe.primal is None or probe.rows is None or set(score.offsets) - {probe.rows.bias}:
            return False
        rng = np.random.default_rng(0)
        values = {
            name: rng.normal(size=probe.primal.variables[name].shape) for name in (*score.weights, *score.offsets)
        }
        slope, _, curvature = score.split(probe.points[: probe.width], values)
        w = values[score.weights[0]]
        return not curvature and slope.shape == w.shape and largest(slope - w) <= SAME_WEIGHTS * largest(w)

    @cached_property
    def standard(self) -> Problem:
        """The standard form on the caller's data."""
        assert self.losses is not None
        form, setting, space = self.losses.form, self.setting, copy(self.setting.space)
        space.shifts = form.shifts
        is_usual = isinstance(setting.task, Binary) and np.array_equal(
            form.alpha(np.ones(form.p.shape)), setting.task.y
        )
        notation = Notation(
            setting.title,
            primal={},
            dual={"balance": f"{'yᵀλ' if is_usual else '1ᵀα'} = {form.e[0]:g}"} if form.biases else {},
            recovery="w = X·Diag(y)·λ" if is_usual else "w = X·α",
            bounds="λ lies between the loss's slopes",
            slack_price="λ + μ = the steeper slope",
            margin_slackness="λ is a slope of the loss",
        )
        return Problem(
            setting.sample, np.ones(self.posed.count), space, form, self.losses.task, notation, setting.parameters
        )

    def function(self, values: Values, alpha: Array | None, is_expansion: bool = False) -> tuple[Function, Array]:
        """Return the score function at some values of the variables, with the user's own scores of the points.

        `is_expansion` says that the weights were computed as Σᵢ αᵢφ(xᵢ).
        """
        posed, space = self.posed, self.setting.space
        points = posed.scored
        slope, constant, curvature = self.score.split(points, values)
        outputs = len(self.setting.task.classes) if isinstance(self.setting.task, Multiclass) else None
        if slope.shape[1:] != ((outputs,) if outputs else ()):
            wanted = f"{outputs} scores" if outputs else "one score"
            raise DataError(f"A {self.setting.task.name} task needs {wanted} for each point. Check score= and task=.")
        w = values[self.score.weights[0]]
        if self.has_stand_ins:
            assert alpha is not None
            u = alpha
        elif posed.recipe.takes_gram:
            u = space.combine(np.concatenate([slope, np.zeros((len(space.rows) - len(slope), *slope.shape[1:]))]))
        elif alpha is None or w.shape != slope.shape or largest(w - slope) > SAME_WEIGHTS * largest(w):
            u = space.from_w(slope, np.zeros((len(space.rows), *slope.shape[1:])))
        else:
            u = alpha if is_expansion and not isinstance(space, ExplicitSpace) else space.from_w(slope, alpha)
        return Function(u, constant, curvature), self.score(points, values)

    def columns_of(self, weight: str, shapes: dict[str, tuple[int, ...]]) -> Array:
        """Return the features that one of the score's weights multiplies, given the shape of each variable."""
        values = {name: np.full(shape, float(name == weight or not shape)) for name, shape in shapes.items()}
        slope, _, _ = self.score.split(self.posed.scored[:1], values)
        return np.flatnonzero(slope.reshape(len(slope), -1).any(axis=1))

    def proved_bounds(self, values: Values, alpha: Array | None, tol: float) -> tuple[float, float] | None:
        """Return bounds on the user's optimum from an answer's w and b and from some α, if they can be proved."""
        rows = self.probe.rows
        if alpha is None or rows is None or not self.is_provable:
            return None
        problem = self.standard
        u = alpha if self.has_stand_ins else self.setting.space.from_w(values[self.score.weights[0]], alpha)
        w = problem.space.weights(u)
        beta = np.ravel(rows.bias_sign * values[rows.bias] - problem.task.offset) if rows.bias else np.zeros(0)
        candidate = Candidate(w, beta, self._multipliers(alpha))
        with np.errstate(all="ignore"):
            return self.in_users_units(judge(Residuals.of(problem, candidate, replace(candidate)), tol).report.bounds)

    @cached_property
    def is_provable(self) -> bool:
        """Whether every term of the objective is nonnegative, so that their rounding changes it by a known share."""
        primal = self.probe.primal
        if primal is None or self.losses is None or self.rounding is None:
            return False
        form = self.losses.form
        # `rounding_of` has followed the slacks that CVXPY made, but not one of the user's own that is passed along.
        own = np.intersect1d(self.losses.substituted, primal.columns(*primal.variables))
        passes_along = np.any(primal.program.A[:, own].data > 0)
        return bool(not passes_along and not form.e.any() and np.all(form.low <= 0))

    def in_users_units(self, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        """Turn bounds on the standard form's optimum into bounds on the user's, with the rounding of its constants."""
        if bounds is None or not np.isfinite(bounds).all() or not self.is_provable:
            return None
        assert self.losses is not None and self.rounding is not None
        ends, constants = Ball.of(np.array(bounds)) * self.losses.scale, self.losses.constants
        terms = ends.magnitude + constants.magnitude.sum()
        ends = (ends + constants.sum()).widened(2 * self.rounding.objective * terms)
        return float(ends.low[0]), float(ends.high[1])

    def _multipliers(self, alpha: Array) -> Array:
        """Share each point's α among its multipliers. Those with the largest target fill first, which is best."""
        form = self.standard.form
        sign = (form.A.T @ np.ones(len(alpha))).reshape(len(alpha), -1)
        low, high = np.sort([sign * form.lower.reshape(sign.shape), sign * form.upper.reshape(sign.shape)], axis=0)
        if sign.shape[1] == 1:
            return sign[:, 0] * np.clip(alpha, low[:, 0], high[:, 0])
        signed, points = low.copy(), np.arange(len(alpha))
        for column in np.argsort(-sign * form.p, axis=1).T:
            signed[points, column] = 0.0
            signed[points, column] = np.clip(alpha - signed.sum(axis=1), low[points, column], high[points, column])
        return sign * signed
