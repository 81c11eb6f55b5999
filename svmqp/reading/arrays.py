"""From the variables of a MATLAB or NumPy file to a data set: which are X and y, and which way round X stands."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import DataError
from svmqp.inputs.labels import listing
from svmqp.reading.columns import ColumnKey, ColumnKeys, Columns, features_by_position
from svmqp.reading.dataset import Dataset, TableOrigin
from svmqp.reading.numeric import matrix_to_dataset
from svmqp.reading.tables import limits
from svmqp.reading.tables.notices import Notices
from svmqp.reading.variables import Variables

# What may follow the X or the y in a variable's name, by preference, as in X_train or ytest.
_TRAINING_ENDS = ("", "train")
_TEST_ENDS = ("test", "val", "")


def read_arrays(
    variables: Variables, label: ColumnKey | None, features: ColumnKeys | None, drop_missing: bool, notices: Notices
) -> Dataset:
    """Read training data. `features` and `label` name variables, or else columns of the matrix."""
    if isinstance(features, str) and features in variables:
        points_name, features = features, None
    else:
        points_name = _points_name(variables, _TRAINING_ENDS)
    X = _as_matrix(variables, points_name)
    if isinstance(label, str) and label in variables:
        label_name: str | None = label
    elif label is None:
        label_name = _label_name(variables, points_name)
        if label_name is None and any(_is_vector(v) for name, v in variables.items() if name != points_name):
            raise DataError(
                f"No variable has a label for each point of {points_name!r}. {_contents(variables)} "
                "Name one with `label`, or give the number of the column that holds the labels.",
                arguments=["label"],
            )
    elif re.fullmatch(r"x?\d+", str(label)):
        label_name = None
    else:
        raise DataError(f"`label` names {label!r}, which is not there. {_contents(variables)}", arguments=["label"])
    _report_choice(variables, points_name, label_name, notices)

    transposed = False
    if label_name is None:
        names = [f"x{j + 1}" for j in range(X.shape[1])]
        target = len(names) - 1 if label is None else Columns(names).one(label, "label")
        if label is None:
            notices.suspect(
                f"No variable holds labels, so the last column of {points_name!r} is the label. "
                "Name another with `label` if that is wrong.",
                arguments=["label"],
            )
        y = _column(X, target)
    else:
        y = _as_labels(variables, label_name)
        X, transposed = _one_point_per_row(X, len(y), points_name, label_name, False, notices)
        names, target = [*(f"x{j + 1}" for j in range(X.shape[1])), label_name], X.shape[1]
    chosen = [j for j in range(len(names)) if j != target] if features is None else Columns(names).several(features)
    if target in chosen or not chosen:
        raise DataError("The features must be one or more columns other than the label.", arguments=["features"])
    origin = TableOrigin(names, False, target, chosen, transposed=transposed)
    rows, feature_names = np.arange(1, len(y) + 1), [names[j] for j in chosen]
    data = matrix_to_dataset(_columns(X, chosen), y, rows, feature_names, origin, drop_missing, notices)
    return replace(data, label_name=names[target])


def read_arrays_like(
    variables: Variables, training: Dataset, origin: TableOrigin, labels: bool, drop_missing: bool, notices: Notices
) -> Dataset:
    """Read test data into the training data's columns, which are matched by position."""
    if training.X.ndim == 1 or origin.categories:
        raise DataError("The training data has columns of text, which a matrix cannot match. Use a table.")
    points_name = _points_name(variables, _TEST_ENDS)
    X, label_name = _as_matrix(variables, points_name), _label_name(variables, points_name)
    _report_choice(variables, points_name, label_name, notices)
    if labels and label_name is not None:
        y = _as_labels(variables, label_name)
        X, _ = _one_point_per_row(X, len(y), points_name, label_name, origin.transposed, notices)
        if X.shape[1] not in (len(origin.names) - 1, len(origin.features)):
            raise DataError(f"{points_name!r} has {X.shape[1]} features, and training has {len(origin.features)}.")
        chosen = features_by_position(X.shape[1], origin, False, notices)
    else:
        if origin.transposed and X.shape[0] == len(origin.names) - 1:
            notices.warn(f"Read each column of {points_name!r} as a point, as in the training data.")
            X = X.T
        chosen = features_by_position(X.shape[1], origin, labels, notices)
        y = _column(X, origin.label) if labels else np.zeros(X.shape[0])
    if origin.has_header:
        notices.warn("Matched the columns by position, because a matrix has no names for them.")
    rows, names = np.arange(1, len(y) + 1), list(training.feature_names)
    return matrix_to_dataset(_columns(X, chosen), y, rows, names, origin, drop_missing, notices, like=training)


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def _is_vector(value: Any) -> bool:
    return value is not None and sum(length > 1 for length in value.shape) == 1


def _contents(variables: Variables) -> str:
    shapes = {name: "objects" if v is None else " × ".join(map(str, v.shape)) or "1" for name, v in variables.items()}
    return f"The file's variables are {listing(f'{name} ({shape})' for name, shape in shapes.items()) or 'none'}."


