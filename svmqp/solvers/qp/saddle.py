"""The optimality conditions of a QP, as one symmetric system over a box.

Stack the variables and the multipliers as v = (x, y). With S = [[P, Aᵀ], [A, 0]] and c = (q, −u), the slope
g = sign∘(Sv + c), where sign is +1 on x and −1 on y, must be ≥ 0 where v is at its lower bound, ≤ 0 where it is at
its upper bound, and 0 in between. Variables and multipliers then play the same part, so one method finishes both a
primal and a dual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array, dense, largest
from svmqp.solvers.qp.matrices import QP, without_definitions


@dataclass(frozen=True)
class Saddle:
    """Find lower ≤ v ≤ upper at which the slope sign∘(Sv + c) points out of the box."""

    S: Any
    c: Array
    sign: Array
    lower: Array
    upper: Array

    @classmethod
    def stored(cls, S: Any, c: Array, sign: Array, lower: Array, upper: Array) -> "Saddle":
        """Hold a sparse S as a dense matrix where that is quicker."""
        return cls(dense(S) if len(c) <= 400 or S.nnz > len(c) ** 2 / 2 else S, c, sign, lower, upper)

    @cached_property
    def magnitude(self) -> Any:
        return abs(self.S)

    @cached_property
    def separable(self) -> Array:
        """Which entries of v are coupled to no other entry of the same sign."""
        positive = self.sign > 0
        own = np.where(positive, self.magnitude @ positive.astype(float), self.magnitude @ (~positive).astype(float))
        return own == np.abs(self.S.diagonal())

    def slope(self, v: Array) -> Array:
        return self.sign * (self.S @ v + self.c)

    def terms(self, v: Array) -> Array:
        """Return the size of the terms that each slope is summed from, which sets its rounding error."""
        return self.magnitude @ np.abs(v) + np.abs(self.c)

    def sizes(self, v: Array) -> Array:
        """Return a typical size for each bounded entry of v, and 0 for the others."""
        size = np.zeros(len(v))
        for side in (self.sign > 0, self.sign < 0):
            bounded = side & (np.isfinite(self.lower) | np.isfinite(self.upper))
            size[bounded] = np.minimum(largest(v[bounded]), (self.upper - self.lower)[bounded])
        return size

    def scales(self, v: Array) -> Array:
        """Return d such that Diag(d)·S·Diag(d) has entries up to 1, and a slope of 1 moves v across its range."""
        size, terms = self.sizes(v), self.terms(v)
        d = np.zeros(len(v))
        for side in (self.sign > 0, self.sign < 0):
            known = side & (size > 0)
            if largest(terms[known]) > 0:
                d[known] = np.sqrt(size[known] / np.maximum(terms[known], np.median(terms[known & (terms > 0)])))
        reach = np.maximum(self._row_maxima(d), np.sqrt(np.abs(self.S.diagonal())))
        d = np.where(d > 0, d, 1 / np.where(reach > 0, reach, 1.0))
        return d / np.sqrt(np.maximum(d * self._row_maxima(d), 1.0))

    def _row_maxima(self, d: Array) -> Array:
        if not sp.issparse(self.S):
            return (self.magnitude * d).max(axis=1, initial=0.0)
        M = self.magnitude
        maxima = np.maximum.reduceat(np.append(M.data * d[M.indices], 0.0), M.indptr[:-1])
        return np.where(np.diff(M.indptr) > 0, maxima, 0.0)


Restore = Callable[[Array], Array]


def from_qp(qp: QP) -> tuple[Saddle, Array, Restore]:
    """Return the optimality conditions of `qp`, with its bound rows and slack variables folded into the box.

    Also returns which entries of (x, y) remain, and the function that rebuilds all of (x, y) from them.
    """
    qp, substituted, restore_definitions = without_definitions(qp)
    n, m = len(qp.q), len(qp.u)
    corner = sp.csr_array((m, m))
    S = sp.vstack([sp.hstack([qp.P.T, qp.A.T]), sp.hstack([qp.A.tocsr(), corner])], format="csr")
    S.eliminate_zeros()
    lower = np.where(np.arange(n + m) < n + qp.equalities, -np.inf, 0.0)
    whole = Saddle(S, np.concatenate([qp.q, -qp.u]), np.repeat([1.0, -1.0], [n, m]), lower, np.full(n + m, np.inf))
    bounded, first, restore_rows = _fold_leaves(whole, -1.0)
    folded, second, restore_slacks = _fold_leaves(bounded, 1.0)
    folded = Saddle.stored(folded.S, folded.c, folded.sign, folded.lower, folded.upper)
    return folded, substituted[first[second]], lambda v: restore_definitions(restore_rows(restore_slacks(v)))


def _fold_leaves(saddle: Saddle, side: float) -> tuple[Saddle, Array, Restore]:
    """Remove the entries of one sign that touch a single other entry, their stem.

    A leaf with no curvature only bounds its stem: the row λ ≤ C bounds λ, and the slack s bounds the multiplier of
    its margin. An unbounded leaf with curvature adds curvature to its stem.
    """
    S, sign = saddle.S, saddle.sign
    diagonal = S.diagonal()
    no_lower, no_upper = np.isinf(saddle.lower), np.isinf(saddle.upper)
    open_ended = np.where(diagonal == 0, no_lower | no_upper, no_lower & no_upper)
    leaves = np.flatnonzero((sign == side) & open_ended & (np.diff(S.indptr) - (diagonal != 0) == 1))
    entry = S.indptr[leaves] + (S.indices[S.indptr[leaves]] == leaves)
    leaves, entry = (part[sign[S.indices[entry]] != side] for part in (leaves, entry))
    stems, a, curvature = S.indices[entry], S.data[entry], diagonal[leaves]
    curved = curvature != 0
    pivot = np.where(curved, curvature, np.inf)

    rest = np.where(no_lower, np.where(no_upper, 0.0, saddle.upper), saddle.lower)[leaves]
    c = saddle.c + np.bincount(stems, a * (rest - saddle.c[leaves] / pivot), len(sign))
    limit = -saddle.c[leaves] / a + 0.0
    rises, falls = no_upper[leaves] & ~curved, no_lower[leaves] & ~curved
    from_below, from_above = np.where(side * a > 0, [rises, falls], [falls, rises])
    lower, upper = saddle.lower.copy(), saddle.upper.copy()
    np.maximum.at(lower, stems[from_below], limit[from_below])
    np.minimum.at(upper, stems[from_above], limit[from_above])

    kept = np.setdiff1d(np.arange(len(sign)), leaves)
    core = S[kept][:, kept] if len(leaves) else S
    if curved.any():
        core = sp.csr_array(core - sp.diags_array(np.bincount(stems, a * a / pivot, len(sign))[kept]))
    folded = Saddle(core, c[kept], sign[kept], lower[kept], upper[kept])

    def restore(part: Array) -> Array:
        v = np.zeros(len(sign))
        v[kept] = part
        v[leaves] = rest - (saddle.c[leaves] + a * v[stems]) / pivot
        slope = saddle.slope(v)[stems]
        pressed = np.flatnonzero((v[stems] == limit) & ((from_below & (slope > 0)) | (from_above & (slope < 0))))
        owners = pressed[np.unique(stems[pressed], return_index=True)[1]]
        v[leaves[owners]] += (side * slope / a)[owners]
        return v

    return folded, kept, restore
