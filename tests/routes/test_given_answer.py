"""Every formulation judges an answer from elsewhere, given as λ, as w and b, or as both."""

import numpy as np
import pytest
from problems import blobs

import svmqp

X, y = blobs(24)
TARGETS, THREE, WEIGHTS = 50 + X[:, 0] * X[:, 1], np.arange(24) % 3, np.arange(24) % 4
RBF = svmqp.kernels.RBF(0.5)
MODELS = {
    "soft margin": lambda: svmqp.SVM(X, y, sample_weight=WEIGHTS),
    "kernel": lambda: svmqp.SVM(X, y, kernel=RBF),
    "squared hinge": lambda: svmqp.SquaredHingeSVM(X, y),
    "nu": lambda: svmqp.NuSVM(X, y, 0.7, RBF),
    "one class": lambda: svmqp.OneClassSVM(X, 0.3, RBF),
    "regression": lambda: svmqp.EpsilonSVR(X, TARGETS, sample_weight=WEIGHTS),
    "nu regression": lambda: svmqp.NuSVR(X, TARGETS),
    "least squares": lambda: svmqp.KernelLeastSquares(X, TARGETS),
    "crammer-singer": lambda: svmqp.MulticlassSVM(X, THREE, kernel=RBF),
    "weston-watkins": lambda: svmqp.MulticlassSVM(X, THREE, sample_weight=WEIGHTS, method="weston-watkins"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_optimum_passes_and_its_neighbours_fail(name):
    model = MODELS[name]()
    best = model.primal().solve()
    lam, b, w = best.lam, best.b, best.w
    for right in ({"lam": lam}, {"lam": lam, "b": b, "w": w}, {"w": w, "b": b}, {"w": w}):
        assert model.certify(**right).ok, list(right)
    moved = b + np.eye(np.size(b))[0]
    for wrong in ({"lam": 1.01 * lam}, {"lam": lam, "b": moved}, {"w": 1.01 * w, "b": b}, {"w": w, "b": moved}):
        report = model.certify(**wrong)
        assert not report.ok, list(wrong)
        assert report.bounds[0] <= best.certificate.bounds[1]
        assert report.bounds[1] >= best.certificate.bounds[0]


def test_w_and_b_alone_get_a_lower_bound_from_a_solve_and_are_told_so():
    report = svmqp.SVM([0.0, 2.0], [-1, 1], C=10).certify(w=[1.0], b=-0.75)
    assert report.bounds == pytest.approx((0.5, 0.5 + 10 * 0.25))
    assert (report.primal.b, report.dual.b) == pytest.approx((-0.75, -1))
    assert "svmqp solved the dual" in report.notes[0]


@pytest.mark.parametrize(("name", "offset"), [("nu", "rho"), ("one class", "rho"), ("nu regression", "epsilon")])
def test_rho_and_epsilon_are_judged(name, offset):
    model = MODELS[name]()
    best = model.dual().solve()
    assert model.certify(best.lam, **{offset: getattr(best, offset)}).ok
    assert not model.certify(best.lam, **{offset: 1.5 * getattr(best, offset)}).ok


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("soft margin", {"b": 1.0}, "no answer to judge"),
        ("soft margin", {"w": [1, 1], "rho": 1}, "have a rho"),
        ("regression", {"w": [1, 1], "epsilon": 1}, "Only in NuSVR"),
        ("regression", {"lam": np.zeros((2, 24))}, r"shape \(24, 2\)"),
        ("one class", {"lam": np.ones(24), "b": -1, "rho": 1}, "either b or rho"),
    ],
)
def test_an_answer_that_does_not_fit(name, answer, message):
    with pytest.raises(svmqp.DataError, match=message):
        MODELS[name]().certify(**answer)