def _points_name(variables: Variables, ends: tuple[str, ...]) -> str:
    """Return the variable that is called X, or else the only matrix."""
    for end in ends:
        found = [name for name in variables if _key(name) == f"x{end}"]
        if len(found) == 1 or "X" in found:
            return min(found)
    matrices = [name for name, v in variables.items() if v is not None and sum(length > 1 for length in v.shape) > 1]
    if len(matrices) == 1:
        return matrices[0]
    if len(variables) == 1:
        return next(iter(variables))
    raise DataError(
        f"No variable is called X, and none is the only matrix. {_contents(variables)} "
        "Save the points as X and the labels as y, or for training data name them with `features` and `label`.",
        arguments=["features", "label"],
    )


def _label_name(variables: Variables, points_name: str) -> str | None:
    """Return the y that goes with this X, or else the only vector that fits it. None if there is nothing like one."""
    others = {name: value for name, value in variables.items() if name != points_name}
    end, shape = _key(points_name).removeprefix("x"), variables[points_name].shape
    found = [name for name in others if _key(name) == f"y{end}"]
    if not found:
        found = [name for name, v in others.items() if v is None or (_is_vector(v) and max(v.shape) in shape)]
        found = [name for name in found if _key(name) == "y"] or found
    if len(found) > 1:
        raise DataError(f"The labels could be any of {listing(found)}. Name one with `label`.", arguments=["label"])
    return found[0] if found else None


def _report_choice(variables: Variables, points_name: str, label_name: str | None, notices: Notices) -> None:
    used = [points_name] if label_name is None else [points_name, label_name]
    if unread := [name for name in variables if name not in used]:
        notices.suspect(f"Read the variables {listing(used)}, and not {listing(unread)}.")
    elif [_key(name) for name in used] != ["x", "y"]:
        notices.note(f"Read the variables {listing(used)}.")


def _loaded(variables: Variables, name: str) -> Any:
    if variables[name] is None:
        raise DataError(
            f"{name!r} holds Python objects. Loading them could run any code, so they are never unpickled. "
            "Save the array as numbers or strings, with astype(float) or astype(str)."
        )
    return variables[name]


def _as_matrix(variables: Variables, name: str) -> Any:
    """Return a variable as float64 with two dimensions. A vector is one column."""
    X = _loaded(variables, name)
    if X.dtype.kind not in "biuf":
        what = {"c": "complex numbers", "V": "a struct", "O": "a cell array"}.get(X.dtype.kind, "text or dates")
        raise DataError(f"{name!r} holds {what}, but the points must be a matrix of real numbers.")
    if X.ndim not in (1, 2) or 0 in X.shape:
        raise DataError(f"{name!r} has the shape {X.shape}. Reshape it into a matrix with one point per row.")
    if not sp.issparse(X):
        limits.enforce(X.size, limits.CELLS, "cells")
        return X.reshape(len(X), -1).astype(np.float64)
    limits.enforce(max(X.shape), limits.LINES, "rows or columns")
    try:
        X.check_format(full_check=True)
    except ValueError as error:
        raise DataError(f"The sparse matrix {name!r} is damaged ({error}). Download or save it again.") from None
    return X.astype(np.float64)


def _as_labels(variables: Variables, name: str) -> np.ndarray:
    """Return a variable as a vector of numbers, truth values or strings."""
    y = _loaded(variables, name)
    if sum(length > 1 for length in y.shape) > 1:
        raise DataError(
            f"{name!r} has the shape {y.shape}, as multi-label or one-hot targets do. An SVM takes one label for "
            "each row. Save one column of it, or the number of each row's class."
        )
    y = (_as_matrix(variables, name).toarray() if sp.issparse(y) else y).ravel()
    if y.dtype == object and all(isinstance(cell, np.ndarray) and cell.size <= 1 for cell in y):  # a cell array
        y = np.array([cell.item() if cell.size else "" for cell in y])
    if y.dtype.kind in "SU":
        cells = (cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in y.tolist())
        return np.array([cell.strip() for cell in cells], dtype=object)
    if y.dtype.kind not in "biuf":
        raise DataError(f"{name!r} holds neither real numbers nor text, so it cannot be the labels.")
    if y.dtype.kind == "f":
        return y.astype(np.float64)
    return y.astype(np.int64) if y.dtype.kind != "b" and np.can_cast(y.dtype, np.int64) else y


def _one_point_per_row(
    X: Any, count: int, points_name: str, label_name: str, usually_transposed: bool, notices: Notices
) -> tuple[Any, bool]:
    """Return X with `count` rows, and whether it had to be transposed."""
    if count not in X.shape:
        raise DataError(
            f"{points_name!r} is {X.shape[0]} × {X.shape[1]}, but {label_name!r} has {count} labels. "
            "There must be one label for each point."
        )
    transposed = usually_transposed if X.shape == (count, count) else X.shape[0] != count
    if transposed:
        notices.warn(f"Read each column of {points_name!r} as a point, since {label_name!r} has {count:,} labels.")
    elif X.shape == (count, count) and abs(X - X.T).max() > 0:
        notices.warn(f"{points_name!r} is square, so it could stand either way round. Each row was read as a point.")
    return (X.T if transposed else X), transposed


def _columns(X: Any, chosen: list[int]) -> Any:
    return sp.csr_matrix(X)[:, chosen] if sp.issparse(X) else np.ascontiguousarray(X[:, chosen])


def _column(X: Any, j: int) -> np.ndarray:
    return sp.csr_matrix(X)[:, j].toarray().ravel() if sp.issparse(X) else X[:, j]
