"""Remarks for the person whose file is being read."""

from collections.abc import Sequence
from typing import Any

from svmqp.errors import DataWarning, warn


class Notices:
    """Remarks gathered while reading. The warnings among them wait until the read has succeeded."""

    def __init__(self) -> None:
        self.all: list[str] = []
        self._warnings: list[DataWarning] = []
        self.suspects: list[DataWarning] = []

    def note(self, message: str) -> None:
        """Record something that leaves the data as its author meant it."""
        self.all.append(message)

    def warn(self, message: str, arguments: Sequence[str] = ()) -> None:
        """Record something that changes the data, or may not be what its author meant. `arguments` would mend it."""
        self.all.append(message)
        self._warnings.append(DataWarning(message, arguments=arguments))

    def suspect(self, message: str, arguments: Sequence[str] = ()) -> None:
        """Warn of something that may also be the real cause if the file is refused. The refusal then repeats it."""
        self.warn(message, arguments)
        self.suspects.append(self._warnings[-1])

    def issue_warnings(self) -> None:
        """Send the warnings out."""
        for warning in self._warnings:
            warn(warning)


def name_lines(lines: Any, most: int = 5) -> str:
    """Return ``line 4`` or ``lines 4, 9 and 12 more`` for a message."""
    shown = ", ".join(str(line) for line in lines[:most])
    more = f" and {len(lines) - most:,} more" if len(lines) > most else ""
    return f"line{'s' if len(lines) > 1 else ''} {shown}{more}"
