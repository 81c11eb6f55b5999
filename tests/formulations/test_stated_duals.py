"""Each hand-stated dual is the dual of its own primal, by `check_dual`, and `derive` prints it as it is stated."""

from functools import partial

import numpy as np
import pytest

import svmqp
from svmqp.dual import soft_margin_dual
from svmqp.formulations import least_squares, multiclass, nu, nu_svr, one_class, squared_hinge, svr
from svmqp.primal import soft_margin_primal

X, y = np.array([[0.0, 1], [2, 1], [1, 3], [3, 0]]), np.array([-1, 1, 1, -1])
PRICED = [
    (soft_margin_primal, soft_margin_dual),
    (squared_hinge.primal, squared_hinge.dual),
    (least_squares.primal, least_squares.dual),
]
OTHERS = [
    (nu.primal, nu.dual),
    (svr.primal, svr.dual),
    (nu_svr.primal, nu_svr.dual),
    (one_class.primal, one_class.dual),
]


@pytest.mark.parametrize(("primal", "dual"), PRICED + OTHERS)
def test_as_they_are(primal, dual):
    verdict = svmqp.check_dual(dual, primal)
    assert verdict.status == "proved", verdict


@pytest.mark.parametrize(("primal", "dual"), PRICED)
def test_without_a_bias(primal, dual):
    verdict = svmqp.check_dual(partial(dual, bias=False), partial(primal, bias=False))
    assert verdict.status == "proved", verdict


def test_a_bias_on_one_side_only_is_refuted_on_data_that_both_functions_take():
    verdict = svmqp.check_dual(partial(soft_margin_dual, bias=False), soft_margin_primal)
    assert "yᵀλ = 0 is missing" in verdict.reason
    assert set(verdict.counterexample.data) == {"Phi", "K", "y", "C"}


def test_the_hard_margin():
    hard_primal, hard_dual = partial(soft_margin_primal, C=np.inf), partial(soft_margin_dual, C=np.inf)
    assert svmqp.check_dual(hard_dual, hard_primal).status == "proved"
    assert "≤ C" not in str(svmqp.derive(hard_primal))


@pytest.mark.parametrize(
    ("in_primal", "in_dual", "status"), [(True, True, "agrees"), (False, False, "agrees"), (True, False, "refuted")]
)
def test_multiclass(in_primal, in_dual, status):
    primal, dual = partial(multiclass.primal, shared=in_primal), partial(multiclass.dual, shared=in_dual)
    verdict = svmqp.check_dual(dual, primal, {"y": {0, 1, 2}})
    assert verdict.status == status, verdict


@pytest.mark.parametrize(
    ("primal", "model"),
    [
        (soft_margin_primal, svmqp.SVM(X, y)),
        (squared_hinge.primal, svmqp.SquaredHingeSVM(X, y)),
        (least_squares.primal, svmqp.KernelLeastSquares(X, y)),
        (nu.primal, svmqp.NuSVM(X, y)),
        (one_class.primal, svmqp.OneClassSVM(X)),
    ],
    ids=["soft margin", "squared hinge", "least squares", "nu", "one class"],
)
def test_the_derived_objectives_print_as_the_stated_ones(primal, model):
    steps = svmqp.derive(primal).steps
    for derived, stated in ((steps[0].lines[0], model.primal()), (steps[-1].lines[1], model.dual())):
        assert f" {derived.formula.text}\n" in str(stated)


def test_the_derived_dual_takes_the_points_under_either_name():
    derivation = svmqp.derive(soft_margin_primal)
    optimum = soft_margin_primal(X, y, 2.0).solve("CLARABEL")
    assert derivation.dual(Phi=X, y=y, C=2).solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
    assert derivation.dual(X=X, y=y, C=2).solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
