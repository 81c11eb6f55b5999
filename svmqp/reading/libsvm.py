"""LIBSVM text, ``label index:value …``, through scikit-learn's reader."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np

from svmqp.errors import DataError, TooLargeError
from svmqp.inputs.labels import listing
from svmqp.reading.columns import ColumnKeys, Columns
from svmqp.reading.dataset import Dataset, LibsvmOrigin
from svmqp.reading.holes import complete_rows
from svmqp.reading.tables import limits
from svmqp.reading.tables.cells import is_number
from svmqp.reading.tables.notices import Notices, name_lines
from svmqp.reading.targets import whole_if_possible

DENSE_CELLS = 2**24  # 128 MiB as float64
_SPARSE_COST = 1.5  # a stored entry takes 12 bytes, and a dense cell 8
_PEEK_LINES, _PEEK_CHARACTERS = 1000, 1000  # how far down and across a file its format is looked for
_QUOTED_DIGITS, _QUOTED_CAUSE = 30, 100  # characters that a message repeats of an index, and of scikit-learn's error
_PAIR = re.compile(r"(qid|[-+]?\d+):[^:]*")


def is_libsvm(lines: list[str]) -> bool:
    """Say whether the first line that has more than a label goes on with ``index:value``."""
    rows = (tokens for line in lines if (tokens := line[:_PEEK_CHARACTERS].partition("#")[0].split()[:3]))
    for first, *rest in islice(rows, _PEEK_LINES):
        if not rest and is_number(first):
            continue  # a point whose features are all zero
        if not rest or not _PAIR.fullmatch(rest[0]):
            return False
        if len(rest) == 2 and _PAIR.fullmatch(rest[1]):
            return True
        return is_number(first) and "," not in rest[0]  # one pair could also be a time of day in a table
    return False


def read_libsvm(lines: list[str], features: ColumnKeys | None, drop_missing: bool, notices: Notices) -> Dataset:
    """Read a training file. Its indices start at 1, unless it has an index 0."""
    X, y, numbers = _parse(lines)
    first = 0 if X.indices.min() == 0 else 1
    if first == 0:
        if len(y) > 2 and np.array_equal(X[:, 0].toarray().ravel(), np.arange(1, len(y) + 1)):
            notices.warn("Index 0 counts the rows, as in LIBSVM's precomputed kernels, but it was read as a feature.")
        else:
            notices.note("The file has an index 0, so its indices were read as starting at 0.")
    X = X[:, first:]
    names = [f"x{index}" for index in range(first, first + X.shape[1])]
    origin = LibsvmOrigin(first, len(names), None if features is None else Columns(names).several(features))
    if origin.features is not None:
        X, names = X[:, origin.features], [names[j] for j in origin.features]
    cells = X.shape[0] * X.shape[1]
    dense = cells <= max(DENSE_CELLS, _SPARSE_COST * X.nnz)
    return _finish(X, y, numbers, names, origin, dense, drop_missing, notices)


def read_libsvm_like(
    lines: list[str], training: Dataset, origin: LibsvmOrigin, drop_missing: bool, notices: Notices
) -> Dataset:
    """Read a test file into the training file's columns."""
    X, y, numbers = _parse(lines)
    first, end = origin.first_index, origin.first_index + origin.width
    if X.indices.min() < first:
        raise DataError(
            f"Line {numbers[_rows_of(X, X.indices == 0)[0]]} has an index 0, but the training file's indices start "
            "at 1. Number the features alike in both files."
        )
    beyond = (X.indices >= end) & (X.data != 0)
    if beyond.any() and origin.features is None:
        notices.warn(
            f"Left out the index {listing(np.unique(X.indices[beyond]))} on {name_lines(numbers[_rows_of(X, beyond)])},"
            f" because the training file ends at {end - 1}. Linear and polynomial scores are unchanged, but distances"
            f" (RBF) are not. To keep them, add {X.shape[1] - 1}:0 to the end of a training line."
        )
    X.resize(len(y), end)
    X = X[:, first:] if origin.features is None else X[:, first:][:, origin.features]
    dense = isinstance(training.X, np.ndarray) and X.shape[0] * X.shape[1] <= limits.CELLS
    return _finish(X, y, numbers, list(training.feature_names), origin, dense, drop_missing, notices)


