"""Point out a feature that only identifies the rows. It drowns the others, or in a sorted file gives the label away."""

import re

import numpy as np

from svmqp.reading.dataset import Dataset
from svmqp.reading.tables.notices import Notices

_NAME = re.compile(
    r"(.* )?(id|identifier|uid|pid)( (no|nr|num|number))?|id .*|index|idx|no|nr|row ?(id|names?)?|serial|unnamed 0"
    r"|(row|sample|serial|case|record|patient|subject|sl|sr|s)( code)? ?(id|no|nr|num|number|code)"
)
_FEWEST_ROWS = 20  # in fewer, a feature such as 1, 2, 3 may well be a made-up example
_DISTINCT_SHARE = 0.9  # not 1, since a patient may be examined twice
_CODE_SIZE = 100  # how many times larger than every other feature a column must be to pass for a code


def warn_of_identifiers(data: Dataset, has_header: bool, notices: Notices) -> None:
    """Warn of each column of whole numbers that is named like an identifier, and of a first one that acts like one."""
    if data.X.ndim != 2 or data.X.shape[1] < 2:
        return
    is_indicator = data.is_indicator
    for j, name in enumerate(data.feature_names):
        if is_indicator[j]:
            continue
        if j == 0 and _counts_the_rows(data):
            sign = "only counts the rows"
        elif _NAME.fullmatch(_words(name)) and _is_whole(data.X[:, j]) and len(np.unique(data.X[:, j])) > 2:
            sign = "is named like an identifier"
        elif j == 0 and not has_header and _starts_with_codes(data.X):
            sign = "has a large whole number of its own in nearly every row"
        else:
            continue
        notices.warn(
            f"The feature {name!r} {sign}. If it is an identifier, leave it out with `features`.",
            arguments=["features"],
        )


def _words(name: str) -> str:
    """Return ``passenger id`` for ``PassengerId`` or ``passenger_id``."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is_whole(column: np.ndarray) -> bool:
    return not np.any(column % 1)


def _counts_the_rows(data: Dataset) -> bool:
    steps = np.diff(data.X[:, 0])
    counts = np.all((steps == 1) | (steps == np.diff(data.lines)))
    return bool(len(data.X) >= _FEWEST_ROWS and data.X[0, 0] in (0, 1) and counts)


def _starts_with_codes(X: np.ndarray) -> bool:
    first = X[:, 0]
    if len(X) < _FEWEST_ROWS or not _is_whole(first) or len(np.unique(first)) < _DISTINCT_SHARE * len(X):
        return False
    return bool(np.median(first) > _CODE_SIZE * max(1.0, np.abs(X[:, 1:]).mean(axis=0).max()))
