"""The sums of `products.accurate_product`, compiled for large matrices. Importing this module imports numba.

The operations are those of the NumPy version, one entry at a time. Nothing here may be compiled with fast-math, which
would simplify away the very roundings that the method relies on.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array
from svmqp.numerics.exact import SPLITTER, halves
from svmqp.numerics.jit import compiled, read_only, unsigned


def sums(A: Any, x: Array) -> Array:
    """Return for each row the exact part of its sum, the rest of it, the size of its terms, and their number."""
    if sp.issparse(A):
        A = A if A.format in ("csr", "csc") else A.tocsr()
        by_rows, starts, places, values = A.format == "csr", A.indptr, unsigned(A.indices), A.data
        count = np.diff(starts) if by_rows else np.bincount(A.indices, minlength=A.shape[0])
    else:
        by_rows = not A.flags.f_contiguous
        lines = A if by_rows else A.T
        starts, places, values = lines.shape[1] * np.arange(len(lines) + 1), None, lines.ravel()
        count = np.full(len(A), len(x))
    matrix = read_only(starts, np.int64), places, read_only(values)
    factors = np.column_stack([x, *halves(x)]).astype(float, copy=False)
    totals = _along_rows(*matrix, factors) if by_rows else _across_columns(*matrix, factors, A.shape[0])
    return np.vstack([totals, count])


@compiled()
def _along_rows(starts: Array, columns: Any, values: Array, x: Array) -> Array:
    """The entries are stored row by row. A dense matrix has no `columns`."""
    totals = np.empty((3, len(starts) - 1))
    for i in range(len(starts) - 1):
        first, length = np.uint64(starts[i]), np.uint64(starts[i + 1] - starts[i])
        exact, rest, size = 0.0, 0.0, 0.0
        for k in range(length):
            size += abs(values[first + k] * x[k if columns is None else columns[first + k], 0])
        shift = _shift(size)
        for k in range(length):
            j = k if columns is None else columns[first + k]
            leading, other = _split_product(values[first + k], x[j, 0], x[j, 1], x[j, 2], shift)
            exact, rest = exact + leading, rest + other
        totals[0, i], totals[1, i], totals[2, i] = exact, rest, size
    return totals


@compiled()
def _across_columns(starts: Array, rows: Any, values: Array, x: Array, height: int) -> Array:
    """The entries are stored column by column. A dense matrix has no `rows`."""
    exact, rest, size = np.zeros(height), np.zeros(height), np.zeros(height)
    for j in range(len(x)):
        first, whole = np.uint64(starts[j]), x[j, 0]
        for k in range(np.uint64(starts[j + 1] - starts[j])):
            size[k if rows is None else rows[first + k]] += abs(values[first + k] * whole)
    shift = np.array([_shift(value) for value in size])
    for j in range(len(x)):
        first, whole, head, tail = np.uint64(starts[j]), x[j, 0], x[j, 1], x[j, 2]
        for k in range(np.uint64(starts[j + 1] - starts[j])):
            i = k if rows is None else rows[first + k]
            leading, other = _split_product(values[first + k], whole, head, tail, shift[i])
            exact[i] += leading
            rest[i] += other
    return np.stack((exact, rest, size))


@compiled()
def _shift(size: float) -> float:
    """Return the number that `on_grid` adds and takes away again."""
    return math.ldexp(1.0, math.frexp(size)[1] + 2) if size < np.inf else np.nan


@compiled()
def _split_product(a: float, x: float, x_head: float, x_tail: float, shift: float) -> tuple[float, float]:
    """Return the part of a·x that lies on the grid, and the rest."""
    scaled = SPLITTER * a
    head = scaled - (scaled - a)
    term = head * x_head
    leading = (shift + term) - shift
    return leading, (term - leading) + (head * x_tail + (a - head) * x)
