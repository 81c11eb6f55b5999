"""Small problems that break SVM code, by every route."""

import numpy as np
import pytest
import scipy.sparse as sp
from problems import CASES, ERRORS, SOLVABLE, case_svm

import svmqp

ROUTES = {
    "primal": lambda svm: svm.primal().solve(),
    "dual": lambda svm: svm.dual().solve(),
    "fast": lambda svm: svm.solve(),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_case(name, route):
    expect = CASES[name]["expect"]
    if "error" in expect:
        with pytest.raises(ERRORS[expect["error"]]):
            ROUTES[route](case_svm(name))
        return
    solution = ROUTES[route](case_svm(name))
    assert solution.certificate.ok
    assert solution.objective == pytest.approx(expect["objective"], rel=1e-7)
    if "w" in expect:
        np.testing.assert_allclose(solution.w, expect["w"], rtol=1e-6, atol=1e-12 * max(1, *np.abs(expect["w"])))
    interval = expect.get("bias_interval") or [expect["bias"]] * 2
    assert solution.bias_interval == pytest.approx(interval, rel=1e-6, abs=1e-9)
    assert solution.b == pytest.approx(np.mean(interval), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("name", SOLVABLE)
def test_case_cross_checks(name):
    svm = case_svm(name)
    report = svm.cross_check()
    assert report.ok, report
    assert svm.certify(report.dual.lam).ok
    assert svm.certify(report.dual.lam, report.primal.b, report.primal.w).ok


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("value", [999_999, 9_999_999, 1e9])
def test_one_huge_cell(value, route):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    y = X[:, 0] + rng.normal(size=300) > 0
    X[0, 0], y[0] = value, True
    expected = svmqp.SVM(X[1:], y[1:]).solve().objective  # that point is far on its own side
    assert ROUTES[route](svmqp.SVM(X, y)).objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("C", [1, np.inf])
def test_wide_sparse_features_beside_an_unscaled_one(C, route):
    rng = np.random.default_rng(0)
    words = sp.random_array((250, 20_000), density=0.002, rng=rng)
    X = sp.hstack([words, sp.csr_array(rng.uniform(0, 1e8, (250, 1)))], format="csr")
    assert ROUTES[route](svmqp.SVM(X, rng.random(250) < 0.5, C)).certificate.ok


@pytest.mark.filterwarnings("ignore::svmqp.errors.UncertifiedWarning")
def test_a_distant_point_does_not_make_classes_inseparable():
    solution = svmqp.SVM([[0, 0], [0, 1], [0.1, 0], [0.1, 2], [1e12, 5]], [0, 0, 1, 1, 1], np.inf).primal().solve()
    assert not solution.certificate.ok or solution.objective == pytest.approx(200)
