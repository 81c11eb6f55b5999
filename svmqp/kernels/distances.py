"""Squared distances between two sets of points, at the speed of a matrix product and the accuracy of a subtraction."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import EPS, Array, Points, blocks, dense, squared_norms

SPARSE = 0.1
"""Below this share of nonzeros, a sparse product beats BLAS."""
MAX_DENSE_COLUMNS = 4096


def exponents(A: Points, B: Points, gamma: float) -> Iterator[tuple[slice, slice, Array]]:
    """Yield blocks of −γ‖a − b‖², floored at −600. A block is valid only until the next one is asked for.

    Each comes from one product, (a, γ‖a‖², 1)ᵀ(2γb, −1, −γ‖b‖²), in coordinates centred on the points.
    """
    if sp.issparse(A) or sp.issparse(B):
        U, V = A, B = sp.csr_array(A), sp.csr_array(B)
    else:
        sample = np.sort(B[:: max(len(B) // 31, 1)], axis=0)
        U, V = A - sample[len(sample) // 2], B - sample[len(sample) // 2]  # a median keeps sparse data sparse
    (n, d), m = U.shape, V.shape[0]
    sizes, other_sizes = gamma * squared_norms(U), gamma * squared_norms(V)
    sparse = d > 50 and (U.nnz if sp.issparse(U) else np.count_nonzero(U)) < SPARSE * n * d
    sparse |= sp.issparse(U) and d > MAX_DENSE_COLUMNS
    height, width = (512, 128) if sparse else (128, 512) if d < 50 else (384, 384)
    left = _beside(sp.csr_array(U) if sparse else dense(U), sizes, np.ones(n))
    # The product cancels for neighbours that are far from the centre, so those are subtracted directly.
    near = np.where(sizes > 16, -8 - np.log(np.maximum(sizes, 1.0)) - 1e3 * EPS * sizes, np.inf)
    strips = [(rows, left[rows], np.flatnonzero(near[rows] < np.inf)) for rows in blocks(n, height)]
    floored, scratch = sizes.max() + other_sizes.max() > 300, np.empty(min(height, n) * min(width, m))

    for columns in blocks(m, width):
        part = dense(V[columns]) if d <= MAX_DENSE_COLUMNS else V[columns]
        right = _beside(2 * gamma * part, -np.ones(part.shape[0]), -other_sizes[columns]).T
        right = right.tocsr() if sp.issparse(right) else np.ascontiguousarray(right) if sparse else right
        for rows, strip, far in strips:
            shape = strip.shape[0], right.shape[1]
            block = dense(strip @ right) if sparse else np.dot(strip, right, scratch[: np.prod(shape)].reshape(shape))
            if len(far):
                i, j = np.nonzero(block[far] > near[rows][far, None])
                for some in blocks(len(i), max(2**20 // d, 256)):
                    difference = A[rows.start + far[i[some]]] - B[columns.start + j[some]]
                    block[far[i[some]], j[some]] = -gamma * squared_norms(difference)
            yield rows, columns, np.maximum(block, -600.0, out=block) if floored else block


def _beside(A: Points, *columns: Array) -> Points:
    if sp.issparse(A):
        return sp.hstack([A, sp.csr_array(np.column_stack(columns))], format="csr")
    return np.column_stack([A, *columns])
