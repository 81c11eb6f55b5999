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

from svmqp.numerics.arrays import Array, dense, largest

VARIABLE, MULTIPLIER = 1.0, -1.0
"""The two values of `sign`."""
ALWAYS_DENSE = 400
"""Up to this many entries in v, SciPy's overhead on a sparse matrix costs more than its zeros would."""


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
        if not sp.issparse(self.S):
            return (self.magnitude * d).max(axis=1, initial=0.0)
        M = self.magnitude
        maxima = np.maximum.reduceat(np.append(M.data * d[M.indices], 0.0), M.indptr[:-1])
        return np.where(np.diff(M.indptr) > 0, maxima, 0.0)
