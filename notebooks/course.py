"""Two helpers for the notebooks: one marks an exercise, and one shows warnings as plain text."""

import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np


def check(answer: Any, expected: Any, hint: str) -> None:
    """Say whether an exercise is right.

    Parameters
    ----------
    answer : object
        The student's answer, or ``...`` while there is none.
    expected : object or callable
        The right answer, or a function that tells whether an answer is right. Floats match to six digits, and
        fractions exactly.
    hint : str
        Shown until the answer is right.
    """
    if answer is ... or answer is None:
        print(f"Not answered yet. Hint: {hint}")
        return
    judge: Callable[[Any], Any] = expected if callable(expected) else lambda given: _matches(given, expected)
    try:
        right = bool(judge(answer))
    except (TypeError, ValueError, IndexError) as error:
        print(f"✗ Not yet: {error} Hint: {hint}")
    else:
        print("✓ Right." if right else f"✗ Not yet. Hint: {hint}")


def _matches(answer: Any, expected: Any) -> bool:
    given, wanted = np.asarray(answer), np.asarray(expected)
    if given.shape != wanted.shape:
        raise ValueError(f"your answer has shape {given.shape}, and the right one has shape {wanted.shape}.")
    if wanted.dtype.kind == "U" or isinstance(wanted.flat[0], Fraction):
        return bool(np.all(given == wanted))
    return bool(np.abs(given - wanted).max() <= 1e-6 * (np.abs(wanted).max() or 1))


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each warning of a block as ordinary output, without the file and line that raised it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        print(textwrap.fill(f"{warning.category.__name__}: {warning.message}", 110))
