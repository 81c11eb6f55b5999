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
from svmqp.reading.numeric import matrix_to_dataset
from svmqp.reading.tables import limits
from svmqp.reading.tables.cells import is_number
from svmqp.reading.tables.notices import Notices, name_lines

_PEEK_LINES, _PEEK_CHARACTERS = 1000, 1000  # how far down and across a file its format is looked for
_QUOTED_DIGITS, _QUOTED_CAUSE = 30, 100  # characters that a message repeats of an index, and of scikit-learn's error
_PAIR = re.compile(r"(qid|[-+]?\d+):[^:]*")
_PADDED_COLON = re.compile(r"(?<=\d)\s*:\s*(?=[-+−.\d])")  # from printing in columns of fixed width
_SEVERAL_LABELS = re.compile(r"\s*[-+]?\d+(\s*,\s*[-+]?\d+)+,?(\s+\d+:\s*[-+.\deE]+(?!\S)){1,2}")
_LABEL = re.compile(r"^\s*([^\s:#]++(?!\s*:))?")
_TEST_SERIAL = re.compile(r"\s0\s*:\s*\S+")  # LIBSVM lets a test row have anything there, even a question mark
_SYMMETRY = 1e-4  # loose enough for a matrix that was printed with few digits


def is_libsvm(lines: list[str]) -> bool:
    """Say whether the first line that has more than a label goes on with ``index:value``."""
    for line in lines[:_PEEK_LINES]:
        if (found := _SEVERAL_LABELS.match(line[:_PEEK_CHARACTERS])) and found[0].count(":") == 2:
            return True
    starts = (_unpadded(line[:_PEEK_CHARACTERS].partition("#")[0]) for line in lines)
    rows = (tokens for start in starts if (tokens := start.split()[:3]))
    for first, *rest in islice(rows, _PEEK_LINES):
        if not rest and is_number(first):
            continue  # a point whose features are all zero
        if not rest or not _PAIR.fullmatch(rest[0]):
            return False
        if len(rest) == 2 and _PAIR.fullmatch(rest[1]):
            return True
        return is_number(first) and "," not in rest[0]  # one pair could also be a time of day in a table
    return False


def _unpadded(row: str) -> str:
    is_padded = ": " in row or " :" in row or ":\t" in row  # far quicker than the pattern, and seldom true
    return _PADDED_COLON.sub(":", row) if is_padded else row


def with_blank_labels(lines: list[str]) -> list[str]:
    """Give each row the label 0, whether it has a label, a placeholder such as ``?``, or none."""
    if not any(":" in line for line in lines[:_PEEK_LINES]):
        return lines
    return [_LABEL.sub("0 ", line, count=1) if line.partition("#")[0].strip() else line for line in lines]


def read_libsvm(
    lines: list[str], features: ColumnKeys | None, precomputed: bool, drop_missing: bool, notices: Notices
) -> Dataset:
    """Read a training file. Its indices start at 1, unless it has an index 0."""
    X, y, numbers = _parse(lines)
    first = 0 if X.indices.min() == 0 else 1
    if first == 0 and precomputed and not _is_gram_matrix(X):
        if features is not None:
            raise DataError(
                "A precomputed kernel has no features to choose. Leave out `features`.", arguments=["features"]
            )
        serials = _serial_numbers(X, numbers)
        X.resize(len(y), max(X.shape[1], max(serials) + 1))  # a last column of zeros need not be written
        origin = LibsvmOrigin(1, X.shape[1] - 1, [serial - 1 for serial in serials], has_serials=True)
        names = [f"x{serial}" for serial in serials]
        return matrix_to_dataset(X[:, serials], y, numbers, names, origin, drop_missing, notices)
    if first == 0:
        if len(y) > 2 and np.array_equal(X[:, 0].toarray().ravel(), np.arange(1, len(y) + 1)) and not precomputed:
            notices.warn(
                "Index 0 counts the rows, as in LIBSVM's precomputed kernels, but it was read as a feature. "
                "For a kernel, pass precomputed=True.",
                arguments=["precomputed=True"],
            )
        else:
            notices.note("The file has an index 0, so its indices were read as starting at 0.")
    X = X[:, first:]
    names = [f"x{index}" for index in range(first, first + X.shape[1])]
    origin = LibsvmOrigin(first, len(names), None if features is None else Columns(names).several(features))
    if origin.features is not None:
        X, names = X[:, origin.features], [names[j] for j in origin.features]
    return matrix_to_dataset(X, y, numbers, names, origin, drop_missing, notices)


def _is_gram_matrix(X: Any) -> bool:
    """Say whether index 0 is the first column of a square, symmetric matrix, and so no serial number."""
    return X.shape[0] == X.shape[1] and np.allclose(X[0].toarray(), X[:, 0].toarray().T, rtol=_SYMMETRY, atol=_SYMMETRY)


def _serial_numbers(X: Any, numbers: np.ndarray) -> list[int]:
    """Return index 0 of a precomputed kernel, which says in which column each row's own point stands."""
    serials = X[:, 0].toarray().ravel()
    last = max(X.shape[1] - 1, len(serials))
    is_first_use = np.zeros(len(serials), dtype=bool)
    is_first_use[np.unique(serials, return_index=True)[1]] = True
    valid = is_first_use & np.isin(serials, np.arange(1, last + 1))
    if not valid.all():
        raise DataError(
            f"In a precomputed kernel, index 0 is a serial number from 1 to {last:,} that no other row has. "
            f"That is not so on {name_lines(numbers[~valid])}."
        )
    return serials.astype(int).tolist()


def read_libsvm_like(
    lines: list[str], training: Dataset, origin: LibsvmOrigin, drop_missing: bool, notices: Notices
) -> Dataset:
    """Read a test file into the training file's columns."""
    if origin.has_serials:
        lines = [_TEST_SERIAL.sub(" ", line, count=1) for line in lines]
    X, y, numbers = _parse(lines)
    first, end = origin.first_index, origin.first_index + origin.width
    if X.indices.min() < first:
        raise DataError(
            f"Line {numbers[_rows_of(X, X.indices == 0)[0]]} has an index 0, but the training file's indices start "
            "at 1. Number the features alike in both files."
        )
    if origin.has_serials and X.shape[1] != end:
        notices.warn(
            f"The kernel values end at index {X.shape[1] - 1}, and in the training file at {end - 1}. "
            "Each row needs its kernel with every training point. Those that are absent were taken as 0."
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
    return matrix_to_dataset(X, y, numbers, list(training.feature_names), origin, drop_missing, notices, like=training)


def _parse(lines: list[str]) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return a CSR matrix whose columns are the file's own indices, the labels, and each row's line."""
    content = [line.partition("#")[0].strip() for line in lines]
    numbers = np.flatnonzero(np.fromiter(map(bool, content), dtype=bool)) + 1
    rows = [_unpadded(row.replace("−", "-").replace("\u00a0", " ")) for row in content if row]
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
    """Name the line that scikit-learn refused. Its message does not say which, so bisection finds it."""
    for row, line in zip(rows, numbers, strict=True):
        if _SEVERAL_LABELS.match(row[:_PEEK_CHARACTERS]):
            return DataError(
                f"Line {line} ({listing([row])}) has several labels, so this is a multi-label file. An SVM takes one "
                "label for each row. Write a file for each label, with 1 in the rows that have it and -1 in the rest."
            )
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
