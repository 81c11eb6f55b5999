"""What svmqp 0.1.0 pickled still loads, and has the members that it had then. write_version_1.py wrote the files."""

import gzip
import json
import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from public_members import SOLVED_NOW, describe

import svmqp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FOLDER = Path(__file__).with_name("version_1")
NEW_POINTS, STORED = json.loads(lzma.decompress((FOLDER / "values.json.xz").read_bytes()))
NEW_POINTS["frame"] = pd.DataFrame(NEW_POINTS["frame"], columns=["width", "height"])
X86_LONG_DOUBLE = np.finfo(np.longdouble).nmant == 63 and np.dtype(np.longdouble).itemsize == 16

ROUNDING = 1e-12  # a stored answer is only multiplied out again
TWO_SOLVES = 1e-7  # each solve is certified to a relative gap of 1e-8
EIGENVECTORS = 1e-10  # a clipped kernel's w is in eigenvectors found afresh. Processors differ there, also under 0.1.0.


def load(name):
    if STORED[name]["long double"] and not X86_LONG_DOUBLE:
        pytest.skip("This pickle holds x86 long doubles, which NumPy cannot read here.")
    with gzip.open(FOLDER / f"{name}.pickle.gz") as file:
        return pickle.load(file)


def differences(found, stored, where="", tolerance=ROUNDING):
    """Yield each place where `found` departs from `stored`. A dictionary may have gained keys."""
    if isinstance(stored, dict) and isinstance(found, dict):
        for key in stored:
            allowed = TWO_SOLVES if key == SOLVED_NOW else tolerance
            if key == "w" and "clipped" in where:
                allowed = max(allowed, EIGENVECTORS)
            yield from differences(found.get(key, "nothing"), stored[key], f"{where}.{key}", allowed)
    elif isinstance(stored, list) and isinstance(found, list) and len(found) == len(stored):
        for i, pair in enumerate(zip(found, stored, strict=True)):
            yield from differences(*pair, f"{where}[{i}]", tolerance)
    elif isinstance(stored, float) and isinstance(found, float):
        if found != pytest.approx(stored, rel=tolerance, abs=tolerance, nan_ok=True):
            yield f"{where} is {found}, and was {stored}"
    elif found != stored or type(found) is not type(stored):
        yield f"{where} is {found!r}, and was {stored!r}"


@pytest.mark.parametrize("name", STORED)
def test_members_are_as_they_were_stored(name):
    loaded = load(name)
    stored_again = pickle.loads(pickle.dumps(loaded))
    for thing in (loaded, stored_again):
        found = describe(thing, NEW_POINTS[STORED[name]["points"]])
        assert list(differences(found, STORED[name]["members"], name)) == []


def test_every_file_has_stored_values():
    assert {file.name.removesuffix(".pickle.gz") for file in FOLDER.glob("*.pickle.gz")} == set(STORED)


def test_a_changed_or_missing_member_is_noticed():
    found = describe(load("svc_rbf"), NEW_POINTS["vectors"])
    found["decision_function"][0] += 1e-9
    del found["certificates_"][0]["gap"]
    assert len(list(differences(found, STORED["svc_rbf"]["members"]))) == 2


@pytest.mark.parametrize("name", [name for name in STORED if name.startswith("report_")])
def test_a_stored_report_prints_and_its_solutions_can_be_judged_again(name):
    report = load(name)
    assert all(check.name in repr(report) for check in report.checks)
    assert f"{report.dual.objective:.9g}" in repr(report.dual)
    assert f"{report.primal.objective:.9g}" in report._repr_html_()
    assert svmqp.cross_check(report.primal, report.dual).ok == report.ok


def test_a_stored_solution_can_be_judged_against_a_new_one():
    assert svmqp.cross_check(load("solution_primal"), load("statements")[1].solve()).ok


def test_a_stored_formulation_gives_its_exact_solution_and_its_path():
    svm = load("model_svm")
    assert svm.exact().lam == load("exact_linear").lam
    assert svm.path(0.1, 10).breakpoints == pytest.approx(load("path_linear").breakpoints, rel=TWO_SOLVES)


def test_an_unfitted_estimator_can_be_fitted():
    model = load("svc_unfitted").fit([[0.0], [2.0]], ["no", "yes"])
    assert model.objectives_ == pytest.approx([1 / (2 - 2 * np.exp(-2))])  # 2/‖φ(0) − φ(2)‖² for 2·RBF(0.5)


def test_a_stored_dataset_still_guides_the_reading_of_a_test_file(tmp_path):
    (tmp_path / "test.csv").write_text("u,v,kind\n7,8,b\n9,10,a\n")
    (tmp_path / "test.txt").write_text("1 2:3\n")
    assert svmqp.reading.read_like(tmp_path / "test.csv", load("dataset_table")).X.tolist() == [[7, 8], [9, 10]]
    assert svmqp.reading.read_like(tmp_path / "test.txt", load("dataset_libsvm")).X.tolist() == [[0, 3, 0]]
