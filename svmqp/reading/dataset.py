"""What reading gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.storage import Stored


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
class Dataset(Stored):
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

    @property
    def origin(self) -> TableOrigin | LibsvmOrigin:
        """Where the data stood in its file. Built-in data counts as a table with a header and the label last."""
        count = len(self.feature_names)
        return self._origin or TableOrigin([*self.feature_names, self.label_name], True, count, list(range(count)))

    def __repr__(self) -> str:
        return f"<Dataset: {len(self.y):,} rows, {len(self.feature_names):,} features, label {self.label_name!r}>"
