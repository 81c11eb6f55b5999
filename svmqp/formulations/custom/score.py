"""Read the user's score function as f(x) = wᵀφ(x) + b, so that a solution predicts through the kernel alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from svmqp.derivation.parsing.inputs import Data, arguments
from svmqp.errors import DataError, warn
from svmqp.formulations.custom.compiled import Named, Values
from svmqp.formulations.custom.posing import Posed
from svmqp.formulations.custom.recipe import POINTS, Recipe
from svmqp.numerics.arrays import Array, blocks, dense, largest, squared_norms

LONG_STEP = 2.0**40
"""A slope is measured over a step this long, so that a large constant costs it no digits."""
SAME_SCORE = 1e-9
"""How closely, as a share of their terms, the user's scores must be those of the slope and the constant."""
ROWS_AT_ONCE = 256
SAME_POINT = 1e-12
"""A point that is read back from a constraint may be off by this share of the largest feature."""
MOST_ROWS = 0.5
"""More than this share of the constraints with w and b must score a point. Others may score a mean, for example."""


@dataclass(frozen=True)
class Score:
    """A score function. It takes the `points`, and the variables in `weights` and `offsets`."""

    function: Callable[..., Any]
    points: dict[str, slice]
    """The columns that each argument gets. That is all of them for X, Phi or K, and some for a block."""
    weights: list[str]
    offsets: list[str]
    others: Data

    @staticmethod
    def of(posed: Posed, primal: Named, width: int) -> "Score":
        """`width` is the number of columns in the points that `primal` was built on."""
        recipe, known = posed.recipe, posed.arguments
        function = recipe.score or _default(recipe, primal)
        asked = [argument.name for argument in arguments(function) if argument.default is argument.empty]
        offered = posed.blocks | dict.fromkeys(["K"] if recipe.takes_gram else POINTS, slice(None))
        points = {name: columns for name, columns in offered.items() if name in asked}
        if not points:
            wanted = ", ".join(posed.blocks) or next(iter(offered))
            raise DataError(f"score must ask for the points to be scored as {wanted}, as {recipe.name} does.")
        if unknown := [name for name in asked if name not in (*points, *primal.variables, *known)]:
            raise DataError(f"score asks for {unknown[0]!r}, but the primal's variables are {_listed(primal)}.")
        variables = [name for name in asked if name in primal.variables]
        others = {name: known[name] for name in asked if name not in (*points, *variables)}
        unsorted = Score(function, points, variables, [], others)
        weights = [name for name in variables if unsorted._is_weight(name, primal, width)]
        if not weights:
            raise DataError(f"score asks for no variable with an entry for each column of {', '.join(points)}.")
        return Score(function, points, weights, [name for name in variables if name not in weights], others)

    def _is_weight(self, name: str, primal: Named, width: int) -> bool:
        """Whether a variable is an array that moves the scores of two points differently. An offset moves all alike."""
        rng = np.random.default_rng(0)
        points = rng.normal(size=(2, width))
        values = {other: np.asarray(rng.uniform(1, 2, primal.variables[other].shape)) for other in self.weights}
        before = self(points, values)
        change = self(points, values | {name: np.asarray(values[name] ** 2)}) - before
        return values[name].ndim > 0 and largest(change[0] - change[1]) > SAME_SCORE * largest(before)

    def __call__(self, points: Array, values: Values) -> Array:
        given = {name: values[name].copy() for name in (*self.weights, *self.offsets)}
        given |= {name: points[:, columns] for name, columns in self.points.items()}
        try:
            scores = np.asarray(self.function(**given, **self.others), dtype=float)
        except Exception as error:
            raise DataError(
                f"score raised {type(error).__name__}: {error}. It gets NumPy arrays, and must score any number of "
                "points, one a row."
            ) from error
        if scores.ndim not in (1, 2) or len(scores) != len(points):
            raise DataError(
                f"score must return a row for each of {len(points)} points, but its shape is {scores.shape}."
            )
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def split(self, points: Array, values: Values) -> tuple[Array, Array, float]:
        """Return the slope, the constant and the multiple of ‖x‖² that give the scores of `points`."""
        width = points.shape[1]
        constant = self(np.zeros((1, width)), values)[0]
        ahead, behind = self(np.outer([LONG_STEP, -LONG_STEP], np.eye(1, width)), values)
        bend = ahead + behind - 2 * constant
        is_curved = largest(bend) > SAME_SCORE * (largest(ahead) + largest(constant))
        curvature = float(np.mean(bend)) / (2 * LONG_STEP**2) if is_curved else 0.0
        step = (largest(points) or 1.0) if is_curved else LONG_STEP  # a longer one would drown the slope in ‖x‖²
        units = (step * np.eye(part.stop - part.start, width, part.start) for part in blocks(width, ROWS_AT_ONCE))
        slope = np.concatenate([self(unit, values) - self(-unit, values) for unit in units]) / (2 * step)

        bent = curvature * squared_norms(points)
        expected = ((points @ slope + constant).T + bent).T
        terms = largest(np.abs(points) @ np.abs(slope)) + largest(constant) + largest(bent)
        if largest(self(points, values) - expected) > SAME_SCORE * terms or (is_curved and "K" in self.points):
            raise DataError(
                "score must be affine in each point, as X @ w + b is, or a squared distance from a centre. Anything "
                "else cannot be computed through a kernel."
            )
        return slope, constant, curvature


