"""Choose C and γ by cross-validation, on the grid of Hsu, Chang and Lin's "A Practical Guide to Support Vector
Classification".

Whatever is learned from rows is learned in each fold from its training part: the categories, the scaling and a γ
that was given as "scale".
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold
from tqdm import tqdm

from svmqp.cli.model import Choices
from svmqp.cli.pairs import require_square, solve_pairs, vote
from svmqp.cli.scaling import scaled
from svmqp.errors import DataError, NotPSDError, NotSeparableError, SolveError
from svmqp.inputs.labels import listing
from svmqp.numerics.arrays import Array
from svmqp.reading import Dataset

C_GRID = [2.0**power for power in range(-5, 16, 2)]
GAMMA_GRID = [2.0**power for power in range(-15, 4, 2)]
FOLDS = 5
_SEED = 0  # so that a command gives the same folds each time
_TOLERANCE = 1e-6  # the gap to which a fold is certified; only the signs of its scores are used


class Fold(NamedTuple):
    """A training part and the rows held out from it, both prepared by the training part alone."""

    X: Any
    y: Array
    held_X: Any
    held_y: Array


@dataclass(frozen=True)
class Tuning:
    """The best model, with `lines` and `notes` for the report and `facts` for its JSON."""

    model: Choices
    lines: list[tuple[str, str]]
    notes: list[str]
    facts: dict[str, Any]


def tune(model: Choices, data: Dataset, free_C: bool, free_gamma: bool) -> Tuning:
    """Return the model that gets most held-out rows right. Of equals it takes the smallest C, then the smallest γ."""
    free_gamma = free_gamma and hasattr(model.kernel, "gamma")
    if not free_C and not free_gamma:
        raise DataError("--tune has nothing left to choose. Leave out -C, or --gamma if the kernel has one.")
    kernels = [replace(model.kernel, gamma=gamma) for gamma in GAMMA_GRID] if free_gamma else [model.kernel]  # type: ignore[type-var]
    grid = [replace(model, C=C, kernel=kernel) for C in (C_GRID if free_C else [model.C]) for kernel in kernels]
    splits = _splits(data.y)

    right = np.zeros(len(grid), dtype=int)
    failures: dict[int, Exception] = {}
    with tqdm(desc="tuning", total=len(splits) * len(grid), leave=False, disable=None, delay=2) as progress:
        for kept, held in splits:
            fold = _fold(model, data, kept, held)
            for i, candidate in enumerate(grid):
                if i not in failures:
                    try:
                        right[i] += _count_right(candidate, fold)
                    except (NotPSDError, NotSeparableError, SolveError) as error:
                        failures[i] = error
                progress.update()
    if len(failures) == len(grid):
        raise failures[0]

    best = max((i for i in range(len(grid)) if i not in failures), key=lambda i: right[i])
    chosen, n = grid[best], len(data.y)
    tuned = {name: value for name, value in _parameters(chosen).items() if (free_C if name == "C" else free_gamma)}
    flags = " ".join(f"{'-C' if name == 'C' else '--gamma'} {value:.15g}" for name, value in tuned.items())
    lines = [("tuned", flags), ("cross-validated", f"{right[best] / n:.2%} ({right[best]:,} of {n:,})")]
    notes = [
        f"--tune compared {len(grid)} settings on {len(splits)} folds of the training rows, and the best was then "
        "fitted to all of them. Its cross-validated accuracy is a little optimistic, since it was chosen for that."
    ]
    if failures:
        notes.append(f"{len(failures)} settings were left out, since a fold had no certified answer with them.")
    ends = {"C": (C_GRID[0], C_GRID[-1]), "gamma": (GAMMA_GRID[0], GAMMA_GRID[-1])}
    if at_edge := [name for name, value in tuned.items() if value in ends[name]]:
        advice = "" if model.scaling else " The grid is meant for scaled features: see --scale-range."
        notes.append(f"The best {' and '.join(at_edge)} lay at the edge of the grid.{advice}")
    scores = [
        _parameters(each) | {"accuracy": None if i in failures else int(right[i]) / n} for i, each in enumerate(grid)
    ]
    return Tuning(chosen, lines, notes, scores[best] | {"folds": len(splits), "grid": scores})


def _parameters(model: Choices) -> dict[str, Any]:
    """Return C and γ for JSON, which has no infinity."""
    return {"C": model.C if np.isfinite(model.C) else None, "gamma": getattr(model.kernel, "gamma", None)}


def _splits(y: Array) -> list[tuple[Array, Array]]:
    """Return the rows to keep and to hold out in each fold. Every class has rows on both sides."""
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if counts.min() < 2:
        raise DataError(f"--tune needs two rows or more of each class, but {listing(classes[counts < 2])} has one.")
    folds = StratifiedKFold(min(FOLDS, int(counts.min())), shuffle=True, random_state=_SEED)
    return list(folds.split(codes, codes))


def _fold(model: Choices, data: Dataset, kept: Array, held: Array) -> Fold:
    X, held_X = data.X[kept], data.X[held]
    if model.kernel.kind == "gram":
        require_square(data.X)
        X, held_X = X[:, kept], held_X[:, kept]
    elif data.is_indicator.any():
        known = ~data.is_indicator | X.any(axis=0)  # a category that only the held-out rows have gets no column
        X, held_X = X[:, known], held_X[:, known]
    X, held_X = scaled(model.scaling, X, held_X)
    return Fold(X, data.y[kept], held_X, data.y[held])


def _count_right(model: Choices, fold: Fold) -> int:
    """Return how many held-out rows the model gets right. Raises SolveError if it is not certified."""
    solved = solve_pairs(model, fold.X, fold.y, [fold.held_X], tol=_TOLERANCE)
    pairs, (predicted,) = vote(solved, np.unique(fold.y), [fold.held_X])
    for pair in pairs:
        pair.certificate.raise_if_failed()
    return int(np.sum(predicted == fold.held_y))
