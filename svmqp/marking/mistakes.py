"""The known mistakes. Each is recognized by making it, and comparing the result with the student's answer."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from svmqp.marking.answer import Answer, Tolerance
from svmqp.marking.optima import Optima
from svmqp.numerics.arrays import Array, largest
from svmqp.routes.trace.smo import smo

SMO_STEPS = 200
"""How many steps of SMO an answer is compared with."""
NEARLY_FEASIBLE = 0.01
"""OSQP meets the constraints only in the limit. An unfinished λ may miss them by this share of its largest entry."""


class Misstatement(NamedTuple):
    """A wrongly stated problem, as the true SVM that it is equivalent to. The default is the problem itself."""

    mistakes: tuple[str, ...] = ()
    C_factor: float = 1.0
    balance: bool = True
    lam_unit: float = 1.0
    """The wrong problem's λ is this multiple of the equivalent SVM's."""


MISSTATEMENTS = (
    # With λ = λ'/2, the dual 1ᵀλ − λᵀQλ is half of 1ᵀλ' − ½λ'ᵀQλ', and λ ≤ C becomes λ' ≤ 2C.
    Misstatement(("half",), C_factor=2, lam_unit=1 / 2),
    # The primal wᵀw + C·1ᵀs is twice ½wᵀw + (C/2)·1ᵀs, so its multipliers are doubled.
    Misstatement(("half",), C_factor=1 / 2, lam_unit=2),
    Misstatement(("no-balance",), balance=False),
    Misstatement(("no-upper",), C_factor=np.inf),
)


class Explanation(NamedTuple):
    """Some mistakes that were made together, and the parts of the answer that they lead to."""

    mistakes: tuple[str, ...]
    parts: tuple[str, ...]


def explanations(answer: Answer, stated: Misstatement, optima: Optima, tolerance: Tolerance) -> Iterator[Explanation]:
    """Yield the ways in which solving `stated`, perhaps with a slip afterwards, leads to parts of the answer."""
    mistakes, parts, unit = stated.mistakes, [], stated.lam_unit
    if answer.lam is not None:
        if optima.has_lam(answer.lam, tolerance, unit):
            parts.append("lam")
        elif optima.has_lam(optima.y * answer.lam, tolerance, unit):
            mistakes, parts = (*mistakes, "signed"), ["lam"]
    # Where λ is rescaled, the student's w is the primal's own, or else Σᵢ λᵢyᵢφ(xᵢ) of the rescaled λ.
    if answer.w is not None and any(optima.has_w(answer.w, tolerance, each) for each in {1.0, unit}):
        parts.append("w")
    yield Explanation(mistakes, tuple(parts))

    if answer.b is None:
        return
    allowed = tolerance.of_bias(answer.b)
    for slips, low, high in _biases(optima, unit):
        guesswork = len(mistakes + slips) > 1 and not parts  # one number is too little evidence for two mistakes
        if low - allowed <= answer.b <= high + allowed and not guesswork:
            yield Explanation(mistakes + slips, (*parts, "b"))


def _biases(optima: Optima, unit: float) -> Iterator[tuple[tuple[str, ...], float, float]]:
    """Yield each interval of b that a student can reach from these optima, after the slips that lead there."""
    low, high = optima.bias_interval
    yield (), low, high
    yield ("bias-sign",), -high, -low

    wanted = optima.y - unit * optima.scores  # the b that would put each point on the margin
    if unit != 1 and len(optima.free):  # the margin points then disagree, and a student takes one or their mean
        for b in [*wanted[optima.free], wanted[optima.free].mean()]:
            yield (), b, b

    # Which of the margin points are support vectors depends on the optimum, but they all want the same b.
    inside = np.setdiff1d(optima.support, optima.on_margin)
    fewest = 0 if optima.directions.size else len(optima.support) - len(inside)
    for count in range(fewest, len(optima.on_margin) + 1) if len(inside) else ():
        b = np.append(wanted[inside], np.full(count, wanted[optima.on_margin[:1]].sum())).mean()
        yield ("bias-all-support",), b, b


def carried_rounding(answer: Answer, optima: Optima, tolerance: Tolerance) -> Explanation:
    """Find the parts that were rightly computed from a λ that is right but rounded, which can magnify its error."""
    if answer.lam is None or not optima.has_lam(answer.lam, tolerance):
        return Explanation((), ())
    parts, w = ["lam"], optima.problem.recover(answer.lam)
    if answer.w is not None and optima.same_w(answer.w, optima.space.to_w(w.u), tolerance):
        parts.append("w")
    wanted = (optima.y - w.scores.middle)[(answer.lam > 0) & (answer.lam < optima.C)]
    if answer.b is not None and len(wanted) and optima.has_bias:
        candidates = np.append(wanted, wanted.mean())
        parts += ["b"] if np.abs(candidates - answer.b).min() <= tolerance.of_bias(answer.b) else []
    return Explanation(("few-digits",), tuple(parts))


def stopped_early(answer: Answer, optima: Optima, tolerance: Tolerance) -> Explanation:
    """Find whether the answer lies on a solver's way from λ = 0 to the optimum. No single b goes with such a λ."""
    if answer.lam is not None:
        found = _is_uphill(answer.lam, optima, tolerance)
    else:
        found = is_a_step_of_smo(answer, optima, tolerance)
    return Explanation(("stopped-early",), tuple(answer.parts) if found else ())


def is_a_step_of_smo(answer: Answer, optima: Optima, tolerance: Tolerance) -> bool:
    """Whether SMO passes through the answer's λ, or through its w if it has no λ."""
    rows = optima.space.rows
    if answer.lam is not None:
        given, allowed = answer.lam[rows], optima.allowance(answer.lam, tolerance)[rows]
        return any(np.all(np.abs(given - lam) <= allowed) for lam in _steps_of_smo(optima))
    if answer.w is not None:
        weights = ((optima.y[rows] * lam) @ optima.space.features for lam in _steps_of_smo(optima))
        return any(optima.same_w(answer.w, w, tolerance) for w in weights)
    return False


def _steps_of_smo(optima: Optima) -> Iterator[Array]:
    """Yield λ after each early step of SMO, as `svm.trace` takes them and as scikit-learn's SVC does."""
    space = optima.space
    y, C, K = optima.y[space.rows], optima.C[space.rows], space.basis.points @ space.basis.points.T
    as_in_svc = np.argsort(y, kind="stable")[::-1]  # it sorts by class, negates y, and gives a tie to the last point
    for order, sign in [(np.arange(len(y)), 1), (as_in_svc, -1)]:
        for lam in islice(smo(K[np.ix_(order, order)], sign * y[order], C[order], optima.has_bias), 1, SMO_STEPS):
            yield lam[np.argsort(order)]


def _is_uphill(lam: Array, optima: Optima, tolerance: Tolerance) -> bool:
    """Whether λ is feasible, and has a larger dual objective than λ = 0."""
    allowed = NEARLY_FEASIBLE * largest(lam)
    if largest(lam - np.clip(lam, 0.0, optima.C)) > allowed:
        return False
    if optima.has_bias and abs(optima.y @ lam) > max(allowed, tolerance.rtol * lam.sum() / 2):
        return False
    rows = optima.space.rows
    w = (optima.y * lam)[rows] @ optima.space.basis.points
    return bool(lam.sum() - w @ w / 2 > 0)
