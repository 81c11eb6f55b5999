"""Each named check of each formulation fails when the fault that it is meant to catch is put into a right answer."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from problems import blobs, failed

import svmqp
from svmqp import kernels

X, y = blobs(40)
TARGETS, THREE, RBF = X[:, 0] ** 2 + X[:, 1], np.arange(40) % 3, kernels.RBF(0.5)
FORMULATIONS = {
    "soft margin": lambda: svmqp.SVM(X, y),
    "hard margin": lambda: svmqp.SVM(*blobs(40, distance=3), np.inf),
    "squared hinge": lambda: svmqp.SquaredHingeSVM(X, y),
    "nu": lambda: svmqp.NuSVM(X, y, 0.5),
    "one class": lambda: svmqp.OneClassSVM(X, 0.3, RBF),
    "svr": lambda: svmqp.EpsilonSVR(X, TARGETS, kernel=RBF),
    "nu svr": lambda: svmqp.NuSVR(X, TARGETS, kernel=RBF),
    "least squares": lambda: svmqp.KernelLeastSquares(X, TARGETS, kernel=RBF),
    "crammer-singer": lambda: svmqp.MulticlassSVM(X + THREE[:, None], THREE),
    "weston-watkins": lambda: svmqp.MulticlassSVM(X + THREE[:, None], THREE, method="weston-watkins"),
}
SMALL = 1e-3


def at_largest(values, factor):
    changed = values.copy()
    changed.flat[np.argmax(np.abs(values))] *= factor
    return changed


def stretched(candidate):
    return {"w": replace(candidate.w, u=candidate.w.u * (1 + SMALL))}


def shifted(values, by=SMALL):
    return values + by * (1 + np.arange(len(values)))


def more_slack(candidate):
    return {"slack": candidate.slack + SMALL}


def wrong_price(candidate):
    return more_slack(candidate) if candidate.mu is None else {"mu": candidate.mu + SMALL}


def too_little_slack(candidate):
    if candidate.slack is None:
        return {"beta": shifted(candidate.beta)}
    return {"slack": candidate.slack - SMALL}


def too_wide_margin(candidate):
    if candidate.slack is None:
        return {"w": replace(candidate.w, u=candidate.w.u * (1 + SMALL)), "beta": candidate.beta * (1 + SMALL)}
    return more_slack(candidate)


def faults(notation):
    """Map the name of each check to the side that is spoiled, and how."""
    unbalanced = ("dual", lambda c: {"lam": at_largest(c.lam, 1 - SMALL)})
    wrong_multiplier = ("dual", lambda c: {"multiplier": shifted(c.multiplier)})
    return dict.fromkeys(notation.equalities, unbalanced) | {
        notation.recovery: ("primal", stretched),
        "the biases match": wrong_multiplier,
        notation.bounds: ("dual", lambda c: {"lam": at_largest(c.lam, -SMALL)}),
        notation.slack_price: ("primal", wrong_price),
        "primal feasibility": ("primal", too_little_slack),
        notation.margin_slackness: ("primal", too_wide_margin),
        "μ·s = 0": ("primal", more_slack),
        "relative duality gap": ("dual", lambda c: {"lam": c.lam * (1 - SMALL)}),
        "equal scores": ("dual", stretched),
        "margin errors ≤ ν": (
            "primal",
            lambda c: {"beta": c.beta - 10.0 * (np.arange(len(c.beta)) == len(c.beta) - 1)},
        ),
        "support vectors ≥ ν": ("dual", lambda c: {"lam": (c.lam.T * (np.arange(len(c.lam)) % 2)).T}),
        "the closed form agrees": ("dual", lambda c: {"beta": shifted(c.beta)}),
    }


@cache
def solved(name):
    return FORMULATIONS[name]().cross_check()


@pytest.mark.parametrize("name", FORMULATIONS)
def test_each_check_catches_its_fault(name):
    report = solved(name)
    assert report.ok
    survivors = []
    for check in report.checks:
        side, fault = faults(report.dual.problem.notation)[check.name]
        sides = {"primal": copy.copy(report.primal), "dual": copy.copy(report.dual)}
        right = sides[side].candidate
        if right.mu is not None and right.slack is None:  # it is dropped when the bias moves to its midpoint
            right = replace(right, slack=report.primal.slack)
        sides[side].candidate = replace(right, **fault(right))
        if check.name not in failed(svmqp.cross_check(**sides)):
            survivors.append(check.name)
    assert survivors == []


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("nu", {"margin errors ≤ ν", "support vectors ≥ ν", "1ᵀλ = ν", "yᵀλ = 0"}),
        ("one class", {"margin errors ≤ ν", "support vectors ≥ ν", "1ᵀλ = 1"}),
        ("squared hinge", {"λ = C·s"}),
        ("least squares", {"λ = C·s", "the closed form agrees"}),
    ],
)
def test_a_formulation_has_its_own_checks(name, own):
    assert own <= {check.name for check in solved(name).checks}


def test_a_failing_sum_blames_no_point():
    report = FORMULATIONS["soft margin"]().certify(at_largest(solved("soft margin").dual.lam, 0.9))
    (row,) = [check for check in report.checks if check.name == "yᵀλ = 0"]
    assert (row.ok, row.point, row.detail) == (False, None, "")


@pytest.mark.parametrize("sign", [1, -1])
def test_signed_multipliers_are_named(sign):
    svm, lam = FORMULATIONS["soft margin"](), solved("soft margin").dual.lam
    assert "y∘λ" in " ".join(svm.certify(sign * y * lam).notes)
    assert "y∘λ" not in " ".join(svm.certify(-lam).notes + svm.certify(lam).notes)
