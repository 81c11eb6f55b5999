"""What to do with rows that have missing values: refuse them, or drop them and say so."""

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import listing
from svmqp.reading.tables.notices import Notices, name_lines

_MOST_COLUMNS = 6  # named in one message


def complete_rows(holes: dict[str, np.ndarray], lines: np.ndarray, drop_missing: bool, notices: Notices) -> np.ndarray:
    """Mark the rows to keep. `holes` gives, for each column that has any, the rows where it is missing."""
    keep = np.ones(len(lines), dtype=bool)
    for rows in holes.values():
        keep[rows] = False
    if keep.all():
        return keep
    if empty := [name for name, rows in holes.items() if len(rows) == len(lines)]:
        raise DataError(
            f"A value is missing from {listing(empty)} in every row. A column that is wholly empty cannot be used, "
            "so choose other columns with `features` and `label`.",
            arguments=["features", "label"],
        )
    count = f"{np.count_nonzero(~keep):,} of {len(lines):,} rows"
    worst_first = sorted(holes.items(), key=lambda item: -len(item[1]))
    if drop_missing and keep.any():
        name, rows = worst_first[0]
        notices.warn(f"Dropped {count} for missing values: {name_lines(lines[~keep])}. {name!r} lacks {len(rows):,}.")
        return keep
    places = [f"{name!r} on {name_lines(lines[rows], most=3)}" for name, rows in worst_first[:_MOST_COLUMNS]]
    more = f"; and {len(holes) - _MOST_COLUMNS} more columns" if len(holes) > _MOST_COLUMNS else ""
    drop, arguments = "", ["features", "label"]
    if keep.any():
        drop, arguments = "leave those rows out with drop_missing=True, ", ["drop_missing=True", *arguments]
    raise DataError(
        f"Values are missing in {count}: the column {'; '.join(places)}{more}. "
        f"Fill them in, {drop}or choose other columns with `features` and `label`.",
        arguments=arguments,
    )
