"""Array types, and the few operations that dense and sparse matrices spell differently."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = Any
"""One point per row: a float64 matrix, a CSR matrix, or a one-dimensional array of strings or other objects."""

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300
Wide = np.longdouble
"""The type that certificates sum in. It has 64 significant bits on x86, and is float64 on some other platforms."""
WIDE_EPS = float(np.finfo(Wide).eps)


def dense(A: Any) -> Array:
    """Return `A` as a NumPy array."""
    return A.toarray() if sp.issparse(A) else np.asarray(A)


def squared_norms(A: Points) -> Array:
    """Return ‖aᵢ‖² for each row of `A`."""
    if sp.issparse(A):
        return np.asarray(A.multiply(A).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", A, A)


def largest(values: Any) -> float:
    """Return max |valueᵢ|, or 0 if there are none. NaN propagates."""
    return float(np.max(np.abs(values), initial=0.0))


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def wide_product(A: Any, x: Array) -> Array:
    """Return A·x, summed in extended precision, without widening all of `A` at once."""
    x = x.astype(Wide)
    if sp.issparse(A):
        return A.astype(Wide) @ x
    out = np.empty((A.shape[0], *x.shape[1:]), dtype=Wide)
    for rows in blocks(A.shape[0], 2**18 // max(A.shape[1], 1)):
        out[rows] = np.dot(A[rows].astype(Wide, order="C"), x)
    return out
