"""From the cells of the feature columns to a matrix."""

import csv
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.errors import DataError
from svmqp.reading.tables.cells import JOIN, is_ambiguous, is_value, to_feature
from svmqp.reading.tables.notices import Notices

_BLOCK = 500_000  # cells parsed at a time
_FEWEST_ROWS = 50  # in a block, since pandas pays for each column of each block


class Fault(NamedTuple):
    """The first cell of a column that is not a number, and whether others in the column are."""

    cell: str
    line: int
    among_numbers: bool


Refusal = Callable[[dict[int, Fault]], DataError]


def parse_features(
    rows: list[str], lines: list[int], names: list[str], mark: str, refuse: Refusal, notices: Notices
) -> np.ndarray:
    """Return the rows as float64, with NaN in the holes. Refuse any other cell that is not a finite number.

    `refuse` makes the error from the first fault of each column.
    """
    X = np.empty((len(rows), len(names)))
    grouped: dict[int, str] = {}
    step = max(_FEWEST_ROWS, _BLOCK // len(names))
    for start in range(0, len(rows), step):
        block, out = rows[start : start + step], X[start : start + step]
        _parse_plain_columns(block, mark, out)
        rest = np.flatnonzero(~np.isfinite(out).all(axis=0)).tolist()
        split = [row.split(JOIN) for row in block] if rest else []
        faults = {}
        for j in rest:
            cells = [row[j] for row in split]
            values = {cell: to_feature(cell, mark) for cell in dict.fromkeys(cells)}
            if bad := [cell for cell, value in values.items() if value is None]:
                faults[j] = Fault(bad[0], lines[start + cells.index(bad[0])], any(map(is_value, values)))
                continue
            out[:, j] = [values[cell] for cell in cells]
            if j not in grouped and (cell := next((c for c in values if mark not in c and is_ambiguous(c)), None)):
                grouped[j] = f"{cell!r} in {names[j]!r} as {values[cell]:.0f}"
        if faults:
            raise refuse(faults)
    if grouped:
        notices.warn(f"Read {next(iter(grouped.values()))}, and others like it, since the decimal mark is {mark!r}.")
    return X


def _parse_plain_columns(rows: list[str], mark: str, out: np.ndarray) -> None:
    """Fill in the columns that hold nothing but plain numbers, at the speed of pandas, and the others with NaN."""
    import pandas as pd

    text = "\n".join(rows).replace("−", "-") + "\n"
    if mark == ",":
        text = text.replace(".", "_").replace(",", ".")  # a point groups thousands here, so pandas must not read it
    rounds_loosely = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)  # its default is off in the last digit
    frame = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=JOIN,
        names=range(out.shape[1]),
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        na_filter=False,
        low_memory=False,
        **({"float_precision": "round_trip"} if rounds_loosely else {}),
    )
    plain = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "fiub"]
    out[:] = np.nan
    out[:, plain] = frame[plain].to_numpy(dtype=np.float64)
