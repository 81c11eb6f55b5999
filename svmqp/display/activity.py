"""Say what a long run through CVXPY is doing, on one line with a clock. Its length is not known, so it has no bar."""

import contextlib
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar

from svmqp.display.progress import QUIET_SECONDS, someone_is_watching

TICK_SECONDS = 0.5
"""How often the line is written again."""

_activity: ContextVar[list[str] | None] = ContextVar("activity", default=None)


def report_activity(text: str) -> None:
    """Say what the run is doing now."""
    if activity := _activity.get():
        activity.append(text)


@contextlib.contextmanager
def showing_activity() -> Iterator[None]:
    """Show the line in a terminal or a notebook, once the run has lasted. A run inside another shares its line."""
    if _activity.get() or not someone_is_watching():
        yield
        return
    activity, done = ["solving"], threading.Event()
    clock = threading.Thread(target=_tick, args=(activity, done), daemon=True)
    token = _activity.set(activity)
    clock.start()
    try:
        yield
    finally:
        _activity.reset(token)
        done.set()
        clock.join()


def _tick(activity: list[str], done: threading.Event) -> None:
    """Write the line from a thread of its own, since one step of a solver can take seconds."""
    start = time.monotonic()
    if done.wait(QUIET_SECONDS):
        return
    from tqdm import tqdm

    with tqdm(leave=False, bar_format="svmqp {desc}") as line:
        while not done.is_set():
            line.set_description_str(f"{activity[-1]} [{time.monotonic() - start:.0f} s]")
            done.wait(TICK_SECONDS)
