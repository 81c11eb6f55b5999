"""From a table and a choice of its columns to a data set."""

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import listing
from svmqp.reading import targets
from svmqp.reading.dataset import Dataset, TableOrigin
from svmqp.reading.holes import complete_rows
from svmqp.reading.tables.cells import HOLES, JOIN, AmbiguousNumberError, find_decimal_mark, is_number
from svmqp.reading.tables.matrix import parse_features
from svmqp.reading.tables.notices import Notices
from svmqp.reading.tables.table import Table

_FEWEST_COUNTED = 20  # in fewer rows, a feature such as 1, 2, 3 may well be a made-up example


def table_to_dataset(
    table: Table,
    label: int,
    features: list[int],
    notices: Notices,
    *,
    text: bool,
    drop_missing: bool,
    decimal: str | None,
    usual_decimal: str | None = None,
    label_by_default: bool = False,
) -> Dataset:
    """Convert the chosen columns. `usual_decimal` settles numbers that the table itself leaves in doubt."""
    names = [table.names[j] for j in features]
    label_name = table.names[label] if table.has_header else "label"
    rows, labels, lines = table.select(features), table.select([label]), np.array(table.lines)
    no_label = targets.find_holes(labels)
    if decimal is None:
        numeric = [] if text else [rows]
        if all(map(is_number, {cell for cell, hole in zip(labels, no_label, strict=True) if not hole})):
            numeric.append(labels)
        decimal = _decimal_mark(table, numeric, usual_decimal)
    if text:
        if len(features) != 1:
            raise DataError(
                f"A string kernel (text=True) takes one column of text, but there are {len(names)}: "
                f"{listing(names)}. Choose one with `features`.",
                arguments=["text=True", "features"],
            )
        X = np.array(rows, dtype=object)
        missing = np.array([[row.lower() in HOLES] for row in rows])
    else:
        default_label = table.names[label] if label_by_default else None
        X = parse_features(rows, table.lines, names, decimal or ".", default_label, notices)
        missing = np.isnan(X)
    holes: dict[str, np.ndarray] = {}
    columns = [(names[j], missing[:, j]) for j in np.flatnonzero(missing.any(axis=0))]
    for name, column in [*columns, (label_name, no_label)]:
        if column.any():  # two columns may share a name
            holes[name] = np.union1d(holes.get(name, np.empty(0, dtype=int)), np.flatnonzero(column))
    keep = complete_rows(holes, lines, drop_missing, notices)
    if holes:
        X, lines, labels = X[keep], lines[keep], [cell for cell, kept in zip(labels, keep, strict=True) if kept]
    y = targets.parse_labels(labels, lines, label_name, decimal or ".", notices)
    origin = TableOrigin(table.names, table.has_header, label, features, decimal)
    return Dataset(X, y, names, label_name, lines, notices.all, origin)


def _decimal_mark(table: Table, columns: list[list[str]], usual: str | None) -> str | None:
    """Ask the columns in use, and if they leave it open, the whole table."""
    if not columns:
        return None
    try:
        rows = list(map(JOIN.join, zip(*columns, strict=True)))
        mark = find_decimal_mark(rows, table.lines, table.doubt_points or usual == ",")
    except AmbiguousNumberError as doubt:
        try:
            mark = find_decimal_mark(table.rows, table.lines, doubt_points=True)
        except AmbiguousNumberError:
            mark = usual
        except DataError:
            mark = None
        if mark is None:
            raise DataError(str(doubt), arguments=doubt.arguments) from None
    return mark


def warn_of_row_numbers(data: Dataset, notices: Notices) -> None:
    """Point out a first feature that only counts the rows. In a file sorted by class it gives the label away."""
    if data.X.ndim == 2 and len(data.y) >= _FEWEST_COUNTED and data.X.shape[1] > 1:
        steps = np.diff(data.X[:, 0])
        if data.X[0, 0] in (0, 1) and np.all((steps == 1) | (steps == np.diff(data.lines))):
            notices.warn(
                f"The feature {data.feature_names[0]!r} only counts the rows. "
                "If it is an identifier, leave it out with `features`.",
                arguments=["features"],
            )
