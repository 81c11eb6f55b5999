"""What reading gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.errors import warn


@dataclass(frozen=True)
class TableOrigin:
    """Where in a table the data stood, so that a test file can be read in the same way."""

    names: list[str]
    has_header: bool
    label: int
    features: list[int]
    decimal: str | None = None


@dataclass(frozen=True)
class LibsvmOrigin:
    """Which indices a LIBSVM file used, and which columns were kept (None for all)."""

    first_index: int
    width: int
    features: list[int] | None


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Points and their labels, one point per row.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_matrix of shape (n, d)
        Finite float64 features. Only a large, mostly zero LIBSVM file gives a sparse matrix.
        With ``text=True`` it is an object array of n strings.
    y : ndarray of shape (n,)
        Integers, floats, booleans or strings, as the file has them.
    feature_names : list of str
        The header's names, or ``x1``, ``x2``, … by the file's column number or LIBSVM index.
    label_name : str
    lines : ndarray of int, shape (n,)
        The line of the file, or the row of the sheet, on which each point starts. The first is 1.
    notices : list of str
        What was skipped, merged, dropped or interpreted.
    """

    X: Any
    y: np.ndarray
    feature_names: list[str]
    label_name: str
    lines: np.ndarray
    notices: list[str] = field(default_factory=list)
    _origin: TableOrigin | LibsvmOrigin | None = None

    def __repr__(self) -> str:
        return f"<Dataset: {len(self.y):,} rows, {len(self.feature_names):,} features, label {self.label_name!r}>"


class Notices:
    """Remarks gathered while reading. The warnings among them wait until the read has succeeded."""

    def __init__(self) -> None:
        self.all: list[str] = []
        self._warnings: list[str] = []

    def note(self, message: str) -> None:
        """Record something that leaves the data as its author meant it."""
        self.all.append(message)

    def warn(self, message: str) -> None:
        """Record something that changes the data, or may not be what its author meant."""
        self.all.append(message)
        self._warnings.append(message)

    def issue_warnings(self) -> None:
        """Send the warnings out."""
        for message in self._warnings:
            warn(message)


def name_lines(lines: Any, most: int = 5) -> str:
    """Return ``line 4`` or ``lines 4, 9 and 12 more`` for a message."""
    shown = ", ".join(str(line) for line in lines[:most])
    more = f" and {len(lines) - most:,} more" if len(lines) > most else ""
    return f"line{'s' if len(lines) > 1 else ''} {shown}{more}"
