"""Compile a function with numba. Importing this module imports numba, which takes a while."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator like ``njit``, for code that releases the GIL and is kept on disk where it can be."""

    def decorate(function: Any) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither the installation nor the home folder is writable, so each process compiles
            return njit(nogil=True, **options)(function)

    return decorate
