"""Compile a function with numba. Importing this module imports numba, which takes a while."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from svmqp.numerics.arrays import Array


def compiled(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator like ``njit``, for code that releases the GIL and is kept on disk where it can be."""

    def decorate(function: Any) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither the installation nor the home folder is writable, so each process compiles
            return njit(nogil=True, **options)(function)

    return decorate


def read_only(values: Array, dtype: Any = np.float64) -> Array:
    """Return a contiguous view that cannot be written. numba would compile twice for an argument that only may be."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def unsigned(indices: Array) -> Array:
    """Return the indices of a sparse matrix as uint32, for which numba does not test the sign at each use."""
    return read_only(indices.view(np.uint32) if indices.dtype == np.int32 else indices, np.uint32)
