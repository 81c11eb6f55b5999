"""Solve the linear system of a Newton step on part of a saddle system."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs

from svmqp.numerics.arrays import Array, dense
from svmqp.solvers.qp.saddle import Saddle

SMALL = 120
SAFE_PIVOT = 1e-6

Solver = Callable[[Array], Array]


def factorize(saddle: Saddle, free: Array, scales: Array, damping: Array) -> Solver:
    """Return the function that maps a slope g on the entries `free` to the step that cancels it.

    The step solves (sign∘S + Diag(damping / scales²))·Δ = −g. Separable entries are eliminated first, so a linear
    kernel costs n·d² rather than n³. Those with the weakest pivots stay, for LU with pivoting to handle.
    """
    d, sign, separable = scales[free], saddle.sign[free], saddle.separable[free]
    pivots = saddle.S.diagonal()[free] * d * d + sign * damping
    gone = _worth_eliminating(max(separable & (sign > 0), separable & (sign < 0), key=np.count_nonzero), pivots)
    rows, kept = saddle.S[free[~gone]], d[~gone]
    core, B = _scaled(rows[:, free[~gone]], kept, kept), _scaled(rows[:, free[gone]], kept, d[gone])
    shift = (sign * damping)[~gone]
    if sp.issparse(core):
        core = core + sp.diags_array(shift)
    else:
        core[np.diag_indices(len(shift))] += shift
    solve = _by_elimination(core, B, pivots[gone], gone)
    return lambda slope: d * solve(-sign * slope * d)


def step_cost(saddle: Saddle, free: Array) -> float:
    """Estimate the relative time of one step on the entries that `free` marks."""
    size = int(free.sum())
    core = size - max(int(np.sum(free & saddle.separable & (saddle.sign == sign))) for sign in (1, -1))
    return core**2 * size / 25 + (40 * saddle.S.nnz if sp.issparse(saddle.S) else 3 * saddle.S.size) + 1e5


def _scaled(M: Any, left: Array, right: Array) -> Any:
    """Return Diag(left)·M·Diag(right), as a dense matrix unless it is large and mostly zero."""
    if sp.issparse(M) and len(left) > 2 * SMALL and M.nnz < 0.1 * len(left) * len(right):
        return sp.csr_array(sp.diags_array(left) @ M @ sp.diags_array(right))
    return dense(M) * right * left[:, None]


def _product(A: Any, B: Any) -> Any:
    """Return A·Bᵀ for matrices of one pattern. The few full rows of a sparse one go through BLAS."""
    if not sp.issparse(A):
        return A @ B.T
    full = np.diff(A.indptr) > A.shape[1] / 20
    if full.mean() > 0.3:
        return dense(A) @ dense(B).T
    block = sp.coo_array(dense(A[full]) @ dense(B[full]).T)
    among_full = sp.csr_array(
        (block.data, tuple(np.flatnonzero(full)[axis] for axis in block.coords)), (len(full),) * 2
    )
    thin, thick = sp.diags_array(1.0 - full), sp.diags_array(1.0 * full)
    return among_full + (thin @ A) @ B.T + (thick @ A) @ (thin @ B).T


def _worth_eliminating(candidates: Array, pivots: Array) -> Array:
    gone = candidates.copy()
    weak = np.flatnonzero(gone & (np.abs(pivots) < SAFE_PIVOT))
    gone[weak[np.argsort(np.abs(pivots[weak]))[: 2 * np.count_nonzero(~gone) + SMALL]]] = False
    return gone & (len(gone) > SMALL and gone.sum() >= len(gone) / 4)


def _by_elimination(core: Array, B: Any, pivots: Array, gone: Array) -> Solver:
    """Solve with [[core, B], [Bᵀ, Diag(pivots)]], through the Schur complement of the diagonal block."""
    if not gone.any():
        return _core_solver(core)
    scaled = sp.csr_array(B @ sp.diags_array(1 / pivots)) if sp.issparse(B) else B / pivots
    inner = _core_solver(core - _product(scaled, B))

    def solve(right: Array) -> Array:
        x = np.empty(len(right))
        x[~gone] = inner(right[~gone] - scaled @ right[gone])
        x[gone] = (right[gone] - B.T @ x[~gone]) / pivots
        return x

    return solve


def _core_solver(M: Any) -> Solver:
    size = M.shape[0]
    if not size:
        return lambda right: right
    if size > 2 * SMALL:  # one elimination can expose another diagonal block, such as the shared slacks
        M = sp.csr_array(M) if sp.issparse(M) else M
        coupled = M != 0
        few = coupled.sum(axis=1) < size / 2
        gone = _worth_eliminating(few & (M.diagonal() != 0) & (coupled[:, few].sum(axis=1) == 1), M.diagonal())
        if gone.any():
            return _by_elimination(dense(M[~gone][:, ~gone]), dense(M[~gone][:, gone]), M.diagonal()[gone], gone)
    lu, order, _ = dgetrf(dense(M).T, overwrite_a=True)
    zero = np.flatnonzero(lu.diagonal() == 0)
    lu[zero, zero] = 1.0
    return lambda right: dgetrs(lu, order, right)[0]
