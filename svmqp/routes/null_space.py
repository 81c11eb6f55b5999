"""Take the directions that change nothing out of a QP.

A primal in the coefficients α of a singular Gram matrix has them: Kα and αᵀKα do not see the null space of K. Rounding
gives each such direction a tiny curvature of either sign, and a solver runs off along it.
"""

from typing import Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmqp.certificate.program_conditions import SUM_DIGITS
from svmqp.numerics.arrays import Array
from svmqp.solvers.qp.matrices import QP


class WithoutNullSpace:
    """Write some `coupled` variables in a `basis`, and keep only the independent equalities among those that hold them.

    It follows the conventions of `solvers.qp.reductions`.
    """

    def __init__(self, qp: QP, coupled: Array, basis: Array) -> None:
        T = _mixing(len(qp.q), coupled, basis)
        P, A = T.T @ qp.P @ T, sp.csr_array(qp.A @ T)
        rows = np.flatnonzero(abs(qp.A[: qp.equalities][:, coupled]).sum(axis=1))
        R = _mixing(len(qp.u), rows, _row_space(np.column_stack([A[rows].toarray(), qp.u[rows]]).T))
        P, A = (sp.csc_array(matrix).sorted_indices() for matrix in ((P + P.T) / 2, R.T @ A))
        self.reduced = QP(P, T.T @ qp.q, A, R.T @ qp.u, qp.equalities - (R.shape[0] - R.shape[1]))
        self._lift = sp.block_diag([T, R], "csr")

    @classmethod
    def of(cls, qp: QP) -> Self | None:
        """Look among the variables that share a quadratic form and have no bound. None means that all are needed."""
        A = sp.csr_array(qp.A)
        is_coupled = (qp.P != 0).sum(axis=0) > 1
        is_coupled[A[np.flatnonzero(np.diff(A.indptr) == 1)].indices] = False
        coupled = np.flatnonzero(is_coupled)
        held = sp.csr_array(A[:, coupled] != 0)
        if len(np.unique(held[np.flatnonzero(np.diff(held.indptr) == 1)].indices)) == len(coupled):
            return None  # each is the only one of them in some row, as where CVXPY names the argument of a form
        uses = sp.vstack([qp.P, A, sp.csr_array([qp.q])], "csc")[:, coupled]
        basis = _row_space(uses[np.unique(uses.indices)].toarray())
        return cls(qp, coupled, basis) if basis.shape[1] < len(coupled) else None

    def restore(self, v: Array) -> Array:
        """Of all the points and multipliers that this answer stands for, return the shortest."""
        return self._lift @ v


def _mixing(size: int, some: Array, basis: Array) -> sp.csc_array:
    """Return the columns of the identity, with `some` of them replaced by their combinations, which come first."""
    identity = sp.eye_array(size, format="csc")
    return sp.hstack([identity[:, some] @ sp.csc_array(basis), identity[:, np.delete(np.arange(size), some)]], "csc")


def _row_space(matrix: Array) -> Array:
    """Return an orthonormal basis of the rows, as columns. Each row counts alike, whatever its units."""
    rows = matrix[matrix.any(axis=1)]
    if not rows.size:
        return np.zeros((matrix.shape[1], 0))
    return scipy.linalg.orth(rows.T / np.linalg.norm(rows, axis=1), rcond=SUM_DIGITS)
