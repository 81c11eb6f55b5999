"""Two helpers for the notebooks: one marks an exercise, and one shows warnings as plain text."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from svmqp.course.questions import QUESTIONS
from svmqp.errors import DataError, SVMQPError, without_warnings

_LINE_WIDTH = 110  # what a notebook shows without scrolling


def check(question: str, answer: Any, *given: Any) -> None:
    """Say whether the answer to an exercise of the notebooks is right, and give a hint if it is wrong.

    Parameters
    ----------
    question : str
        The name of the exercise.
    answer : object
        The student's answer, or ``...`` while there is none. Decimals must be right to six digits.
    *given
        The notebook's data that the exercise is about.

    Raises
    ------
    DataError
        If no exercise has that name.
    """
    if question not in QUESTIONS:
        raise DataError(f"The notebooks have no exercise called {question!r}. They have {', '.join(QUESTIONS)}.")
    if answer is ...:
        print("Not answered yet.")
        return
    is_right, hint = QUESTIONS[question]
    try:
        with without_warnings():  # a wrong dual is not certified, which the verdict says more plainly
            right = bool(is_right(answer, *given))
    except (TypeError, ValueError, IndexError, SVMQPError) as error:
        print(f"✗ Not yet: {error}\nHint: {hint}")
    else:
        print("✓ Right." if right else f"✗ Not yet.\nHint: {hint}")


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each warning of a ``with`` block as ordinary output, without the file and line that raised it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        print(textwrap.fill(f"{warning.category.__name__}: {warning.message}", _LINE_WIDTH))
