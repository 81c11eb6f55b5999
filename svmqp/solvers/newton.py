"""Solve the linear system of a Newton step on part of a saddle system."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs

from svmqp.arrays import Array, dense
from svmqp.solvers.saddle import Saddle

SMALL = 120
SAFE_PIVOT = 1e-6


def factorize(saddle: Saddle, free: Array, scales: Array, damping: Array) -> Callable[[Array], Array]:
    """Return the function that maps a slope g on the entries `free` to the step that cancels it.

    The step solves (sign∘S + Diag(damping / scales²))·Δ = −g. Separable entries are eliminated first, so a linear
    kernel costs n·d² rather than n³. Those with the weakest pivots stay, for LU with pivoting to handle.
    """
    d, sign = scales[free], saddle.sign[free]
    pivots = saddle.S.diagonal()[free] * d * d + sign * damping
    gone = _eliminable(saddle.separable[free], sign, pivots)
    stay = np.flatnonzero(~gone)
    rows = saddle.S[free[stay]]
    core = dense(rows[:, free[stay]]) * d[stay] * d[stay, None]
    np.fill_diagonal(core, pivots[stay])
    B: Any = np.zeros((len(stay), 0))
    if gone.any():
        B = rows[:, free[gone]]
        if sp.issparse(B) and B.nnz < 0.03 * B.shape[0] * B.shape[1]:
            B = sp.diags_array(d[stay]) @ B @ sp.diags_array(d[gone])
            core -= dense(B @ sp.diags_array(1 / pivots[gone]) @ B.T)
        else:
            B = dense(B) * d[gone] * d[stay, None]
            core -= (B / pivots[gone]) @ B.T
    if len(stay):
        lu, order, _ = dgetrf(core.T, overwrite_a=True)
        zero = np.flatnonzero(lu.diagonal() == 0)
        lu[zero, zero] = 1.0

    def step(slope: Array) -> Array:
        right = -sign * slope * d
        delta = right / pivots
        if len(stay):
            delta[stay] = dgetrs(lu, order, right[stay] - B @ delta[gone])[0]
            delta[gone] = (right[gone] - B.T @ delta[stay]) / pivots[gone]
        return delta * d

    return step


def _eliminable(separable: Array, sign: Array, pivots: Array) -> Array:
    gone = max(separable & (sign > 0), separable & (sign < 0), key=np.count_nonzero)
    if len(sign) <= SMALL or gone.sum() < len(sign) / 4:
        return np.zeros(len(sign), dtype=bool)
    weak = np.flatnonzero(gone & (np.abs(pivots) < SAFE_PIVOT))
    gone[weak[np.argsort(np.abs(pivots[weak]))[: 2 * np.count_nonzero(~gone) + SMALL]]] = False
    return gone
