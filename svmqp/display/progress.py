"""Watch a long solve: its progress bar and its time limit."""

import math
import sys
import time
from typing import Any

QUIET_SECONDS = 2.0


class Progress:
    """A `Watch`. The bar counts the digits of the gap. By default it appears only in a terminal or a notebook."""

    def __init__(self, tol: float, time_limit: float | None, show: bool | None) -> None:
        self._digits, self._start = -math.log10(tol), time.monotonic()
        self._limit = math.inf if time_limit is None else time_limit
        watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
        self._show_after = 0.0 if show else QUIET_SECONDS if show is None and watched else math.inf
        self._bar: Any = None
        self.expired = False

    def __call__(self, gap: float | None) -> bool:
        elapsed = time.monotonic() - self._start
        if gap is not None and elapsed >= self._show_after:
            if self._bar is None:
                from tqdm import tqdm

                self._bar = tqdm(total=self._digits, leave=False, bar_format="svmqp {bar:30} {desc} [{elapsed}]")
            self._bar.n = min(max(-math.log10(max(gap, 1e-300)), 0.0), self._digits) if gap < 1 else 0.0
            self._bar.set_description_str(f"gap {gap:.0e}")
        self.expired = elapsed >= self._limit
        return self.expired

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
