"""`check` tells a right answer from a wrong one, and shows the hint only after a wrong one."""

import warnings
from fractions import Fraction

import pytest

import svmqp
from svmqp.course import check, print_warnings

TWO_POINTS = svmqp.SVM([1, 4], [-1, 1])


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (..., "Not answered yet.\n"),
        (8 + 1e-9, "✓ Right.\n"),
        (8.001, "✗ Not yet.\n"),
        (float("nan"), "✗ Not yet.\n"),
        ([8, 8], "✗ Not yet: your answer has shape (2,)"),
        ("eight", "✗ Not yet: "),
        (None, "✗ Not yet: "),
    ],
)
def test_a_number_is_judged(answer, verdict, capsys):
    check("shared_substrings", answer, "banana", "ananas")
    said = capsys.readouterr().out
    assert said.startswith(verdict)
    assert ("Hint: " in said) == verdict.startswith("✗")


def test_fractions_must_be_exact(capsys):
    check("on_paper", [Fraction(2, 9), Fraction(2, 3), Fraction(-5, 3)], TWO_POINTS)
    check("on_paper", [2 / 9, 2 / 3, -5 / 3], TWO_POINTS)
    assert capsys.readouterr().out.startswith("✓ Right.\n✗ Not yet.")


def test_an_unknown_exercise_is_refused():
    with pytest.raises(svmqp.DataError, match="no exercise called 'slack'"):
        check("slack", ...)


def test_warnings_are_printed_without_a_path(capsys):
    with print_warnings():
        warnings.warn("mind the gap", UserWarning, stacklevel=1)
    assert capsys.readouterr() == ("UserWarning: mind the gap\n", "")
