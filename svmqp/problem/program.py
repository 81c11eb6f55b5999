"""Any convex program that CVXPY can compile, as matrices. It is what a user's own formulation is judged on.

    minimize ½xᵀPx + qᵀx + offset   subject to   Ax + s = b,  s ∈ K

The first rows of s are zero, the next are nonnegative, and the rest lie in curved cones. With multipliers z in the
dual cone, a point is optimal exactly when Px + q + Aᵀz = 0 and zᵀs = 0.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array


class Point(NamedTuple):
    """A candidate answer to a `MatrixProgram`."""

    x: Array
    s: Array
    z: Array


@dataclass(frozen=True)
class MatrixProgram:
    """The data of the problem above. P and A are sparse."""

    P: Any
    q: Array
    A: Any
    b: Array
    offset: float
    equalities: int
    inequalities: int
    cones: tuple[Any, ...] = ()
    """The curved cones. Each has a number of `rows`, and says whether it `contains` a vector."""

    @property
    def linear_rows(self) -> int:
        return self.equalities + self.inequalities

    def value(self, x: Array) -> float:
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.offset)

    def within_bounds(self, x: Array) -> Array:
        """Return x with each variable clipped to its own bounds, those that an exponential cone implies among them."""
        curved = [[False, True, True] if cone.kind == "exponential" else [False] * cone.rows for cone in self.cones]
        is_signed = np.concatenate([np.arange(self.linear_rows) >= self.equalities, *curved])
        A = sp.csr_array(self.A)
        rows = np.flatnonzero(is_signed & (np.diff(A.indptr) == 1))
        columns, factors, x = A[rows].indices, A[rows].data, x.copy()
        np.minimum.at(x, columns[factors > 0], (self.b[rows] / factors)[factors > 0])
        np.maximum.at(x, columns[factors < 0], (self.b[rows] / factors)[factors < 0])
        return x

    def substituted(self, T: Any) -> "MatrixProgram":
        """Return the program in x′, where x = T·x′."""
        P, A = (sp.csc_array(matrix).sorted_indices() for matrix in (T.T @ self.P @ T, self.A @ T))
        return replace(self, P=P, q=T.T @ self.q, A=A)
