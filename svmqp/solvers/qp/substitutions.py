"""Changes of variables that give a user's QP the shape that `reductions` can fold: bounds, and slacks with one row.

They follow the conventions of `reductions`. Folded, a step of the exact finish costs n·d² and not n³.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array
from svmqp.solvers.qp.matrices import QP


class SubstitutePairs:
    """Use each equality between two variables to remove one of them. λ + μ = C with μ ≥ 0 becomes λ ≤ C."""

    def __init__(self, qp: QP) -> None:
        A, n = _without_zeros(sp.csr_array(qp.A)), len(qp.q)
        rows = np.flatnonzero(np.diff(A.indptr)[: qp.equalities] == 2)
        entries = A.indptr[rows][:, None] + [0, 1]
        columns = A.indices[entries]
        alone = (np.bincount(columns.ravel(), minlength=n)[columns] == 1) & (np.abs(A.data[entries]) == 1)
        rows, entries = rows[alone.all(axis=1)], entries[alone.all(axis=1)]
        gone, a = A.indices[entries[:, 1]], A.data[entries[:, 1]]
        place = sp.csr_array((1 / a, (gone, np.arange(len(rows)))), shape=(n, len(rows)))
        self._T = sp.csc_array(sp.eye_array(n) - place @ A[rows])[:, np.delete(np.arange(n), gone)]
        self._origin, self._kept = place @ qp.u[rows], np.delete(np.arange(len(qp.u)), rows)
        self._qp, self._rows, self._gone, self._a = qp, rows, gone, a
        rest = QP(qp.P, qp.q, A[self._kept], qp.u[self._kept], qp.equalities - len(rows))
        self.reduced = _substituted(rest, self._T, self._origin)

    def restore(self, v: Array) -> Array:
        """The multiplier of each equality cancels the slope in the variable that it removed."""
        qp, (x, kept) = self._qp, np.split(v, [len(self.reduced.q)])
        x, y = self._T @ x + self._origin, np.zeros(len(qp.u))
        y[self._kept] = kept
        y[self._rows] = -(qp.P @ x + qp.q + qp.A.T @ y)[self._gone] / self._a
        return np.concatenate([x, y])


class ShiftSlacks:
    """Write a maximum of two lines, t ≥ u and t ≥ v, as t = u + s with s ≥ 0 and s ≥ v − u. That is a hinge."""

    def __init__(self, qp: QP) -> None:
        A, n = _without_zeros(sp.csc_array(qp.A)), len(qp.q)
        columns = np.flatnonzero((np.diff(A.indptr) == 2) & (qp.P.diagonal() == 0))
        entries = A.indptr[columns][:, None] + [0, 1]
        rows, by_rows = A.indices[entries], sp.csr_array(A)
        alone = np.bincount(rows.ravel(), minlength=len(qp.u))[rows] == 1
        is_line = alone & (A.data[entries] == -1) & (rows >= qp.equalities) & (np.diff(by_rows.indptr)[rows] > 1)
        columns, rows = columns[is_line.all(axis=1)], rows[is_line.all(axis=1), 0]
        place = sp.csr_array((np.ones(len(rows)), (columns, np.arange(len(rows)))), shape=(n, len(rows)))
        self._T, self._origin = sp.eye_array(n) + place @ (by_rows[rows] + place.T), -(place @ qp.u[rows])
        self.reduced = _substituted(qp, self._T, self._origin)

    def restore(self, v: Array) -> Array:
        """The multipliers do not change."""
        x, y = np.split(v, [len(self._origin)])
        return np.concatenate([self._T @ x + self._origin, y])


def _substituted(qp: QP, T: Any, origin: Array) -> QP:
    """Return the QP in x′, where x = T·x′ + origin."""
    P, A = (_without_zeros(sp.csc_array(matrix)) for matrix in (T.T @ qp.P @ T, qp.A @ T))
    return QP(P, T.T @ (qp.q + qp.P @ origin), A, qp.u - qp.A @ origin, qp.equalities)


def _without_zeros(matrix: Any) -> Any:
    matrix = matrix.sorted_indices()
    matrix.eliminate_zeros()
    return matrix
