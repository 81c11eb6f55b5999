"""From an Excel workbook to rows of cells."""

import io
import warnings
from typing import Any

from svmqp.errors import DataError, SVMQPError
from svmqp.inputs.labels import label_text, listing
from svmqp.reading.tables import limits
from svmqp.reading.tables.cells import JOIN, is_ambiguous
from svmqp.reading.tables.grid import Grid
from svmqp.reading.tables.notices import Notices

_PEEK_ROWS = 100  # of a sheet that is not read, to tell whether it deserves a warning


def read_workbook(data: bytes, mark: str, notices: Notices) -> Grid:
    """Return the first visible sheet that has cells, with its numbers written with the decimal mark `mark`."""
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, never values
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for position, sheet in enumerate(sheets):
                grid = _read_sheet(sheet, mark)
                if grid.rows:
                    if others := [other.title for other in sheets[position + 1 :] if _has_cells(other)]:
                        notices.warn(
                            f"Read the sheet {sheet.title!r}, and not {listing(others)}. "
                            "To read another, move it to the front."
                        )
                    return grid
    except (SVMQPError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML layers raise
        raise DataError(f"The workbook cannot be read ({error}). Save it again as .xlsx or CSV.") from error
    raise DataError("The workbook is empty: no visible sheet has a value.")


def _has_cells(sheet: Any) -> bool:
    sheet.reset_dimensions()
    return any(value is not None for row in sheet.iter_rows(max_row=_PEEK_ROWS, values_only=True) for value in row)


def _read_sheet(sheet: Any, mark: str) -> Grid:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    grid = Grid()
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        limits.enforce(line, limits.LINES, "rows")
        grid.add(["" if value is None else _cell_text(value, mark) for value in values], line)
    separators = max((row.count(JOIN) for row in grid.rows), default=0)
    limits.enforce((separators + 1) * len(grid.rows), limits.CELLS, "cells")
    grid.rows = [row + JOIN * (separators - row.count(JOIN)) for row in grid.rows]
    return grid


def _cell_text(value: object, mark: str) -> str:
    if not isinstance(value, float):
        return str(value).replace(JOIN, " ").replace("\r", " ").replace("\n", " ")
    text = label_text(value).replace(".", mark)
    return text + "0" if is_ambiguous(text) else text  # a stored 1.234 must never be taken for 1234
