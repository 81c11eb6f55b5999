"""A solution as the pictures need it: its points, their classes and roles, and the words for them."""

from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from svmqp.certificate.custom_solution import CustomSolution
from svmqp.certificate.judge import judge
from svmqp.certificate.kernel_model import KernelModel
from svmqp.certificate.residuals import Residuals
from svmqp.certificate.solution import DualSolution, Solution
from svmqp.errors import DataError
from svmqp.numerics.arrays import EPS, Array, dense, largest
from svmqp.plot.canvas import short
from svmqp.plot.votes import Vote
from svmqp.problem.task import Binary, Multiclass, Novelty, Regression
from svmqp.routes.exact.solution import ExactSolution
from svmqp.routes.finish import candidate_from

ABSENT, INACTIVE, BOUNDED, FREE = range(4)
"""A point's role, in the order of drawing."""
SCORE_NOISE, KERNEL_NOISE = 1e-9, 1e3 * EPS
"""Scores are drawn as equal within this share of their scale, or else of the largest kernel value."""
LONGEST_AXIS_NAME = 44
"""More letters than this would be wider than the axes."""
_AT_BOUND = 16 * EPS  # an exact multiplier at its bound is only a rounding away from it in float64
_GAP = 1e-8  # the tolerance that a solve has by default


class FittedEstimator(Protocol):
    """One of svmqp's estimators, after its fit."""

    solutions_: list[Any]


BuiltIn: TypeAlias = Solution | ExactSolution | FittedEstimator
"""A solution of a built-in formulation, in any form that the pictures take."""
Drawable: TypeAlias = KernelModel | ExactSolution | FittedEstimator
"""The same, or a solution of a user's own formulation."""


