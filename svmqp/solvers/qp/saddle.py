"""The optimality conditions of a QP, as one symmetric system over a box.

Stack the variables and the multipliers as v = (x, y). With S = [[P, Aᵀ], [A, 0]] and c = (q, −u), the slope
g = sign∘(Sv + c), where sign is +1 on x and −1 on y, must be ≥ 0 where v is at its lower bound, ≤ 0 where it is at
its upper bound, and 0 in between. Variables and multipliers then play the same part, so one method finishes both a
primal and a dual.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array, blocks, dense, largest

VARIABLE, MULTIPLIER = 1.0, -1.0
"""The two values of `sign`."""
ALWAYS_DENSE = 400
"""Up to this many entries in v, SciPy's overhead on a sparse matrix costs more than its zeros would."""
BLOCK_ENTRIES = 2**16
"""A pass over S takes about this many entries at a time, which stay in the processor's cache."""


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
        mostly_full = S.nnz > len(c) ** 2 / 2
        return cls(dense(S) if len(c) <= ALWAYS_DENSE or mostly_full else S, c, sign, lower, upper)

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
        """Return the largest |Sᵢⱼ|·dⱼ in each row."""
        M, maxima = self.magnitude, np.zeros(len(d))
        for rows in blocks(len(d), BLOCK_ENTRIES * len(d) // max(M.size, 1)):
            if sp.issparse(M):
                starts = M.indptr[rows.start : rows.stop + 1]
                entries = slice(starts[0], starts[-1])
                products = np.append(M.data[entries] * d[M.indices[entries]], 0.0)
                maxima[rows] = np.where(np.diff(starts) > 0, np.maximum.reduceat(products, starts[:-1] - starts[0]), 0)
            else:
                maxima[rows] = (M[rows] * d).max(axis=1)
        return maxima