def _parse(lines: list[str]) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return a CSR matrix whose columns are the file's own indices, the labels, and each row's line."""
    content = [line.partition("#")[0].strip() for line in lines]
    numbers = np.flatnonzero(np.fromiter(map(bool, content), dtype=bool)) + 1
    rows = [row.replace("−", "-").replace("\u00a0", " ") for row in content if row]
    long_index = re.compile(rf"\+?0*(\d{{{len(str(limits.LIBSVM_INDEX))},}}):")
    for row, line in zip(rows, numbers, strict=True):
        last = row.rsplit(maxsplit=1)[-1]  # indices ascend, or the parser refuses the line
        if (found := long_index.match(last)) and float(found[1]) > limits.LIBSVM_INDEX:
            raise TooLargeError(
                f"Line {line} has the index {found[1][:_QUOTED_DIGITS]}, and the limit is {limits.LIBSVM_INDEX:,}. "
                "Number the features consecutively."
            )
    try:
        X, y = _load(rows)
    except (ValueError, OverflowError):
        raise _first_fault(rows, numbers) from None
    if X.nnz == 0:
        raise DataError("No line has a feature. Each must read `label index:value index:value …`.")
    return X, y, numbers


def _load(rows: list[str]) -> tuple[Any, np.ndarray]:
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)
    return sparse.csr_matrix(X), y


def _first_fault(rows: list[str], numbers: np.ndarray) -> DataError:
    """Find by bisection the line that scikit-learn refused, since its message does not say."""
    low, high, cause = 0, len(rows), ""
    while True:
        middle = (low + high + 1) // 2
        try:
            _load(rows[low:middle])
            low = middle
        except (ValueError, OverflowError) as error:
            high, cause = middle, str(error).rstrip(".").replace(": b'", ": '")[:_QUOTED_CAUSE]
            if high - low == 1:
                break
    if "unpack" in cause:
        cause = "an entry has no colon"
    return DataError(
        f"Line {numbers[low]} ({listing([rows[low]])}) is not LIBSVM text: {cause}. "
        "Each line must read `label index:value index:value …`, all numbers, with the indices ascending."
    )


def _rows_of(X: Any, entries: np.ndarray) -> np.ndarray:
    """Return the rows that hold the marked stored entries."""
    return np.unique(np.searchsorted(X.indptr, np.flatnonzero(entries), side="right") - 1)


def _finish(
    X: Any,
    y: np.ndarray,
    numbers: np.ndarray,
    names: list[str],
    origin: LibsvmOrigin,
    dense: bool,
    drop_missing: bool,
    notices: Notices,
) -> Dataset:
    infinite = np.union1d(_rows_of(X, np.isinf(X.data)), np.flatnonzero(np.isinf(y)))
    if infinite.size:
        raise DataError(f"There is an infinite value on {name_lines(numbers[infinite])}. Values must be finite.")
    holes: dict[str, list[int]] = {"label": np.flatnonzero(np.isnan(y)).tolist()} if np.isnan(y).any() else {}
    entries = np.flatnonzero(np.isnan(X.data))
    for column, row in zip(X.indices[entries], np.searchsorted(X.indptr, entries, side="right") - 1, strict=True):
        holes.setdefault(names[column], []).append(row)
    keep = complete_rows({name: np.array(rows) for name, rows in holes.items()}, numbers, drop_missing, notices)
    if holes:
        X, y, numbers = X[keep], y[keep], numbers[keep]
    if dense:
        X = X.toarray()
    else:
        X.eliminate_zeros()
        X.sort_indices()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Dataset(X, whole_if_possible(y), names, "label", numbers, notices.all, origin)
