"""Wrong answers to the soft-margin SVM are rejected, and reports read well."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import SOLVABLE, blobs, case_svm, clarabel_optimum, failed, standardized
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmqp
from svmqp import SVM, kernels

X, y = blobs()


@pytest.mark.parametrize("name", SOLVABLE)
def test_an_answer_off_by_a_thousandth_is_rejected(name):
    svm = case_svm(name)
    d = svm.dual().solve()
    lam, w, (low, high) = d.lam, d.w, d.bias_interval
    for sign in (1, -1):
        assert not svm.certify(lam, (high if sign > 0 else low) + sign * 1e-3, w).ok
        assert not svm.certify(lam, (high if sign > 0 else low) + sign * 1e-3).ok
        assert not svm.certify(lam * (1 + sign * 1e-3)).ok
        for unit in np.eye(len(w)):
            assert not svm.certify(lam, d.b, w + sign * 1e-3 * unit).ok
        for unit in np.eye(len(lam))[:: max(len(lam) // 8, 1)]:
            assert not svm.certify(lam + sign * 1e-3 * lam.max() * unit, d.b, w).ok
        if np.abs(w).max() > 1e-9:
            assert not svm.certify(lam, d.b, w * (1 + sign * 1e-3)).ok


def test_a_feasible_change_of_lambda_is_rejected():
    svm = SVM(X, y, kernel=kernels.RBF(0.5))
    d = svm.dual().solve()
    lam, (i, j) = d.lam, d.free[:2]
    lam[[i, j]] += 1e-3 * y[[i, j]] * [1, -1]
    assert "relative duality gap" in failed(svm.certify(lam)) and "yᵀλ = 0" not in failed(svm.certify(lam))


def nudged(values, i, by=1e-3):
    return values + by * (np.arange(len(values)) == i)


@pytest.mark.parametrize(
    ("side", "part", "role", "check"),
    [
        ("primal", "mu", "free", "λ + μ = C"),
        ("primal", "slack", "free", "λ·(margin − 1 + s) = 0"),
        ("primal", "slack", "inactive", "μ·s = 0"),
        ("dual", "lam", "bounded", "0 ≤ λ ≤ C"),
    ],
)
def test_a_failing_row_names_the_worst_point(side, part, role, check):
    report = SVM(pd.DataFrame(X, index=[f"p{i}" for i in range(len(y))]), y).cross_check()
    solution, point = getattr(report, side), int(np.argmax(report.dual.table().role == role))
    solution.candidate = replace(solution.candidate, **{part: nudged(getattr(solution.candidate, part), point)})
    (row,) = [c for c in svmqp.cross_check(report.primal, report.dual).checks if c.name == check]
    assert (row.ok, row.point) == (False, point) and f"row {point} (index 'p{point}')" in row.detail


def test_the_multiplier_of_the_balance_is_compared():
    report = SVM(X, y).cross_check()
    report.dual.candidate = replace(report.dual.candidate, multiplier=report.dual.candidate.multiplier + 1e-3)
    assert failed(svmqp.cross_check(report.primal, report.dual)) == {"the biases match"}


def test_any_bias_in_the_interval_matches():
    svm = case_svm("no_free_sv")
    assert [svm.certify([0.01] * 4, b).ok for b in (-1.001, -1, 0, 0.52, 0.521)] == [False, True, True, True, False]


def test_multipliers_need_not_be_unique():
    svm = case_svm("duplicates")
    assert svm.certify([0.5, 0, 0, 0.5, 0, 0, 0]).ok and svm.certify([0.1, 0.2, 0.2, 0.25, 0.25, 0, 0]).ok


def test_an_infeasible_lambda_with_no_gap_is_rejected():
    svm = SVM(X, y)
    d = SVM(X, y, bias=False).dual().solve()
    report = svm.certify(d.lam, 0.0, d.w)
    assert report.primal.objective == pytest.approx(report.dual.objective) and "yᵀλ = 0" in failed(report)


def test_weight_on_an_absent_point_is_rejected():
    assert "0 ≤ λ ≤ C" in failed(case_svm("zero_weight").certify([1e-3, 0.4, 0, 0.4, 0]))


def test_an_interior_point_answer_passes():
    assert SVM(X, y).certify(clarabel_optimum(X @ X.T, y, 1.0)[1], tol=1e-7).ok


def test_a_gram_matrix_that_has_lost_the_digits_is_not_certified():
    with pytest.warns(svmqp.UncertifiedWarning):
        assert not SVM((X + 1e6) @ (X + 1e6).T, y, 100, kernels.Precomputed()).dual().solve().certificate.ok


def test_solutions_of_different_problems():
    p = SVM(X, y).primal().solve()
    assert svmqp.cross_check(p, SVM(X, y).dual().solve()).ok
    assert {"both solve one problem", "w = X·Diag(y)·λ", "equal scores"} <= failed(
        svmqp.cross_check(p, SVM(X, y, 0.1).solve())
    )
    with pytest.raises(svmqp.DataError, match="different problems"):
        svmqp.cross_check(p, SVM(X[1:], y[1:]).dual().solve())
    with pytest.raises(svmqp.DataError, match="primal solution and then a dual"):
        svmqp.cross_check(p, p)


@pytest.mark.parametrize(
    ("answer", "message"),
    [({"lam": [1.0]}, "60 values"), ({"lam": y * np.nan}, "nan at position 0"), ({"lam": y, "w": [1.0]}, "2 values")],
)
def test_a_malformed_answer(answer, message):
    with pytest.raises(svmqp.DataError, match=message):
        SVM(X, y).certify(**answer)


def test_a_report_as_text_html_and_json():
    svm = SVM(pd.DataFrame(X, index=[f"<b>${i}$" for i in range(len(y))]), np.where(y > 0, "<i>yes", "<i>no"))
    good, bad = svm.cross_check(), svm.certify(np.full(len(y), 1e200))
    assert "PASSED" in str(good) and "FAILED" in str(bad) and good and not bad
    good.raise_if_failed()
    with pytest.raises(svmqp.SolveError, match="0 ≤ λ ≤ C"):
        bad.raise_if_failed()
    assert "&lt;b&gt;<span>$</span>" in bad._repr_html_() and "<i>" not in bad._repr_html_()
    assert json.loads(good.to_json())["dual"]["objective"] == good.dual.objective
    assert json.loads(bad.to_json())["gap"] is None


def test_audit_finds_that_svc_stops_early():
    points, labels = load_breast_cancer(return_X_y=True)
    report = svmqp.audit(SVC(kernel="linear").fit(points, labels), points, labels)
    assert not report.ok and 1e-3 < report.gap < 0.5
    assert report.dual.objective < 48.87572571 < report.primal.objective


@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed", lambda A, B: (1 + A @ B.T) ** 2])
def test_audit_reads_the_fitted_problem(kernel):
    points = standardized(X) @ standardized(X).T if kernel == "precomputed" else standardized(X)
    labels, weights = np.where(y > 0, "a", "b"), np.random.default_rng(0).choice([0.5, 2], len(y))
    weights[:3] *= kernel in ("rbf", "poly")
    svc = SVC(C=2, kernel=kernel, class_weight={"a": 3}, tol=1e-9).fit(points, labels, weights)
    assert svmqp.audit(svc, points, labels, weights).gap < 1e-4
    assert not svmqp.audit(svc, points, labels, 2 * weights, tol=1e-4).ok


def test_audit_of_a_pipeline_and_its_refusals():
    assert svmqp.audit(make_pipeline(StandardScaler(), SVC(tol=1e-9)).fit(X, y), X, y).gap < 1e-5
    for model, points, message in [
        (SVC(), X, "not fitted"),
        (SVC().fit(*load_iris(return_X_y=True)), X, "fitted on shape"),
        (SVC().fit(X, y), X + 1, "support vectors are not at their rows"),
    ]:
        with pytest.raises(svmqp.DataError, match=message):
            svmqp.audit(model, points, y)


def faint(scale):
    rng = np.random.default_rng(0)
    points = np.round(rng.normal(size=(60, 3)), 2)
    return SVM(points * scale, points[:, 0] + rng.normal(size=60) > 0.7, 1e-4)


def test_w_is_checked_when_it_barely_moves_the_objective():
    svm = faint(1e-3)
    np.testing.assert_allclose(svm.cross_check().dual.w, np.array(svm.exact().w, dtype=float), rtol=1e-4)
    lam = np.where(svm.y > 0, svm.C, 0.0)
    lam[np.flatnonzero(svm.y < 0)[: np.count_nonzero(lam)]] = svm.C  # the wrong negatives
    report = svm.certify(lam)
    assert report.gap < 1e-8 and not report.ok


def test_a_w_that_rounding_decides_is_not_certified():
    with pytest.warns(svmqp.UncertifiedWarning, match="w is not determined"):
        assert not faint(1e-6).cross_check().ok
