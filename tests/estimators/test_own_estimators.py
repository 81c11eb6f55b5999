"""The estimator of a user's own formulation, inside scikit-learn."""

import pickle

import numpy as np
import own_primals as own
import pytest
from own_primals import formulated
from problems import blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import svmqp

X, y = blobs(60)


@pytest.mark.parametrize(
    ("primal", "parameters"),
    [(own.weighted, {"C": 1.0}), (own.quantile, {"C": 1.0}), (own.half_space, {"nu": 0.3})],
    ids=["classifier", "regressor", "detector"],
)
def test_scikit_learns_own_checks(primal, parameters):
    check_estimator(formulated(primal).estimator(**parameters), on_skip=None)


def test_the_hinge_is_svc():
    ours, theirs = formulated(own.pinball).estimator(C=2, tau=0.0, gamma=0.5), SVC(C=2, gamma=0.5, tol=1e-10)
    np.testing.assert_allclose(ours.fit(X, y).decision_function(X), theirs.fit(X, y).decision_function(X), atol=1e-5)
    assert ours.get_params() == {"C": 2, "tau": 0, "kernel": "rbf", "gamma": 0.5, "degree": 3, "coef0": 0, "tol": 1e-8}


def test_a_grid_search_in_two_processes_takes_a_lambda():
    estimator = svmqp.formulate(lambda X, y, C, tau: own.fair(X, y, C * tau, np.zeros(len(y)))).estimator(C=1, tau=0.5)
    pipeline, grid = make_pipeline(StandardScaler(), estimator), {"primal__C": [1e-3, 10]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"primal__C": 10}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_a_missing_parameter_is_named():
    with pytest.raises(svmqp.DataError, match="tau"):
        formulated(own.pinball).estimator(C=1)
