"""The two ways in: a training file, and a test file that must match it."""

import os
from dataclasses import replace
from pathlib import Path

from svmqp.errors import DataError, TooLargeError
from svmqp.inputs.labels import spelling_key
from svmqp.reading import columns, libsvm
from svmqp.reading.dataset import Dataset, LibsvmOrigin, TableOrigin
from svmqp.reading.tables import source
from svmqp.reading.tables.delimited import read_delimited
from svmqp.reading.tables.grid import Grid
from svmqp.reading.tables.notices import Notices
from svmqp.reading.tables.table import find_table
from svmqp.reading.tables.workbook import read_workbook
from svmqp.reading.tabular import table_to_dataset, warn_of_row_numbers
from svmqp.reading.targets import align_labels


def read_data(
    path: str | os.PathLike[str],
    label: columns.ColumnKey | None = None,
    *,
    features: columns.ColumnKeys | None = None,
    drop_missing: bool = False,
    text: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
) -> Dataset:
    """Read points and labels from a table (delimited text or .xlsx) or from LIBSVM text.

    The format, compression, encoding, separator, header and decimal mark are found from the content.

    Parameters
    ----------
    path : str or path-like
    label : str or int, optional
        The label column's name, in any letter case, or its number from 1. By default, the last column.
    features : list of str or int, or str, optional
        The feature columns' names or numbers, or one string such as ``"mass, length"`` or ``"2,5-8"``.
        By default, every other column except an unnamed row index.
    drop_missing : bool, default False
        Leave out the rows that lack a feature or the label, where the default is to refuse the file.
    text : bool, default False
        Keep the one feature column as strings, for a string kernel.
    header : bool, optional
        Whether the table's first row names its columns. Needed only when an error asks for it.
    decimal : {".", ","}, optional
        A table's decimal mark. Needed only when an error asks for it.

    Returns
    -------
    Dataset
        With ``X``, ``y``, ``feature_names``, ``label_name``, ``lines`` and ``notices``.

    Raises
    ------
    DataError
        If the file cannot be read without guessing. The message names the cause, the place and the remedy.
    TooLargeError
        If the file is past a size limit, such as 256 MiB once unpacked.

    Warns
    -----
    DataWarning
        When rows were dropped, labels were merged, or the file may not mean what was read.
    """
    with _FileContext(path) as notices:
        content = _open(path, header, decimal, notices)
        if isinstance(content, Grid):
            expected = [spelling_key(label)] if isinstance(label, str) else []
            table = find_table(content, header, expected, drop_missing, notices)
            target, chosen = columns.choose(table, label, features, notices)
            data = table_to_dataset(
                table,
                target,
                chosen,
                notices,
                text=text,
                drop_missing=drop_missing,
                decimal=decimal,
                label_by_default=label is None,
            )
            if features is None:
                warn_of_row_numbers(data, notices)
            return data
        if text:
            raise DataError(
                "A string kernel (text=True) needs a table with a column of text, but this is LIBSVM text.",
                arguments=["text=True"],
            )
        if label is not None and spelling_key(str(label)) != "label":
            raise DataError(
                "This is LIBSVM text, whose label starts each line. Leave out `label`.", arguments=["label"]
            )
        return libsvm.read_libsvm(content, features, drop_missing, notices)


def read_like(
    path: str | os.PathLike[str],
    training: Dataset,
    *,
    drop_missing: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
) -> Dataset:
    """Read a test file into the columns and labels of the training data.

    Table columns are matched by name, or by position where a header is lacking. A narrower LIBSVM file is padded
    with zeros, and a wider one is cut with a warning.

    Parameters
    ----------
    path : str or path-like
    training : Dataset
        What `read_data` or `builtin` returned.
    drop_missing, header, decimal
        As for `read_data`.

    Returns
    -------
    Dataset
        With the training data's features in their order, and labels in its spelling and type.

    Raises
    ------
    DataError
        As for `read_data`, and if a training column is absent or the two classes are coded differently.
    """
    origin = training.origin
    with _FileContext(path) as notices:
        content = _open(path, header, decimal, notices)
        if isinstance(content, Grid) and isinstance(origin, TableOrigin):
            expected = [spelling_key(origin.names[j]) for j in [origin.label, *origin.features] if origin.has_header]
            table = find_table(content, header, expected, drop_missing, notices)
            data = table_to_dataset(
                table,
                *columns.choose_like(table, origin, notices),
                notices,
                text=training.X.ndim == 1,
                drop_missing=drop_missing,
                decimal=decimal,
                usual_decimal=origin.decimal,
            )
        elif isinstance(content, list) and isinstance(origin, LibsvmOrigin):
            data = libsvm.read_libsvm_like(content, training, origin, drop_missing, notices)
        else:
            raise DataError("Of the training and test data, one is a table and one is LIBSVM text. Use one format.")
        y = align_labels(data.y, data.lines, training.y, notices)
        return replace(data, y=y, feature_names=list(training.feature_names), label_name=training.label_name)


class _FileContext:
    """Puts the file's name before any refusal, and issues the warnings of a read that succeeds.

    A class, since contextlib's frame would take the place of the caller's line in the warnings.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise DataError(f"Expected a path, not a {type(path).__name__}. Arrays and frames go straight to SVM.")
        self.path, self.notices = os.fspath(path), Notices()

    def __enter__(self) -> Notices:
        return self.notices

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.notices.issue_warnings()
        elif isinstance(error, DataError | TooLargeError):
            error.args = (f"{self.path}: {error}",)


def _open(path: str | os.PathLike[str], header: bool | None, decimal: str | None, notices: Notices) -> Grid | list[str]:
    """Return a table's cells, or the lines of LIBSVM text."""
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.", arguments=["decimal"])
    if not (header is None or isinstance(header, bool)):  # in pandas, header=0 means the opposite of False
        raise DataError(f"header must be True, False or None, not {header!r}.")
    data = source.read_bytes(Path(os.path.expanduser(path)))
    if data.startswith(source.ZIP):
        return read_workbook(data, decimal or ".", notices)
    lines = source.decode_lines(data, notices)
    del data
    return lines if libsvm.is_libsvm(lines) else read_delimited(lines, notices)