def _default(recipe: Recipe, primal: Named) -> Callable[..., Any]:
    """X @ w + b, or X @ w."""
    variables = primal.variables
    if recipe.takes_gram or recipe.blocks or not {"w", "W"} & set(variables):
        example = "lambda K, alpha, b: K @ alpha + b" if recipe.takes_gram else "lambda X, beta, b0: X @ beta + b0"
        example = "lambda X_1, X_2, w1, w2, b: X_1 @ w1 + X_2 @ w2 + b" if recipe.blocks else example
        raise DataError(
            f"The default score X @ w + b does not fit {recipe.name}, whose variables are {_listed(primal)}. Tell "
            f"formulate how to score a point, as in score={example}."
        )
    scalars = [name for name, variable in variables.items() if not variable.ndim]
    if recipe.labels is None and scalars and "b" not in variables:
        offset = scalars[0]
        warn(f"The score is X @ w. To move the boundary, pass score=lambda X, w, {offset}: X @ w - {offset}.")
    if "w" in variables:
        return (lambda X, w, b: X @ w + b) if "b" in variables else (lambda X, w: X @ w)
    return (lambda X, W, b: X @ W + b) if "b" in variables else (lambda X, W: X @ W)


def require_default_fits(recipe: Recipe, score: Score, primal: Named, points: Array) -> None:
    """Refuse the default score unless the primal, built on `points`, adds to X @ w the same bias as that score does."""
    (w,) = score.weights
    if score.offsets:
        if _share_scored(primal, w, "b", points) <= MOST_ROWS:
            raise DataError(
                f"The default score is X @ {w} + b, but {recipe.name} does not score its points that way. Tell "
                f"formulate how it does, as in score=lambda X, {w}, b: X @ {w} - b. If it centres or scales X, do that "
                "outside it instead, so that new points get the same treatment."
            )
    elif recipe.labels is not None:
        outputs = primal.variables[w].size // points.shape[1]
        for name in (name for name, variable in primal.variables.items() if name != w and variable.size == outputs):
            for sign, signed in (("+", points), ("-", -points)):
                if _share_scored(primal, w, name, signed) == 1:
                    raise DataError(
                        f"The default score X @ {w} leaves out {name}, which {recipe.name} uses as a bias. Pass "
                        f"score=lambda X, {w}, {name}: X @ {w} {sign} {name}."
                    )


def _share_scored(primal: Named, w: str, bias: str, points: Array) -> float:
    """Of the constraints that hold both w and `bias`, return the share that hold xᵀw + bias for one of the points.

    With many classes, the first stands for all. Points are compared by their component along one random direction.
    """
    A, width = primal.program.A, points.shape[1]
    direction = np.random.default_rng(0).normal(size=width)
    along = A[:, primal.columns(w).reshape(width, -1)[:, 0]] @ direction
    factor = dense(A[:, primal.columns(bias)[:1]])[:, 0]
    holds_both = (along != 0) & (factor != 0)
    if not holds_both.any():
        return 0.0
    distances, _ = KDTree((points @ direction)[:, None]).query((along[holds_both] / factor[holds_both])[:, None])
    return float(np.mean(distances <= SAME_POINT * largest(points)))


def _listed(primal: Named) -> str:
    return ", ".join(list(primal.variables)[:12])
