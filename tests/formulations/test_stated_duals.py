"""Each hand-stated dual is the dual of its own primal, by `check_dual`."""

import numpy as np
import pytest

import svmqp
from svmqp.dual import soft_margin_dual
from svmqp.formulations import least_squares, multiclass, nu, one_class, squared_hinge, svr
from svmqp.primal import soft_margin_primal

TARGETS = {"y": (-3, 3)}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("primal", "dual", "params"),
    [
        (soft_margin_primal, soft_margin_dual, None),
        (squared_hinge.primal, squared_hinge.dual, None),
        (least_squares.primal, least_squares.dual, TARGETS),
    ],
)
def test_priced_slacks(primal, dual, params, bias):
    verdict = svmqp.check_dual(
        lambda K, y, C, n: dual(K, y, np.full(n, C), bias),
        lambda X, y, C, n: primal(X, y, np.full(n, C), bias),
        params,
    )
    assert verdict.status == "proved", verdict


def test_nu_svm():
    verdict = svmqp.check_dual(
        lambda K, y, n, v: nu.dual(K, y, v),
        lambda X, y, n, v: nu.primal(X, y, v),
        {"v": (0.1, 0.5)},
    )
    assert verdict.status == "proved", verdict


def test_svr():
    verdict = svmqp.check_dual(
        lambda K, y, C, n, epsilon: svr.dual(K, y, np.full(n, C), epsilon, True),
        lambda X, y, C, n, epsilon: svr.primal(X, y, np.full(n, C), epsilon, True),
        TARGETS | {"epsilon": (0.05, 0.5)},
    )
    assert verdict.status == "proved", verdict


def test_one_class():
    verdict = svmqp.check_dual(
        lambda K, n, v: one_class.dual(K, v),
        lambda X, n, v: one_class.primal(X, v),
        {"v": (0.1, 0.9)},
    )
    assert verdict.status == "proved", verdict


@pytest.mark.parametrize(("in_primal", "in_dual", "status"), [(1, 1, "agrees"), (0, 0, "agrees"), (1, 0, "refuted")])
def test_multiclass(in_primal, in_dual, status):
    verdict = svmqp.check_dual(
        lambda K, y, C, n: multiclass.dual(K, y.astype(int), np.full(n, C), in_dual, True),
        lambda X, y, C, n: multiclass.primal(X, y.astype(int), np.full(n, C), in_primal, True),
        {"y": {0, 1, 2}},
    )
    assert verdict.status == status, verdict
