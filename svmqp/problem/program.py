"""Any convex program that CVXPY can compile, as matrices. It is what a user's own formulation is judged on.

    minimize ½xᵀPx + qᵀx + offset   subject to   Ax + s = b,  s ∈ K

The first rows of s are zero, the next are nonnegative, and the rest lie in curved cones. With multipliers z in the
dual cone, a point is optimal exactly when Px + q + Aᵀz = 0 and zᵀs = 0.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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

    def substituted(self, T: Any) -> "MatrixProgram":
        """Return the program in x′, where x = T·x′."""
        P, A = (sp.csc_array(matrix).sorted_indices() for matrix in (T.T @ self.P @ T, self.A @ T))
        return replace(self, P=P, q=T.T @ self.q, A=A)
