"""Learn how a primal uses its points, by calling it on a few made-up features. No Gram matrix is needed for that.

The made-up features are a column of ones, each point's row number, and noise. So a constraint that holds a·xᵢᵀw
shows its factor a in the first column, and its point i in the second.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.derivation.parsing.calling import build, quietly
from svmqp.errors import DataError, SolveError
from svmqp.formulations.custom.compiled import Named, Values
from svmqp.formulations.custom.posing import Posed
from svmqp.formulations.custom.score import Score, require_default_fits
from svmqp.numerics.arrays import Array, dense, largest
from svmqp.solvers.cvxpy_internals import AddExpression

SAME_VALUE = 1e-11
"""Two values that should be equal may differ by this share of the largest, which allows for a rotation's rounding."""
SAME_ENTRY = 1e-12
"""CVXPY's product of a feature and its factor may differ from ours by this share."""
LENGTHS = (1.0, 1e-4, 1e3, 1e6, 1e12)
"""The sizes of w at which a rotation is tried. A Huber penalty on each weight is ‖w‖² until w is long enough."""
READ_ON_FEW_FEATURES = (
    "The primal was read on a few made-up features. This report assumes that it does not branch on the number or the "
    "values of the features."
)


@dataclass(frozen=True)
class Rows:
    """How a program holds the points: its objective has curvature·‖w‖²/2, and its constraints hold `of_scores`·Xw."""

    of_scores: Any
    curvature: float
    bias: str | None
    """The scalar variable that is added to each score, times `bias_sign`, wherever the score is used."""
    bias_sign: float


