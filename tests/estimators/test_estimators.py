import os
import pickle

import joblib
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster, get_task_stream
from problems import standardized
from sklearn import datasets
from sklearn import svm as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp
from svmqp import estimators
from svmqp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM

X, y = datasets.load_wine(return_X_y=True)
X = standardized(X)


def expected_failures(estimator):
    reason = "Each class of a ν-SVM carries half of the multipliers, so no weight makes one class win everywhere."
    return {"check_class_weight_classifiers": reason} if isinstance(estimator, NuSVC) else {}


@parametrize_with_checks([SVC(), SVR(), OneClassSVM(), NuSVC(), NuSVR()], expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check, request):
    if isinstance(estimator, NuSVC) and "sample_weight_equivalence" in request.node.name:
        estimator = NuSVC(nu=0.35)  # one of its classes is too small for the default
    check(estimator)


@pytest.mark.filterwarnings("ignore:C = ∞ is judged")
@pytest.mark.parametrize(
    ("name", "parameters", "targets"),
    [
        ("SVC", {"class_weight": "balanced"}, y == 1),
        ("SVC", {"kernel": "linear", "C": 0.1}, y == 1),
        ("SVC", {"kernel": "linear", "C": 0.1, "decision_function_shape": "ovo"}, y),
        ("SVC", {"kernel": "poly", "coef0": 1, "break_ties": True}, y),
        ("SVC", {"kernel": laplacian_kernel, "class_weight": {"b": 0.2}}, np.array(list("cab"))[y]),
        ("SVC", {"kernel": "precomputed"}, y),
        ("SVR", {"C": 3}, X[:, 0] * X[:, 1]),
        ("SVR", {"kernel": "linear"}, X[:, 0] * X[:, 1]),
        ("SVR", {"C": np.inf, "gamma": 0.5}, X[:, 0] * X[:, 1]),
        ("NuSVC", {"nu": 0.3, "decision_function_shape": "ovo"}, y),
        ("NuSVC", {"kernel": "linear"}, y == 1),
        ("NuSVR", {"nu": 0.3, "C": 2}, X[:, 0] * X[:, 1]),
        ("OneClassSVM", {"nu": 0.2}, None),
    ],
)
def test_fitted_attributes_match_scikit_learn(name, parameters, targets):
    points = laplacian_kernel(X) if parameters.get("kernel") == "precomputed" else X
    ours = pickle.loads(pickle.dumps(getattr(estimators, name)(**parameters).fit(points, targets)))
    theirs = getattr(sk, name)(**parameters, tol=1e-10).fit(points, targets)
    assert all(ours.certificates_) and ours.fit_status_ == 0
    for attribute in ["support_", "n_support_", "dual_coef_", "intercept_", "coef_", "class_weight_", "offset_"]:
        if hasattr(theirs, attribute):
            np.testing.assert_allclose(
                getattr(ours, attribute), getattr(theirs, attribute), atol=1e-3, err_msg=attribute
            )
    method = "predict" if name.endswith("SVR") else "decision_function"
    np.testing.assert_allclose(getattr(ours, method)(points), getattr(theirs, method)(points), atol=1e-4)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")


def test_the_sigmoid_kernel_is_clipped_with_a_warning():
    with pytest.warns(svmqp.DataWarning, match="clipped"):
        model = SVC(kernel="sigmoid").fit(X, y == 1)
        direct = svmqp.SVM(X, y == 1, kernel=svmqp.kernels.Sigmoid(), indefinite="clip").dual().solve()
    np.testing.assert_allclose(model.decision_function(X + 0.1), direct.decision_function(X + 0.1), atol=1e-6)


def test_an_uncertified_fit_in_another_process_warns_here():
    with pytest.warns(svmqp.UncertifiedWarning, match="3 of 3 fits"):
        assert SVC(time_limit=1e-9, n_jobs=2).fit(X, y).fit_status_ == 1


def test_many_classes():
    points, labels = datasets.make_blobs(160, centers=16, random_state=0)
    assert np.array_equal(
        SVC().fit(points, labels).predict(points), sk.SVC(tol=1e-9).fit(points, labels).predict(points)
    )


def test_model_selection():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-3, 1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"svc__C": 1} and search.best_score_ > 0.95
    assert cross_val_score(SVC(kernel="precomputed"), laplacian_kernel(X), y, cv=3).min() > 0.9
    assert np.mean(CalibratedClassifierCV(SVC(), cv=3).fit(X, y).predict_proba(X).argmax(axis=1) == y) > 0.95
    assert svmqp.audit(SVC().fit(X, y == 1), X, y == 1).ok


def test_on_a_dask_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
        with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
            model = SVC(n_jobs=-1).fit(X, y)
        with joblib.parallel_config(backend="dask"):
            search = GridSearchCV(SVC(), {"C": [1e-3, 1]}, cv=3, n_jobs=-1).fit(X, y)
        assert any("fit_one" in str(task["key"]) for task in stream.data)
        assert os.getpid() not in client.run(os.getpid).values()
    np.testing.assert_allclose(model.decision_function(X), SVC().fit(X, y).decision_function(X), atol=1e-9)
    assert search.best_params_ == {"C": 1} and all(search.best_estimator_.certificates_)
