"""A float32 Gram matrix is repaired for its own rounding, and for nothing more."""

import numpy as np
import pytest
from sklearn import svm as sk

import svmqp
from svmqp import estimators
from svmqp.kernels import Precomputed

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3)).astype(np.float32)
y = np.where(X[:, 0] + rng.normal(size=80) > 0, 1, -1)
SQUARES = (X * X).sum(axis=1)
LINEAR = X @ X.T
GAUSSIAN = np.exp(np.float32(-0.05) * (-2 * LINEAR + SQUARES[:, None] + SQUARES))


@pytest.mark.parametrize("K", [LINEAR, GAUSSIAN], ids=["indefinite", "asymmetric"])
def test_rounding_is_repaired_with_a_note(K):
    with pytest.raises(svmqp.NotPSDError):
        svmqp.SVM(K.astype(float), y, kernel=Precomputed())
    with pytest.warns(svmqp.DataWarning, match="float32"):
        svm = svmqp.SVM(K, y, kernel=Precomputed())
        ours = estimators.SVC(kernel="precomputed").fit(K, y)
    report, theirs = svm.cross_check(), sk.SVC(kernel="precomputed", tol=1e-9).fit(K, y)
    assert report.ok
    assert "repaired matrix" in report.notes[0]
    assert np.abs(svm.problem.space.gram - K).max() < 1e-5 * K.max()
    assert ours.decision_function(K) == pytest.approx(theirs.decision_function(K), abs=1e-3)
    assert svmqp.audit(ours, K, y).ok
    assert svmqp.audit(theirs, K, y).gap < 1e-4


def changed(K, by, *entries):
    K = K.copy()
    for entry in entries:
        K[entry] += by
    return K


@pytest.mark.filterwarnings("ignore:The float32 Gram matrix was averaged")
@pytest.mark.parametrize(
    ("K", "message"),
    [
        (changed(GAUSSIAN, 1e-4, (0, 1)), "not symmetric"),
        (changed(GAUSSIAN, 1e-4, (0, 1), (1, 0)), "not positive semidefinite"),
        (changed(np.eye(80, dtype=np.float32), 1 + 2e-5, (0, 1), (1, 0)), "not positive semidefinite"),
        (changed(np.diag(np.float32([1, 1] + [1e6] * 78)), 1.01, (0, 1), (1, 0)), "not positive semidefinite"),
        (-LINEAR, "not positive semidefinite"),
    ],
)
def test_a_real_violation_is_refused(K, message):
    with pytest.raises(svmqp.NotPSDError, match=message):
        svmqp.SVM(K, y, kernel=Precomputed())
