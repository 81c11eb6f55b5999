"""How one stage of a solve went."""

from typing import NamedTuple


class Stage(NamedTuple):
    """A few words for the reader, and the facts that code may act on."""

    text: str
    steps: int = 0
    converged: bool = True
