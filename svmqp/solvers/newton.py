"""Solve the linear system of a Newton step on part of a saddle system."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs

from svmqp.arrays import Array, dense
from svmqp.solvers.saddle import Saddle

SMALL = 120
SAFE_PIVOT, MOST_WEAK = 1e-6, 600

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
    core = dense(rows[:, free[~gone]]) * kept * kept[:, None]
    np.fill_diagonal(core, pivots[~gone])
    B = rows[:, free[gone]]
    if sp.issparse(B) and B.nnz < 0.1 * B.shape[0] * B.shape[1]:
        B = sp.diags_array(kept) @ B @ sp.diags_array(d[gone])
    else:
        B = dense(B) * d[gone] * kept[:, None]
    solve = _by_elimination(core, B, pivots[gone], gone)
    return lambda slope: d * solve(-sign * slope * d)


def step_cost(saddle: Saddle, free: Array) -> float:
    """Estimate the relative time of one step on the entries that `free` marks."""
    size = int(free.sum())
    core = size - max(int(np.sum(free & saddle.separable & (saddle.sign == sign))) for sign in (1, -1))
    return core**2 * size / 25 + (40 * saddle.S.nnz if sp.issparse(saddle.S) else 3 * saddle.S.size) + 1e5


def _worth_eliminating(candidates: Array, pivots: Array) -> Array:
    gone = candidates.copy()
    weak = np.flatnonzero(gone & (np.abs(pivots) < SAFE_PIVOT))
    gone[weak[np.argsort(np.abs(pivots[weak]))[: min(2 * np.count_nonzero(~gone), MOST_WEAK) + SMALL]]] = False
    return gone & (len(gone) > SMALL and gone.sum() >= len(gone) / 4)


def _by_elimination(core: Array, B: Any, pivots: Array, gone: Array) -> Solver:
    """Solve with [[core, B], [Bᵀ, Diag(pivots)]], through the Schur complement of the diagonal block."""
    if not gone.any():
        return _dense_solver(core)
    scaled = B @ sp.diags_array(1 / pivots) if sp.issparse(B) else B / pivots
    inner = _dense_solver(core - dense(scaled @ B.T))

    def solve(right: Array) -> Array:
        x = np.empty(len(right))
        x[~gone] = inner(right[~gone] - scaled @ right[gone])
        x[gone] = (right[gone] - B.T @ x[~gone]) / pivots
        return x

    return solve


def _dense_solver(M: Array) -> Solver:
    if not len(M):
        return lambda right: right
    if len(M) > 2 * SMALL:  # one elimination can expose another diagonal block, such as the shared slacks
        coupled = M != 0
        few = np.count_nonzero(coupled, axis=1) < len(M) / 2
        alone = few & M.diagonal().astype(bool) & (np.count_nonzero(coupled[:, few], axis=1) == 1)
        gone = _worth_eliminating(alone, M.diagonal())
        if gone.any():
            return _by_elimination(M[~gone][:, ~gone], M[~gone][:, gone], M.diagonal()[gone], gone)
    lu, order, _ = dgetrf(M.T, overwrite_a=True)
    zero = np.flatnonzero(lu.diagonal() == 0)
    lu[zero, zero] = 1.0
    return lambda right: dgetrs(lu, order, right)[0]
