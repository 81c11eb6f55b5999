"""The explorer from Python, and its answers to requests such as the browser sends."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.svm import SVC

from svmqp import DataError, TooLargeError, kernels
from svmqp.widgets import explore

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

XOR = np.array([[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]]), np.array([-1, -1, 1, 1])
MIRRORED = np.array([[-1.0, 0.0], [1.0, 0.0]]), np.array([-1, 1])


def request(explorer, revision=None, **changes):
    """Send what the browser would, and return the scene that answers it, after a round trip through JSON."""
    scene, token = explorer._scene, f"{explorer._scene['token']}+"
    revision = scene["revision"] if revision is None else revision
    explorer._handle_custom_msg({"token": token, "revision": revision, "state": scene["state"] | changes}, [])
    assert explorer._scene["token"] == token
    return json.loads(json.dumps(explorer._scene, allow_nan=False))


def vertices(explorer, curve):
    path = explorer._scene["result"]["curves"][curve]
    low, high = np.array(explorer._scene["window"]).T
    return low + (high - low) * np.array(re.findall(r"([\d.]+),([\d.]+)", path), dtype=float)


def test_the_example_shows_every_role_and_agrees_with_libsvm():
    explorer = explore()
    reference = SVC(kernel="linear", tol=1e-10).fit(explorer.X, explorer.y)
    assert explorer.report.ok and explorer.message == ""
    assert explorer.report.primal.w == pytest.approx(reference.coef_[0], abs=1e-5)
    assert set(explorer._scene["result"]["multipliers"]["roles"]) == {"inactive", "free", "bounded"}


@pytest.mark.parametrize("kernel", ["linear", "quadratic", "cubic", "RBF"])
def test_curves_lie_where_the_scores_say(kernel):
    explorer = explore(C=10)
    request(explorer, kernel=kernel)
    score = explorer.report.dual.decision_function
    assert score(vertices(explorer, "boundary")) == pytest.approx(0, abs=0.01)
    assert np.abs(score(vertices(explorer, "margins"))) == pytest.approx(1, abs=0.01)
    assert score(vertices(explorer, "positive")).min() > -0.01 and score(vertices(explorer, "negative")).max() < 0.01


@pytest.mark.parametrize(("name", "check"), [("balance", "yᵀλ = 0"), ("lower", "0 ≤ λ ≤ C"), ("upper", "0 ≤ λ ≤ C")])
def test_a_dropped_constraint_fails_its_check_and_raises_the_dual(name, check):
    explorer = explore(without=name)
    result = explorer._scene["result"]
    assert check in [row.name for row in explorer.report.checks if not row.ok]
    assert float(result["dual"]) == pytest.approx(explorer.svm.dual().without(name).problem.solve("CLARABEL"), rel=1e-6)
    assert float(result["dual"]) > float(result["primal"]) + 1
    assert result["curves"]["dual"] != result["curves"]["boundary"]
    assert ("outside" in result["multipliers"]["roles"]) == (name != "balance")
    assert "catches it" in explorer.message


@pytest.mark.parametrize("name", ["balance", "lower", "upper"])
def test_a_constraint_that_does_not_bind_is_called_so(name):
    explorer = explore(*MIRRORED, without=name)
    assert explorer.report.ok and "does not bind" in explorer.message


@pytest.mark.parametrize(
    ("data", "C", "name"), [(XOR, 1, "upper"), ((None, None), np.inf, "balance"), ((None, None), np.inf, "lower")]
)
def test_an_unbounded_dual_is_called_so(data, C, name):
    explorer = explore(*data, C=C, without=name)
    assert explorer.svm.dual().without(name).problem.solve("CLARABEL") == np.inf
    assert explorer.report is None and "unbounded" in explorer.message
    assert explorer._scene["result"]["dual"] == "+∞" and float(explorer._scene["result"]["primal"]) > 0


def test_the_hard_margin_has_no_upper_bound_to_drop():
    explorer = explore(C=np.inf, without="upper")
    assert explorer.report.ok and "no λ ≤ C to drop" in explorer.message


@pytest.mark.parametrize(
    ("X", "y", "options", "words"),
    [
        ([], [], {}, "no points"),
        (pd.DataFrame(columns=["a", "b"]), [], {"kernel": kernels.RBF()}, "no points"),
        ([[1, 2]], ["cat"], {}, "Every point is of class cat. Add a point of class not cat"),
        (XOR[0], [1, 1, 1, 1], {}, "Every point is of class 1. Add a point of class -1"),
        (XOR[0], [0, 0, 0, 0], {}, "Every point is of class 0. Add a point of class 1"),
        (XOR[0], [True] * 4, {}, "Every point is of class True. Add a point of class False"),
        (*XOR, {"C": np.inf}, "not separable"),
        ([[1, 1], [1, 1]], [0, 1], {"C": np.inf, "kernel": kernels.RBF()}, "not separable"),
        (None, None, {"kernel": kernels.Sigmoid()}, "Mercer"),
        (None, None, {"kernel": kernels.Custom(lambda A, B: 1 / 0)}, "division by zero"),
    ],
)
def test_what_cannot_be_solved_is_a_message(X, y, options, words, capsys):
    explorer = explore(X, y, **options)
    assert words in explorer.message and words in repr(explorer)
    assert explorer.report is None and request(explorer)["result"]["curves"] == {}
    assert capsys.readouterr() == ("", "")


def test_only_the_rows_that_overlap_are_named():
    X = [[0, 0], [2, 0], [1, 0], [5, 5]]
    assert sorted(explore(X, [0, 0, 1, 1], C=np.inf)._scene["result"]["named"]) == [0, 1, 2]
    assert explore(X, ["positive rows 1"] * 4)._scene["result"]["named"] == []


def test_a_flat_score_draws_no_lines():
    explorer = explore(*XOR)
    assert explorer.report.ok and set(explorer._scene["result"]["curves"].values()) == {""}


def test_labels_and_names_survive_edits():
    explorer = explore(pd.DataFrame(MIRRORED[0], columns=["mass", "span"]), pd.Series(["wren", "robin"]))
    scene = request(explorer, X=[[0, 0], [1, 1], [2, 2]], positive=[False, False, False])
    assert (scene["classes"], scene["names"], explorer.svm) == (["robin", "wren"], ["mass", "span"], None)
    request(explorer, positive=[False, False, True])
    explorer.X = explorer.X * 10
    assert explorer.y.tolist() == ["robin", "robin", "wren"] and explorer.svm.feature_names == ["mass", "span"]
    assert explorer.report.dual.predict([[30, 30]]).tolist() == ["wren"]
    explorer.update(*XOR)
    assert explorer.svm.feature_names is None


def test_setting_from_python_solves_once_and_tells_observers():
    explorer, reports = explore(), []
    explorer.observe(lambda change: reports.append(change.new), "report")
    explorer.update(sp.csr_array(XOR[0]), XOR[1], C=np.inf, kernel=kernels.Polynomial(2, 3.0))
    assert reports == [explorer.report] and explorer.report.ok
    assert (explorer._scene["state"]["kernel"], explorer._scene["state"]["hard"]) == ("quadratic", True)
    explorer.C, explorer.kernel, explorer.y, explorer.without = 5, kernels.RBF(2.0), -XOR[1], "upper"
    assert (explorer.svm.C, explorer.svm.kernel, explorer.svm.y.tolist()) == (5, kernels.RBF(2.0), [1, 1, -1, -1])
    with pytest.raises(ValueError, match="read-only"):
        explorer.X[0, 0] = 1


@pytest.mark.parametrize("kernel", [kernels.Linear() + kernels.RBF(), kernels.Polynomial(4), kernels.ChiSquare(1.0)])
def test_another_kernel_joins_the_menu(kernel):
    explorer = explore(kernel=kernel)
    objective = explorer.report.dual.objective
    request(explorer, kernel="linear")
    scene = request(explorer, kernel="your own")
    assert explorer.report.dual.objective == objective and scene["result"]["curves"]["boundary"]


def test_a_drag_leaves_gamma_and_the_axes_alone():
    explorer = explore(kernel=kernels.RBF("scale"))
    kernel, window = explorer.kernel, explorer._scene["window"]
    scene = request(explorer, X=(explorer.X / 2).tolist())
    assert explorer.svm.kernel == kernel and scene["window"] == window


def test_a_request_from_before_a_change_in_python_is_answered_but_void():
    explorer = explore()
    explorer.C = 7
    assert request(explorer, revision=0, C=2)["state"]["C"] == explorer.C == 7


@pytest.mark.parametrize("change", [{"C": -1}, {"kernel": "none"}, {"X": [[0, None]]}, {"positive": [True]}])
def test_a_bad_request_is_answered_and_changes_nothing(change):
    explorer = explore()
    state, report = explorer._scene["state"], explorer.report
    assert request(explorer, **change)["state"] == state
    assert explorer.report is report and "refused" in explorer.message


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"X": np.ones((4, 3)), "y": XOR[1]}, DataError, "takes 2 features, but X has 3"),
        ({"X": XOR[0].T, "y": XOR[1]}, DataError, "pass X.T"),
        ({"X": XOR[0], "y": [0, 1, 2, 2]}, DataError, "3 classes"),
        ({"X": XOR[0], "y": [0, 1]}, DataError, "4 rows but y has 2"),
        ({"X": [[0, np.nan]], "y": [1]}, DataError, "missing value"),
        ({"X": np.ones((301, 2)), "y": np.arange(301) % 2}, TooLargeError, "at most 300 points"),
        ({"C": 0}, DataError, "C must be positive"),
        ({"kernel": "rbf"}, DataError, "kernel on vectors"),
        ({"kernel": kernels.Precomputed()}, DataError, "kernel on vectors"),
        ({"C": 3, "without": "slack"}, DataError, "'balance', 'lower', 'upper'"),
    ],
)
def test_invalid_arguments_are_refused_and_change_nothing(arguments, error, words):
    with pytest.raises(error, match=words):
        explore(**arguments)
    explorer = explore()
    scene = explorer._scene
    with pytest.raises(error, match=words):
        explorer.update(**arguments)
    assert explorer._scene is scene and explorer.C == 1


def test_points_need_their_labels():
    with pytest.raises(DataError, match="both X and y"):
        explore(XOR[0])


def test_the_module_is_self_contained_and_writes_no_markup():
    explorer = explore()
    source = (explorer._esm + explorer._css).replace("http://www.w3.org/2000/svg", "")
    assert re.findall(r"https?:|\bimport\b|fetch\(|url\(|innerHTML|insertAdjacentHTML", source) == []


def test_without_the_extra_the_error_says_how_to_install_it():
    code = (
        "import sys; sys.modules['anywidget'] = None; from svmqp.widgets import explore; print('imported'); explore()"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "imported" and 'pip install ".[notebook]"' in run.stderr
