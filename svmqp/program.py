"""An objective with named constraints, and the link between its names and the parts of an answer."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.problem.standard_form import StandardForm

# Where each part of an answer lives, as (name, sign). A name is a variable's, or a constraint's for its multiplier.
_PLACES: dict[str, dict[str, list[tuple[str, float]]]] = {
    "primal": {
        "w": [("w", 1)],
        "beta": [("b", 1), ("rho", -1)],
        "slack": [("s", 1), ("s_star", 1)],
        "lam": [("margin", 1), ("margin_star", 1), ("residual", 1)],
        "mu": [("slack", 1), ("slack_star", 1)],
    },
    "dual": {
        "lam": [("lam", 1), ("lam_star", 1)],
        "beta": [("balance", 1), ("total", 1)],
    },
}


class Program:
    """An objective and its constraints by name. A constraint given as None is left out."""

    def __init__(self, problem: cp.Problem) -> None:
        self.constraints = {c.label: c for c in problem.constraints}
        self.problem = problem
        self.variables = {variable.name(): variable for variable in self.problem.variables()}

    def _places(self, side: str) -> Iterator[tuple[str, list[tuple[Any, float]]]]:
        named = self.variables | self.constraints
        for part, places in _PLACES[side].items():
            if found := [(named[name], sign) for name, sign in places if name in named]:
                yield part, found

    def read(self, side: str, solved: cp.Problem, form: StandardForm, rows: Array) -> dict[str, Array]:
        """Collect the parts of an answer. What `solved` lacks, because it was edited out, counts as zero."""
        present = {item.id for item in [*solved.variables(), *solved.constraints]}

        def value(item: Any) -> Array:
            if item.id not in present:
                return np.zeros(item.shape)
            return np.reshape(item.value if isinstance(item, cp.Variable) else item.dual_value, item.shape)

        parts = {}
        for part, places in self._places(side):
            values = [sign * value(item) for item, sign in places]
            if part == "w":
                parts[part] = values[0]
            elif part == "beta":  # an equality that follows from the others is not stated, and its multiplier is 0
                parts[part] = np.concatenate([*map(np.ravel, values), [0.0]])[: len(form.e)]
            else:
                stacked = np.stack(values, axis=-1).ravel()
                parts[part] = np.zeros(form.p.shape if part == "lam" else form.price.shape)
                parts[part][_stated(parts[part].shape, stacked.size, form, rows)] = stacked
        return parts

    def write(self, side: str, parts: dict[str, Array], form: StandardForm, rows: Array, certified: bool) -> None:
        """Put the parts of an answer into the variables and constraints, as `problem.solve()` would."""
        values = {}
        for part, places in self._places(side):
            sizes = [item.size for item, _ in places]
            if part in ("w", "beta"):
                flat = np.ravel(parts[part])
                pieces = np.split(flat if len(flat) == sum(sizes) else flat[:-1] - flat[-1], np.cumsum(sizes)[:-1])
            else:
                pieces = list(parts[part][_stated(parts[part].shape, sum(sizes), form, rows)].reshape(-1, len(sizes)).T)
            for (item, sign), piece in zip(places, pieces, strict=True):
                values[item.id] = sign * piece.reshape(item.shape)
        status = cp.OPTIMAL if certified else cp.OPTIMAL_INACCURATE
        self.problem.unpack(cp.reductions.Solution(status, None, values, values, {}))


def _stated(shape: tuple[int, ...], size: int, form: StandardForm, rows: Array) -> Array:
    """Return which entries a statement has: all those of the points with weight, or only the ones in use."""
    mask = np.zeros(shape, dtype=bool)
    mask[rows] = True
    return mask if mask.sum() == size else form.used