class View:
    """What one solution shows. `kind` is "binary", "multiclass", "one-class" or "regression"."""

    accepts: ClassVar[Any] = Solution

    def __init__(self, solution: Any, picture: str) -> None:
        solution = _of_exact(_of_estimator(solution, picture), picture)
        if isinstance(solution, Vote) and self.accepts is not Vote:
            raise DataError(
                f"plot.{picture} draws one problem, and this classifier solved one for each pair of classes. Pass one "
                "of its solutions_, or use plot.boundary or plot.margins."
            )
        if isinstance(solution, CustomSolution) and self.accepts is Solution:
            raise DataError(
                f"plot.{picture} draws the built-in formulations. Use boundary, margins, slackness or tube."
            )
        if not isinstance(solution, self.accepts):
            raise DataError(
                f"plot.{picture} takes a solution, such as svm.solve() or report.dual, or a fitted svmqp estimator, "
                f"not {type(solution).__name__}."
            )
        self.solution: Any = solution
        self.picture, self.problem = picture, self.solution.problem
        self.space, self.task = self.problem.space, self.problem.task
        self.kind, self.y, self.count = self.task.name, self.task.y, len(self.problem.sample)

    @property
    def form(self) -> Any:
        return self.problem.form

    @property
    def rows(self) -> Array:
        """The training points that have weight."""
        return self.space.rows[self.space.rows < self.count]

    @property
    def has_sharp_margin(self) -> bool:
        """Whether the free points lie on the margin, as they do not where the slack is squared."""
        return not self.form.ridge.any()

    @property
    def slack(self) -> Array:
        return self.solution.slack

    @property
    def sizes(self) -> Array:
        """The size of each point's multipliers."""
        return np.abs(self.solution.lam).reshape(self.count, -1).sum(axis=1)

    @cached_property
    def groups(self) -> Array:
        """Each point's position in `group_names`."""
        if isinstance(self.task, Binary):
            return (self.y > 0).astype(int)
        return self.y if isinstance(self.task, Multiclass) else np.zeros(self.count, dtype=int)

    @property
    def group_names(self) -> list[str]:
        """The caller's labels, or nothing where points have no class."""
        classes = self.task.classes
        if not isinstance(self.task, Binary | Multiclass):
            return []
        if classes.dtype.kind in "iuf":
            return [f"class {label:.15g}".replace("-", "−") for label in classes]
        return [short(label) for label in classes]

    @cached_property
    def roles(self) -> Array:
        roles = np.full(self.count, ABSENT)
        roles[self.rows], roles[self.solution.free], roles[self.solution.bounded] = INACTIVE, FREE, BOUNDED
        return roles

    @property
    def role_names(self) -> dict[int, str]:
        size = "|λ − λ*|" if isinstance(self.task, Regression) and self.form.p.ndim == 2 else "λ"
        bound = "max" if self.form.has_rho else "C"
        if self.form.ridge.any():
            free = "λ ≠ 0"
        elif self.solution.certificate.ok:  # otherwise a multiplier does not tell where its point lies
            free = "on the margin" if self.kind in ("binary", "multiclass") else "on the edge"
        else:
            free = "λ > 0" if self.form.hard.any() else f"0 < {size} < {bound}"
        return {ABSENT: "zero weight", INACTIVE: f"{size} = 0", FREE: free, BOUNDED: f"{size} = {bound}"}

    @cached_property
    def scores(self) -> Array:
        return self.solution.training_scores

    @cached_property
    def positions(self) -> Array:
        """What each point's constraint measures: its margin, its residual, or for one class its score."""
        return self.task.positions(self.scores)

    @property
    def position_name(self) -> str:
        return self.task.position_name

    @cached_property
    def level(self) -> float:
        """The position at which a constraint becomes active: 1, ρ, ε or 0."""
        if isinstance(self.task, Regression):
            return max(self.solution.epsilon, 0.0)
        if isinstance(self.task, Novelty):
            return 0.0
        if self.form.has_rho:
            return self.solution.rho if self.solution.rho > self.noise else 0.0
        return 1.0

    @property
    def level_name(self) -> str:
        return "ρ" if self.form.has_rho else "1"

    @cached_property
    def noise(self) -> float:
        """A difference of scores that is too small to be anything but rounding."""
        if self.form.score_scale is None:  # a ν-formulation has no fixed scale, and its multipliers sum to at most 1
            return KERNEL_NOISE * largest(self.space.radii) ** 2
        return SCORE_NOISE * self.form.score_scale

    @property
    def bias_range(self) -> tuple[float, float] | None:
        """How far b could fall and rise, if it is not unique."""
        interval = self.solution.bias_interval
        if interval is None or not interval[1] - interval[0] > self.noise:
            return None
        return interval[0] - self.solution.b, interval[1] - self.solution.b

    def require_binary(self) -> None:
        if self.kind != "binary":
            raise DataError(f"plot.{self.picture} draws a classifier of two classes, and this is {self.kind}.")

    def points(self, *features: int) -> Array:
        """Return the training points, which must have one of these numbers of features."""
        X = self.problem.sample.values
        wanted = {(1,): "one feature", (2,): "two features", (1, 2): "one or two features"}[features]
        if X.ndim == 1 or self.space.kernel.kind == "gram":
            have = "are not vectors" if X.ndim == 1 else "are known only by their Gram matrix"
        elif X.shape[1] not in features:
            have = f"have {X.shape[1]:,}"
        else:
            return dense(X)
        raise DataError(
            f"plot.{self.picture} draws points with {wanted}, and these {have}. plot.margins works for any data."
        )

    def feature_name(self, column: int) -> str:
        sample = self.problem.sample
        if sample.feature_names:
            return short(sample.feature_names[column], LONGEST_AXIS_NAME)
        return "x" if sample.values.shape[1] == 1 else "x" + "₁₂"[column]

    @property
    def target_name(self) -> str:
        return short(self.task.target_name or "target", LONGEST_AXIS_NAME)

    def row_names(self, rows: Array) -> list[str]:
        """The labels of some rows in the caller's frame, or their positions."""
        index = self.problem.sample.index
        return [short(row if index is None else index[row], 16) for row in rows]


