"""Many classes, pair by pair: one certified two-class SVM for each pair, and a vote among them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from svmqp.certificate.report import Check, Report
from svmqp.cli.model import Choices, Fitted
from svmqp.errors import DataError, NotPSDError, NotSeparableError, TooLargeError
from svmqp.formulations.soft_margin import SVM
from svmqp.inputs.labels import listing
from svmqp.inputs.points import as_sample
from svmqp.numerics.arrays import Array
from svmqp.reading import Dataset

MAX_CLASSES = 200
"""That makes 19,900 pairs."""
_MOST_NOTES = 3  # of the pairs' own notes, in the report on them all


class Pair(NamedTuple):
    """One solved pair: its two classes, its training rows, and the winner at each point that it was asked about."""

    classes: list[Any]
    rows: Array
    b: float
    objective: float
    certificate: Report
    winners: list[Array]


def solve_pairs(model: Choices, X: Any, y: Array, asked: list[Any], **options: Any) -> Iterator[Pair]:
    """Solve each pair of classes, with the `options` of `SVM.solve`. A winner is a position in the sorted classes."""
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise TooLargeError(f"There are {len(classes):,} classes, and the limit for pairs is {MAX_CLASSES}.")
    is_gram = model.kernel.kind == "gram"
    if is_gram:
        require_square(X)
    kernel = model.kernel.fitted(as_sample(X, model.kernel.kind).values, np.ones(len(y)))  # one γ for all pairs
    for first, second in combinations(range(len(classes)), 2):
        rows, names = np.flatnonzero((codes == first) | (codes == second)), classes[[first, second]].tolist()
        points = X[rows][:, rows] if is_gram else X[rows]
        try:
            svm = SVM(points, codes[rows], model.C, kernel, indefinite=model.indefinite)
            solution = svm.solve(progress=False, **options)
        except (NotPSDError, NotSeparableError) as error:
            raise type(error)(f"Among the rows of the classes {listing(names)}: {error}") from error
        winners = [solution.predict(Z[:, rows] if is_gram else Z) for Z in asked]
        yield Pair(names, rows, solution.b, solution.objective, replace(solution.certificate, dual=None), winners)


def require_square(K: Any) -> None:
    """Refuse a precomputed kernel before rows and columns are taken from it."""
    if K.shape[0] != K.shape[1]:
        raise DataError(f"A precomputed matrix must be square, but this one has the shape {K.shape}.")


def vote(pairs: Iterable[Pair], classes: Array, asked: list[Any]) -> tuple[list[Pair], list[Array]]:
    """Return the pairs, less their winners, and the class that wins most at each point. A tie goes to the first."""
    votes = [np.zeros((Z.shape[0], len(classes)), dtype=int) for Z in asked]
    counted = []
    for pair in pairs:
        for tally, winners in zip(votes, pair.winners, strict=True):
            tally[np.arange(len(tally)), winners] += 1
        counted.append(pair._replace(winners=[]))
    return counted, [classes[tally.argmax(axis=1)] for tally in votes]


def fit_pairs(model: Choices, points: dict[str, Any], training: Dataset) -> Fitted:
    """Fit every pair, and report each condition where it is furthest from holding."""
    classes, asked = np.unique(training.y), list(points.values())
    count = len(classes) * (len(classes) - 1) // 2
    solved = solve_pairs(model, points["training"], training.y, asked)
    pairs, predicted = vote(tqdm(solved, "pairs", count, leave=False, disable=None, delay=2), classes, asked)

    worst: dict[str, Check] = {}
    for pair in pairs:
        for check in pair.certificate.checks:
            if check.name not in worst or _severity(check) > _severity(worst[check.name]):
                worst[check.name] = _in_context(check, pair, training.lines)
    notes = [
        f"Each pair of the classes of {training.label_name!r} has its own SVM, whose dual was solved by svm.solve() "
        "and certified. A row gets the class that wins most pairs. Each check is shown for the pair where it is worst."
    ]
    own_notes = [f"For {listing(pair.classes)}: {note}" for pair in pairs for note in pair.certificate.notes]
    notes += own_notes[:_MOST_NOTES]
    if len(own_notes) > _MOST_NOTES:
        notes.append(f"--json gives {len(own_notes) - _MOST_NOTES:,} more notes on the pairs.")
    kernel = model.kernel.fitted(as_sample(points["training"], model.kernel.kind).values, np.ones(len(training.y)))
    title = f"{len(classes)} classes, pair by pair: {len(training.y):,} points, {kernel!r}, C = {model.C:g}"
    gap = float(np.max([pair.certificate.gap for pair in pairs]))
    certified = sum(pair.certificate.ok for pair in pairs)
    return Fitted(
        Report(title, list(worst.values()), gap, notes=notes),
        dict(zip(points, predicted, strict=True)),
        [("pairs certified", f"{certified:,} of {count:,}"), ("largest gap", f"{gap:.1e}")],
        {"pairs": list(map(_facts, pairs))},
    )


def _severity(check: Check) -> tuple[bool, float]:
    """A failure outranks any pass."""
    return not check.ok, check.residual / check.tolerance if check.tolerance > 0 else check.residual


def _in_context(check: Check, pair: Pair, lines: Array) -> Check:
    """Count the check's point among all the training rows, and name the pair of a failure."""
    point = None if check.point is None else int(pair.rows[check.point])
    if check.ok:
        return replace(check, point=point, detail="")
    place = "" if point is None else f", at line {lines[point]}"
    return replace(check, point=point, detail=f"worst for the classes {listing(pair.classes)}{place}")


def _facts(pair: Pair) -> dict[str, Any]:
    plain = pair.certificate.to_dict()
    answer = {"classes": pair.classes, "objective": float(pair.objective), "b": float(pair.b)}
    return answer | {key: plain[key] for key in ("ok", "gap", "bounds", "notes")}
