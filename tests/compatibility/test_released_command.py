"""A script written against the command of svmqp 0.1.0: every flag, the exit statuses and the keys of the JSON."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import svmqp
from svmqp.cli import main

rng = np.random.default_rng(0)
y = np.where(np.arange(20) % 5 < 3, 1, -1)
X = np.abs(rng.normal(size=(20, 2)) + 0.6 * y[:, None] + 1.5)
STANDARDIZED = (X - X.mean(axis=0)) / X.std(axis=0)
FILES = {  # the points (0, 0), (2, 0) and (3, 1) have w = (1, 0), b = −1 and the objective ½
    "three.csv": "u,v,kind\n0,0,no\n2,0,yes\n3,1,yes\n",
    "three.txt": "-1 1:0 2:0\n1 1:2\n1 1:3 2:1\n",
    "bare.csv": "0,0,0\n2,0,1\n3,1,1\n",
    "numbered.csv": "7,8,9\n0,0,0\n2,0,1\n3,1,1\n",
    "messy.csv": "kind;u;v;note\nno;0,000;0;a\nyes;2,000;0;b\nyes;;5;c\nyes;3,000;1;d\n",
    "classes.csv": "u,v,kind\n0,0,a\n2,0,b\n3,1,c\n",
    "gram.csv": "0,0,0,0\n0,4,6,1\n0,6,10,1\n",
    "words.csv": "word,kind\naa,0\nbb,1\n",
    "test.csv": "u,v,kind\n5,0,yes\n-1,0,no\n0.5,9,yes\n4,4,yes\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    np.savetxt("blobs.csv", np.column_stack([X, y]), delimiter=",")

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().out

    return run


def report(run, line):
    status, out = run(f"check {line} --json")
    assert status == 0
    return json.loads(out)


@pytest.mark.parametrize(
    "line",
    [
        "three.csv",
        "three.txt",
        "three.csv -C inf",
        "three.csv --kernel linear --solver CLARABEL",
        "three.csv --fast",
        "bare.csv --no-header",
        "numbered.csv --header",
        "messy.csv --label kind --features u,v --drop-missing --decimal ,",
        "messy.csv --label 1 --features 2-3 --drop-missing --decimal ,",
        "gram.csv --kernel precomputed",
    ],
)
def test_ways_to_the_answer_by_hand(run, line):
    facts = report(run, line)
    assert (facts["ok"], facts["training_accuracy"], facts["dual"]["support_vectors"]) == (True, 1, 2)
    assert (facts["dual"]["objective"], facts["dual"]["b"]) == pytest.approx((0.5, -1))
    assert (facts["primal"] is None) == ("--fast" in line)


@pytest.mark.parametrize(
    ("flags", "K"),
    [
        ("--scale", STANDARDIZED @ STANDARDIZED.T),
        ("--kernel poly", (X @ X.T + 1) ** 3),
        ("--kernel polynomial --degree 2 --gamma 0.5 --coef0 2", (0.5 * X @ X.T + 2) ** 2),
        ("--kernel rbf", pairwise.rbf_kernel(X, gamma=1 / (2 * X.var()))),
        ("--kernel rbf --gamma scale", pairwise.rbf_kernel(X, gamma=1 / (2 * X.var()))),
        ("--kernel gaussian --gamma auto", pairwise.rbf_kernel(X, gamma=1 / 2)),
        ("--kernel chi2", pairwise.chi2_kernel(X)),
        ("--kernel intersection", np.minimum(X[:, None], X).sum(axis=2)),
        ("--kernel sigmoid --gamma 0.2 --coef0 -1 --clip", np.tanh(0.2 * X @ X.T - 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kernels_against_libsvm(run, flags, K):
    values, vectors = np.linalg.eigh(K)
    K = (vectors * np.maximum(values, 0)) @ vectors.T  # this changes only the sigmoid
    peer = SVC(C=0.5, kernel="precomputed", tol=1e-9).fit(K, y)
    alpha, rows = peer.dual_coef_[0], peer.support_
    optimum = np.abs(alpha).sum() - alpha @ K[np.ix_(rows, rows)] @ alpha / 2
    assert report(run, f"blobs.csv -C 0.5 {flags}")["dual"]["objective"] == pytest.approx(optimum)


def test_strings(run):
    facts = report(run, "words.csv --header --kernel spectrum --degree 1")  # φ is (2, 0) and (0, 2), so 2/‖(2, −2)‖²
    assert facts["dual"]["objective"] == pytest.approx(0.25)


def test_more_than_two_classes(run):
    assert len(report(run, "classes.csv")["dual"]["b"]) == 3
    assert report(run, "classes.csv --positive a")["dual"]["b"] == pytest.approx(1)


def test_the_keys_of_the_json(run):
    facts = report(run, "three.csv --test test.csv")
    assert set(facts) >= {"ok", "title", "gap", "primal", "dual", "checks", "notes", "training_accuracy"}
    side = {"objective", "b", "bias_interval", "support_vectors", "bounded_support_vectors", "stages"}
    assert set(facts["primal"]) & set(facts["dual"]) >= side
    assert all(set(check) >= {"name", "residual", "tolerance", "ok", "point", "detail"} for check in facts["checks"])
    assert facts["test_accuracy"] == 0.75


def test_a_picture(run):
    assert run("check three.csv --plot picture.png")[0] == 0
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("check xor --kernel poly --degree 2", 0, "PASSED"),
        ("check blobs.csv -C 1000 --solver SCS --no-refine", 1, "FAILED"),
        ("check missing.csv", 2, ""),
        ("check three.csv -C -1", 2, ""),
        ("check three.csv --no-such-flag", 2, ""),
        ("--version", 0, f"svmqp {svmqp.__version__}"),
        ("--help", 0, "check"),
        ("-h", 0, "check"),
        ("check --help", 0, "--kernel"),
    ],
)
def test_exit_status(run, line, status, text):
    found, out = run(line)
    assert found == status
    assert text in out


def test_it_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "svmqp", "--version"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["svmqp", svmqp.__version__]