class Probe:
    """The primal on made-up features. `primal` is None if it takes K or blocks, or cannot be built on them."""

    def __init__(self, posed: Posed) -> None:
        self.posed, self._rng = posed, np.random.default_rng(0)
        total, classes = posed.setting.space.X.shape[0], posed.setting.task.classes
        taken = {
            posed.count,
            len([] if classes is None else classes),
            *(s.stop - s.start for s in posed.slices.values()),
        }
        self.width = next(width for width in count(3) if width not in taken)
        noise = self._rng.normal(size=(total, self.width - 2))
        self.points = np.column_stack([np.ones(total), np.arange(total), noise])
        self.primal = None if posed.recipe.takes_gram or posed.blocks else self._built(self.points)

    @cached_property
    def score(self) -> Score:
        posed = self.posed
        if self.primal:
            primal, points = self.primal, self.points
        else:
            posed.require_size()
            primal, points = self.stated(), posed.gram if posed.recipe.takes_gram else posed.features
        score = Score.of(posed, primal, points.shape[1])
        if posed.recipe.score is None:
            try:
                require_default_fits(posed.recipe, score, primal, points)
            except (DataError, SolveError):  # the made-up features may be at fault, so the true ones decide
                if posed.excess:
                    raise
                require_default_fits(posed.recipe, score, self.stated(), posed.features)
        return score

    def stated(self, points: Array | None = None) -> Named:
        """Build the primal on some features, by default the true ones, with the names that its variables have here."""
        posed = self.posed
        data = posed.true_data(posed.recipe.primal) if points is None else posed.data(points)
        names = list(self.primal.variables) if self.primal else []
        return Named.of(build(posed.recipe.primal, data), "primal", data["d"], names)

    @cached_property
    def has_kernel_form(self) -> bool:
        """Whether rotating the features and the variables that go with them changes nothing.

        Then the optimum depends on the points only through their inner products, and any factor of K can stand for Φ.
        """
        if self.posed.recipe.takes_gram or self.sees_only_scores:
            return True
        points = self._rng.normal(size=self.points.shape)
        return self._unchanged(self._built(points), points, np.zeros(len(points)))

    @cached_property
    def sees_only_scores(self) -> bool:
        """Whether the primal is also unchanged by a new feature that w gives no weight to.

        The feature is as large as the row numbers, or it would hardly change the lengths of many points.
        """
        feature = largest(self.points) * self._rng.normal(size=len(self.points))
        return self._unchanged(self.primal, self.points, feature)

    @cached_property
    def rows(self) -> Rows | None:
        """Read the compiled primal, if w enters it only through ‖w‖² and through the score of one point a row."""
        primal, score = self.primal, self.score
        if primal is None or len(score.weights) > 1 or not self.sees_only_scores:
            return None
        try:
            program, w = primal.program, primal.columns(*score.weights)
        except (DataError, SolveError):
            return None
        if primal.variables[score.weights[0]].shape != (self.width,):
            return None
        curvature, of_w = float(program.P[w[0], w[0]]), dense(program.A[:, w])
        is_plain_norm = program.P[:, w].count_nonzero() == self.width and np.all(program.P.diagonal()[w] == curvature)
        factor = of_w[:, 0]
        point = np.rint(of_w[:, 1] / np.where(factor == 0, 1.0, factor)).clip(0, len(self.points) - 1).astype(int)
        expected = factor[:, None] * self.points[point]
        if curvature <= 0 or not is_plain_norm or program.q[w].any() or not np.allclose(of_w, expected, SAME_VALUE, 0):
            return None
        of_scores = sp.csr_array((factor, (np.arange(len(point)), point)), shape=(len(point), len(self.points)))
        for name in (name for name, variable in primal.variables.items() if variable.size == 1):
            (b,) = primal.columns(name)
            for sign in (1.0, -1.0):
                if not program.P[b, b] and np.array_equal(sign * dense(program.A[:, [b]])[:, 0], factor):
                    return Rows(of_scores, curvature, name, sign)
        return Rows(of_scores, curvature, None, 0.0)

    def agrees_with(self, other: Named, features: Array) -> bool:
        """Tell whether `other`, the primal on some features, compiles to the program that was read here."""
        rows, probed = self.rows, self.primal
        if rows is None or probed is None or not np.array_equal(probed.program.b, other.program.b):
            return False
        ours, theirs, w = probed.program, other.program, other.columns(*self.score.weights)
        our_rest = np.delete(np.arange(len(ours.q)), probed.columns(*self.score.weights))
        rest, expected = np.delete(np.arange(len(theirs.q)), w), rows.of_scores @ sp.csr_array(features)
        return bool(
            (theirs.offset, theirs.equalities, theirs.inequalities) == (ours.offset, ours.equalities, ours.inequalities)
            and np.array_equal(theirs.q[rest], ours.q[our_rest])
            and not theirs.q[w].any()
            and theirs.P[:, w].count_nonzero() == len(w)
            and not (theirs.P[:, rest][rest] - ours.P[:, our_rest][our_rest]).count_nonzero()
            and not (theirs.A[:, rest] - ours.A[:, our_rest]).count_nonzero()
            and np.all(theirs.P.diagonal()[w] == rows.curvature)
            and not (abs(theirs.A[:, w] - expected) > SAME_ENTRY * abs(expected)).count_nonzero()
        )

    @property
    def shifts(self) -> bool:
        """Whether moving all points by one vector changes only the bias."""
        if self.primal is None or self.rows is None or self.rows.bias is None:
            return False
        return not self.primal.program.q[self.primal.columns(self.rows.bias)].any()

    def _built(self, points: Array) -> Named | None:
        try:
            with quietly():
                return Named.of(build(self.posed.recipe.primal, self.posed.data(points)), "primal", points.shape[1])
        except DataError:
            return None

    def _unchanged(self, first: Named | None, points: Array, feature: Array) -> bool:
        """Add a feature, rotate, and compare the objective and each constraint at a random value of the variables."""
        rotation = np.linalg.qr(self._rng.normal(size=(self.width + 1, self.width + 1)))[0]
        second = first and self._built(np.column_stack([points, feature]) @ rotation)
        if first is None or second is None or len(first.variables) != len(second.variables):
            return False
        values: Values = {}
        rotated: Values = {}
        for (name, variable), (other_name, other) in zip(
            first.variables.items(), second.variables.items(), strict=True
        ):
            value = values[name] = self._rng.uniform(0.5, 1.5, variable.shape) * self._signs(
                variable.shape, other.shape
            )
            for axis in np.flatnonzero(np.not_equal(variable.shape, other.shape)):
                if (variable.shape[axis], other.shape[axis]) != (self.width, self.width + 1):
                    return False
                value = np.moveaxis(np.tensordot(value, rotation[:-1], (axis, 0)), -1, axis)
            if variable.shape != other.shape and any(variable.attributes.values()):
                return False
            rotated[other_name] = value
        turns = [value.shape != other.shape for value, other in zip(values.values(), rotated.values(), strict=True)]
        for length in LENGTHS:
            factors = np.where(turns, length, 1.0)
            before, after = _parts(first, values, factors), _parts(second, rotated, factors)
            if length != 1 and not all(np.isfinite(part).all() for part in (*before.terms, *before.sides)):
                continue  # an exponential has overflowed, or w has left the domain of a logarithm
            if not _same_parts(before, after, max(length, 1.0) * largest(points)):
                return False
        return True

    def _signs(self, shape: tuple[int, ...], other: tuple[int, ...]) -> Array:
        """Weights get both signs, and a size that keeps the scores near the margin. Other variables stay positive."""
        if shape == other:
            return np.ones(shape)
        signs = self._rng.choice([-1.0, 1.0], shape)
        sizes = np.abs(self.points).max(axis=0, initial=1.0)
        return (signs.T / sizes).T if shape[0] == self.width else signs


class Parts(NamedTuple):
    """The value of each term that the objective adds up, and of each side of each constraint."""

    terms: list[Array]
    sides: list[Array]


def _parts(primal: Named, values: Values, factors: Array) -> Parts:
    primal.assign({name: factor * value for (name, value), factor in zip(values.items(), factors, strict=True)})
    objective = primal.problem.objective.expr
    terms = objective.args if isinstance(objective, AddExpression) else [objective]
    sides = [side for constraint in primal.problem.constraints for side in constraint.args]
    with np.errstate(all="ignore"):
        return Parts([dense(term.value) for term in terms], [dense(side.value) for side in sides])


def _same_parts(before: Parts, after: Parts, size: float) -> bool:
    """Compare two sets of values, which were computed from numbers of some `size`."""

    def same(a: Any, b: Any) -> bool:
        return np.shape(a) == np.shape(b) and largest(a - b) <= SAME_VALUE * (largest(a) + size)

    (terms, sides), (other_terms, other_sides) = before, after
    if len(terms) == len(other_terms):  # leave out the terms that agree, so that a huge one cannot hide a small one
        changed = [(a, b) for a, b in zip(terms, other_terms, strict=True) if not same(a, b)]
        terms, other_terms = [a for a, _ in changed], [b for _, b in changed]
    return same(sum(terms), sum(other_terms)) and len(sides) == len(other_sides) and all(map(same, sides, other_sides))
