"""An audit passes a model that is optimal, fails one that is not, and gives the true reason when it refuses."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from problems import standardized
from sklearn import datasets
from sklearn import svm as sk
from sklearn.kernel_ridge import KernelRidge

import svmqp
from svmqp import estimators

X, y = datasets.load_wine(return_X_y=True)
X, y = standardized(X)[::3, :5], np.array(["c", "a", "b"])[y[::3]]
TARGETS = 100 + X[:, 0] * X[:, 1]
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 2], len(y))
LIBSVM = 1e-4  # it holds its kernel values in float32
KERNEL_MODELS = [
    ("SVC", {"C": 2, "class_weight": {"a": 3}}, y),
    ("NuSVC", {"nu": 0.3, "class_weight": {"a": 3}}, y),
    ("NuSVC", {"nu": 0.4, "kernel": "linear"}, y == "a"),
    ("SVR", {"C": 2, "epsilon": 0.2}, TARGETS),
    ("SVR", {"C": np.inf, "gamma": 1.0}, TARGETS),
    ("NuSVR", {"nu": 0.4}, TARGETS),
    ("NuSVR", {"nu": 0.9, "C": 30, "gamma": 1.0}, TARGETS),  # its ε is 0
    ("OneClassSVM", {"nu": 0.3}, None),
]


def failed(report):
    return {check.name for check in report.checks if not check.ok}


@pytest.mark.parametrize(("name", "parameters", "targets"), KERNEL_MODELS)
def test_a_tight_fit_passes_and_a_loose_one_fails(name, parameters, targets):
    tight = getattr(sk, name)(**parameters, tol=1e-10).fit(X, targets, WEIGHTS)
    report = svmqp.audit(tight, X, targets, WEIGHTS, tol=LIBSVM)
    assert report.ok, report
    loose = svmqp.audit(getattr(sk, name)(**parameters, tol=0.3).fit(X, targets, WEIGHTS), X, targets, WEIGHTS, LIBSVM)
    assert "relative duality gap" in failed(loose)
    if parameters.get("C") != np.inf:  # there, each audit has a C of its own
        assert loose.bounds[0] < report.bounds[0] <= report.bounds[1] < loose.bounds[1]
        assert not svmqp.audit(tight, X, targets, WEIGHTS * np.where(np.arange(len(y)) % 5, 1, 0.01), tol=LIBSVM).ok


@pytest.mark.filterwarnings("ignore::svmqp.DataWarning")
@pytest.mark.parametrize(("name", "parameters", "targets"), [*KERNEL_MODELS, ("SVC", {"kernel": "sigmoid"}, y)])
def test_our_own_estimators_pass_until_their_intercept_is_changed(name, parameters, targets):
    model = getattr(estimators, name)(**parameters).fit(sp.csr_array(X), targets, WEIGHTS)
    report = svmqp.audit(model, sp.csr_array(X), targets, WEIGHTS)
    assert report.ok, report
    assert sum(report.bounds) / 2 == pytest.approx(model.objectives_.sum(), rel=1e-7)
    model.intercept_ = model.intercept_ + np.eye(len(model.intercept_))[-1] / 100
    assert not svmqp.audit(model, X, targets, WEIGHTS).ok


def test_the_bounds_of_many_classes_are_the_sums_of_the_models_own_objectives():
    model = sk.SVC(kernel="linear", tol=0.3, decision_function_shape="ovo").fit(X, y)
    scores, primal = model.decision_function(X), np.sum(model.coef_**2) / 2
    for column, (first, second) in enumerate(["ab", "ac", "bc"]):
        primal += np.maximum(1 - scores[y == first, column], 0).sum()
        primal += np.maximum(1 + scores[y == second, column], 0).sum()
    dual = np.abs(model.dual_coef_).sum() - np.sum(model.coef_**2) / 2
    report = pickle.loads(pickle.dumps(svmqp.audit(model, X, y)))
    assert report.bounds == pytest.approx((dual, primal), rel=1e-9)
    assert list(report.parts) == ["'a' against 'b'", "'a' against 'c'", "'b' against 'c'"]
    assert report.gap == max(part.gap for part in report.parts.values())
    assert "against" in str(report)
    assert report.to_dict()["ok"] is False


def test_a_model_that_predicts_with_other_numbers_than_it_shows():
    model = sk.SVC(tol=1e-10).fit(X, y == "a")
    model._intercept_ = model._intercept_ + 0.1
    assert failed(svmqp.audit(model, X, y == "a", tol=LIBSVM)) == {"the model predicts with these"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("targets", [y, y == "a"], ids=["three", "two"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced", "intercept_scaling": 3, "dual": True},
        {"loss": "hinge", "class_weight": "balanced", "C": 0.3},
        {"fit_intercept": False, "dual": True},
        {"multi_class": "crammer_singer", "C": 0.3},
        {"multi_class": "crammer_singer", "class_weight": "balanced"},
    ],
)
def test_linear_svc(parameters, targets):
    model = sk.LinearSVC(**parameters, tol=1e-10, max_iter=10**6, random_state=0).fit(X, targets, WEIGHTS)
    report = svmqp.audit(model, sp.csr_array(X), targets, WEIGHTS, tol=1e-6)
    assert report.ok, report
    assert "solved the dual" in " ".join(report.notes)
    assert not svmqp.audit(model.set_params(tol=0.5).fit(X, targets, WEIGHTS), X, targets, WEIGHTS, tol=1e-6).ok


def test_the_upper_bound_of_linear_svc_is_its_own_objective():
    model = sk.LinearSVC(C=2, tol=0.5).fit(X, y == "a")
    slack = np.maximum(1 - np.where(y == "a", 1, -1) * model.decision_function(X), 0)
    objective = (np.sum(model.coef_**2) + model.intercept_[0] ** 2) / 2 + 2 * slack @ slack
    assert svmqp.audit(model, X, y == "a").bounds[1] == pytest.approx(objective, rel=1e-12)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (KernelRidge(), (X, y == "a"), "but got KernelRidge"),
        (sk.LinearSVR(max_iter=10**5), (X, y == "a"), "but got LinearSVR"),
        (sk.LinearSVC(penalty="l1"), (X, y == "a"), "penalty='l1'"),
        (sk.LinearSVC(), (X[:, :2], y == "a"), "has 5 features"),
        (sk.SVC(), (X, y), "fitted with the classes"),
        (sk.SVC(), (X, y != "a"), "not at their rows"),
        (sk.SVR(), (X[::-1], y == "a"), "not at their rows"),
        (sk.SVR(), (X,), "pass the y"),
        (sk.SVC(kernel="sigmoid"), (X, y == "a"), "not a convex one"),
    ],
)
def test_a_refusal_gives_the_true_reason(model, given, message):
    with pytest.raises(svmqp.SVMQPError, match=message):
        svmqp.audit(model.fit(X, y == "a"), *given)
