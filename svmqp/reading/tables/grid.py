"""Rows of cells as a file has them, before anything is known of titles or headers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from svmqp.reading.tables import limits
from svmqp.reading.tables.cells import JOIN


@dataclass
class Grid:
    """The rows that are not blank, each a string of unpadded cells joined by JOIN, and their line numbers."""

    doubt_points: bool = False  # whether 1.234 might mean 1234
    rows: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    cells: int = 0

    def add(self, cells: Sequence[str], line: int) -> None:
        """Append a row, unless it is blank."""
        self.cells += len(cells)
        if self.cells > limits.CELLS or len(cells) > limits.COLUMNS:
            limits.enforce(self.cells, limits.CELLS, "cells")
            limits.enforce(len(cells), limits.COLUMNS, "columns")
        row = JOIN.join(map(str.strip, cells))
        if row.strip(JOIN):
            self.rows.append(row)
            self.lines.append(line)


def usual_width(widths: list[int]) -> int:
    """Return the commonest width in the later half of the rows, where no title is. The wider wins a tie."""
    counts = Counter(widths[len(widths) // 2 :])
    tied = [width for width, count in counts.items() if count == max(counts.values())]
    return max(tied, key=lambda width: (widths.count(width), width))


def filled_width(row: str) -> int:
    """Return the number of cells in a row up to its last that is not empty."""
    return row.rstrip(JOIN).count(JOIN) + 1
