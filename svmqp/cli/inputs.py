"""Load the command's data, and shape it as the flags ask."""

import warnings
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from svmqp.cli.arguments import with_flags
from svmqp.errors import DataError, DataWarning
from svmqp.inputs.labels import label_text, listing, one_against_rest
from svmqp.numerics.arrays import Array
from svmqp.reading import BUILTIN_NAMES, Dataset, builtin, read_data, read_like
from svmqp.reading.columns import Columns


@dataclass
class LoadedData:
    """The training rows and any test rows, ready for an SVM."""

    X: Any
    y: Array
    test_X: Any = None
    test_y: Array | None = None
    notices: list[str] = field(default_factory=list)


def load(args: Namespace) -> LoadedData:
    """Read the training data and any test data, and apply --scale and --positive to both."""
    name = args.data.lower().replace("_", "-")
    is_builtin = name in BUILTIN_NAMES and not Path(args.data).is_file()
    if not is_builtin:
        if not Path(args.data).expanduser().exists():
            raise DataError(f"There is no file {args.data!r}. Give a file, or one of: {', '.join(BUILTIN_NAMES)}.")
        training = _read_training_file(args)
    elif args.label:
        raise DataError(f"--label chooses a column of a file, and {name} is built in.")
    else:
        training = _some_features(builtin(name), args.features)
    sets = [training]
    if args.test:
        sets.append(read_like(args.test, training, **_file_options(args)))

    points, labels = [data.X for data in sets], [data.y for data in sets]
    notices = list(training.notices)
    if args.scale:
        if args.kernel in ("spectrum", "precomputed", "chi2", "intersection"):
            raise DataError(f"--scale centres and scales real features, which the {args.kernel} kernel cannot take.")
        sparse = sp.issparse(training.X)
        scaler = StandardScaler(with_mean=not sparse).fit(training.X)
        points = [scaler.transform(X if sparse or not sp.issparse(X) else X.toarray()) for X in points]
        training = replace(training, feature_names=[f"{name}, standardized" for name in training.feature_names])
        uncentred = " They are sparse, so they were not centred." if sparse else ""
        notices.append(f"The features were standardized by the training rows.{uncentred}")
    if args.positive is not None:
        labels = _against_the_rest(labels, args.positive)
    classes, counts = np.unique(labels[0], return_counts=True)
    if len(classes) > 2:
        lonely = classes[counts == 1]
        doubt = f" Only one row has {listing(lonely)}: is it a slip?" if len(lonely) else ""
        notices.append(
            f"The {len(classes)} classes of {training.label_name!r} were solved as one problem. --positive takes one "
            f"against the rest.{doubt}"
        )
    loaded = LoadedData(_named(points[0], training, not is_builtin), labels[0], notices=notices)
    if args.test:
        loaded.test_X, loaded.test_y = points[1], labels[1]
        loaded.notices += [f"In the test file: {notice}" for notice in sets[1].notices]
    return loaded


def _file_options(args: Namespace) -> dict[str, Any]:
    return {"drop_missing": args.drop_missing, "header": args.header, "decimal": args.decimal}


def _read_training_file(args: Namespace) -> Dataset:
    """Read the file, and add flags to the notices whose warnings name arguments."""
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        text = args.kernel == "spectrum"
        data = read_data(args.data, args.label, features=args.features, text=text, **_file_options(args))
    arguments = {str(item.message): item.message.arguments for item in caught if isinstance(item.message, DataWarning)}
    return replace(data, notices=[with_flags(notice, arguments.get(notice, ())) for notice in data.notices])


def _some_features(data: Dataset, features: str | None) -> Dataset:
    chosen = list(range(len(data.feature_names))) if features is None else Columns(data.feature_names).several(features)
    return replace(data, X=data.X[:, chosen], feature_names=[data.feature_names[j] for j in chosen])


class _Side(str):
    """A label that sorts by its side, so that the chosen class is +1 whatever its name."""

    positive = False

    def __lt__(self, other: Any) -> bool:
        return self.positive < other.positive

    def __gt__(self, other: Any) -> bool:
        return self.positive > other.positive


def _against_the_rest(labels: list[Array], positive: str) -> list[Array]:
    chosen, name = one_against_rest(labels[0], positive)
    others = np.unique(labels[0][~chosen])
    sides = np.array([_Side(label_text(others[0]) if len(others) == 1 else f"not {name}"), _Side(name)], dtype=object)
    sides[1].positive = True
    positive_label = labels[0][chosen][0]
    return [sides[(y == positive_label).astype(int)] for y in labels]


def _named(X: Any, data: Dataset, from_file: bool) -> Any:
    """Attach the column names and line numbers, for the report and the plot."""
    if sp.issparse(X):
        return X
    index = pd.Index(data.lines, name="line") if from_file else None
    return pd.DataFrame(X, index, data.feature_names, copy=False)