class CustomView(View):
    """A solution of a user's own formulation. A point's role comes from its coefficient α and from where it lies."""

    accepts = CustomSolution

    @property
    def form(self) -> Any:
        """The standard form, if the primal has one."""
        return self.solution.form

    @property
    def has_sharp_margin(self) -> bool:
        return True

    @property
    def slack(self) -> Array:
        return np.maximum(self.solution.shortfall, 0.0)

    @property
    def sizes(self) -> Array:
        if self.solution.answer.alpha is None:
            return self.slack
        return np.abs(self.solution.alpha).reshape(self.count, -1).sum(axis=1)

    @property
    def role_names(self) -> dict[int, str]:
        edge = "margin" if self.kind in ("binary", "multiclass") else "edge"
        if self.solution.answer.alpha is None:
            return {INACTIVE: f"clear of the {edge}", FREE: f"on the {edge}", BOUNDED: f"past the {edge}"}
        return {INACTIVE: "λ = 0", FREE: f"on the {edge}", BOUNDED: f"λ ≠ 0, off the {edge}"}

    @cached_property
    def level(self) -> float:
        return self.solution.level if self.solution.level > self.noise else 0.0

    @property
    def level_name(self) -> str:
        return "1" if self.level == 1 else "ρ"

    @cached_property
    def noise(self) -> float:
        return SCORE_NOISE * self.solution.answer.score_scale


class VoteView(View):
    """A classifier whose pairs of classes vote."""

    accepts = Vote

    @property
    def rows(self) -> Array:
        return np.arange(self.count)

    @property
    def has_sharp_margin(self) -> bool:
        return True

    @property
    def sizes(self) -> Array:
        return self.solution.sizes

    @property
    def role_names(self) -> dict[int, str]:
        free = "on a pair's margin" if self.solution.is_certified else "λ > 0 in a pair"
        return {INACTIVE: "λ = 0", FREE: free, BOUNDED: "λ = max in a pair"}

    @cached_property
    def positions(self) -> Array:
        return self.solution.margins

    @property
    def position_name(self) -> str:
        return "least margin y·f(x) in any pair of classes"

    @cached_property
    def level(self) -> float:
        return 1.0

    @property
    def level_name(self) -> str:
        return "1"

    @cached_property
    def noise(self) -> float:
        return SCORE_NOISE


def _of_estimator(model: Any, picture: str) -> Any:
    """Return what one of svmqp's estimators has solved. Anything else is returned as it is."""
    if not hasattr(model, "solutions_"):
        return model
    if not model.solutions_:
        raise DataError(
            f"plot.{picture} needs the training points, and this {type(model).__name__} no longer has them: a pickle "
            "and a large fit do not keep them. Fit it again, on a subset if need be."
        )
    if len(model.solutions_) == 1:
        return model.solutions_[0]
    if not hasattr(model, "break_ties"):
        raise DataError(f"This estimator solved a problem for each class. Give plot.{picture} one of its solutions_.")
    return Vote(model)


def _of_exact(solution: Any, picture: str) -> Any:
    """Return an exact solution in float64. Anything else is returned as it is."""
    if not isinstance(solution, ExactSolution):
        return solution
    if solution.problem is None:
        raise DataError(
            f"plot.{picture} needs the training points, and an exact solution that svmqp 0.1.0 pickled does not have "
            "them. Call svm.exact() again."
        )
    candidate = candidate_from(solution.problem, np.array(solution.lam, dtype=float), _AT_BOUND)
    judgement = judge(Residuals.of(solution.problem, candidate, candidate), _GAP)
    return DualSolution.certified_by(judgement, _AT_BOUND, {})


def view_of(solution: Any, picture: str) -> View:
    """Return the view of a built-in formulation's solution, of a user's own, or of an estimator."""
    solution = _of_estimator(solution, picture)
    if isinstance(solution, Vote) and picture in ("boundary", "margins"):
        return VoteView(solution, picture)
    return (CustomView if isinstance(solution, CustomSolution) else View)(solution, picture)
