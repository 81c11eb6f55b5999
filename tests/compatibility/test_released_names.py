"""The parameters, defaults and names that svmqp 0.1.0 released. More may be added, but none of these may change."""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import svmqp

REST = "kernel=None, sample_weight=None, bias=True, indefinite='raise'"
KERNEL = "kernel='rbf', degree=3, gamma='scale', coef0=0.0, tol=1e-08, cache_size=1024, time_limit=None, verbose=False"
CLASSES = "class_weight=None, decision_function_shape='ovr', break_ties=False, n_jobs=None"
SIGNATURES = {
    "SVM": f"X, y, C=1.0, {REST}",
    "SquaredHingeSVM": f"X, y, C=1.0, {REST}",
    "NuSVM": f"X, y, nu=0.5, {REST}",
    "EpsilonSVR": f"X, y, C=1.0, epsilon=0.1, {REST}",
    "OneClassSVM": "X, nu=0.5, kernel=None, sample_weight=None, indefinite='raise'",
    "KernelLeastSquares": f"X, y, C=1.0, {REST}",
    "MulticlassSVM": f"X, y, C=1.0, {REST}, method='crammer-singer'",
    "SVM.cross_check": "self, solver='OSQP', tol=1e-08, refine=True",
    "KernelLeastSquares.cross_check": "self, solver='OSQP', tol=1e-08, refine=True",
    "SVM.solve": "self, tol=1e-08, *, time_limit=None, cache_size=1024, progress=None",
    "SVM.certify": "self, lam, b=None, w=None, tol=1e-08",
    "SVM.path": "self, C_min, C_max",
    "cross_check": "primal, dual, tol=1e-08",
    "audit": "svc, X, y, sample_weight=None, tol=1e-08",
    "derive": "primal, params=None",
    "check_dual": "dual, primal=None, params=None, recover=None",
    "explore": "X=None, y=None, *, C=1.0, kernel=None, without=None",
    "suggest_kernel": "X",
    "read_data": "path, label=None, *, features=None, drop_missing=False, text=False, header=None, decimal=None",
    "reading.read_like": "path, training, *, drop_missing=False, header=None, decimal=None",
    "reading.builtin": "name",
    "kernels.Polynomial": "degree=3, gamma=1.0, coef0=1.0",
    "kernels.RBF": "gamma='scale'",
    "kernels.Sigmoid": "gamma='scale', coef0=0.0",
    "kernels.ChiSquare": "gamma=1.0",
    "kernels.Spectrum": "k=3",
    "kernels.FeatureMap": "phi",
    "kernels.Custom": "function",
    "kernels.Kernel.__call__": "self, A, B=None",
    "kernels.check_mercer": "kernel, X=None",
    "estimators.SVC": f"*, C=1.0, {CLASSES}, {KERNEL}",
    "estimators.SVR": f"*, C=1.0, epsilon=0.1, {KERNEL}",
    "estimators.OneClassSVM": f"*, nu=0.5, {KERNEL}",
    "estimators.SVC.fit": "self, X, y, sample_weight=None",
    "estimators.SVR.fit": "self, X, y, sample_weight=None",
    "estimators.OneClassSVM.fit": "self, X, y=None, sample_weight=None",
    "plot.boundary": "solution, ax=None, *, name_rows=False",
    "plot.feature_space": "solution, ax=None",
    "plot.margins": "solution, ax=None",
    "plot.slackness": "solution, ax=None",
    "plot.tube": "solution, ax=None",
    "plot.weight_vector": "solution, ax=None",
    "plot.gram": "kernel, X=None, ax=None, *, y=None",
    "plot.path": "path, ax=None",
}


def assert_keeps(function, released):
    old = inspect.signature(eval(f"lambda {released}: None")).parameters
    new = inspect.signature(function).parameters
    defaults = {name: p.default for name, p in old.items() if p.default is not p.empty}  # a required one may gain one
    assert {name: new[name].default for name in defaults} == defaults
    positional = [name for name, p in old.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [name for name, p in new.items() if p.kind is p.POSITIONAL_OR_KEYWORD][: len(positional)] == positional
    inspect.signature(function).bind(**dict.fromkeys(old))  # raises if a new parameter has no default


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    assert_keeps(attrgetter(name)(svmqp), SIGNATURES[name])


def test_signatures_of_what_is_returned():
    svm = svmqp.SVM(X, y)
    assert_keeps(svm.primal().solve, "solver='OSQP', tol=1e-08, refine=True")
    assert_keeps(svm.dual().solve, "solver='OSQP', tol=1e-08, refine=True")
    assert_keeps(svm.path(1, 2).at, "C, tol=1e-08")


X, y = np.array([[0.0, 0], [2, 0], [3, 1], [0, 1], [2, 2], [1, 3]]), np.array([-1, 1, 1, -1, -1, 1])
THREE = [0, 1, 2, 0, 1, 2]
MODELS = {
    "soft margin": lambda: svmqp.SVM(X, y),
    "hard margin": lambda: svmqp.SVM(X[:4], y[:4], np.inf),
    "no bias": lambda: svmqp.SVM(X, y, bias=False),
    "squared hinge": lambda: svmqp.SquaredHingeSVM(X, y),
    "nu": lambda: svmqp.NuSVM(X, y, 0.9),
    "regression": lambda: svmqp.EpsilonSVR(X, y),
    "one class": lambda: svmqp.OneClassSVM(X),
    "least squares": lambda: svmqp.KernelLeastSquares(X, y),
    "crammer-singer": lambda: svmqp.MulticlassSVM(X, THREE),
    "weston-watkins": lambda: svmqp.MulticlassSVM(X, THREE, method="weston-watkins"),
}
RELEASED_NAMES = json.loads(Path(__file__).with_name("released_names.json").read_text(encoding="utf-8"))


def names_in(model):
    report = model.cross_check()
    facts = report.to_dict()
    return {
        "primal variables": list(model.primal().variables),
        "primal constraints": list(model.primal().constraints),
        "dual variables": list(model.dual().variables),
        "dual constraints": list(model.dual().constraints),
        "checks": [check.name for check in report.checks],
        "checks of the primal": [check.name for check in report.primal.certificate.checks],
        "checks of the dual": [check.name for check in report.dual.certificate.checks],
        "columns": list(report.dual.table()),
        "keys": list(facts),
        "keys of a side": [key for key in facts["primal"] if key in facts["dual"]],
        "keys of a check": list(facts["checks"][0]),
    }


@pytest.mark.parametrize("name", MODELS)
def test_names_of_variables_constraints_checks_columns_and_keys(name):
    found = names_in(MODELS[name]())
    lost = [
        (kind, old) for kind, text in RELEASED_NAMES[name].items() for old in text.split("; ") if old not in found[kind]
    ]
    assert lost == []
