"""Turn a QP into an equivalent problem that is easier to solve, and carry the answer back.

Each class is built from a problem and holds the new one as `reduced`. Its `restore` maps a solution of `reduced` to a
solution of the original. A solution is one vector v = (x, y): the variables, and then the multipliers of the rows.
Where entries of v are removed, `kept` lists the positions of those that remain.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array, largest
from svmqp.solvers.qp.matrices import QP
from svmqp.solvers.qp.saddle import MULTIPLIER, VARIABLE, Saddle


class ToSaddle:
    """Replace a QP by its optimality conditions, with its bound rows and slack variables folded into the box."""

    def __init__(self, qp: QP) -> None:
        self._definitions = SubstituteDefinitions(qp)
        self._rows = FoldLeaves(_optimality_conditions(self._definitions.reduced), MULTIPLIER)
        self._slacks = FoldLeaves(self._rows.reduced, VARIABLE)
        folded = self._slacks.reduced
        self.reduced = Saddle.stored(folded.S, folded.c, folded.sign, folded.lower, folded.upper)
        self.kept = self._definitions.kept[self._rows.kept[self._slacks.kept]]

    def restore(self, v: Array) -> Array:
        """Undo the three steps, last first."""
        return self._definitions.restore(self._rows.restore(self._slacks.restore(v)))


def _optimality_conditions(qp: QP) -> Saddle:
    """Return S = [[P, Aᵀ], [A, 0]] and c = (q, −u). Only the multipliers of inequalities have a bound, y ≥ 0."""
    n, m = len(qp.q), len(qp.u)
    corner = sp.csr_array((m, m))
    S = sp.vstack([sp.hstack([qp.P.T, qp.A.T]), sp.hstack([qp.A.tocsr(), corner])], format="csr")
    S.eliminate_zeros()
    sign = np.repeat([VARIABLE, MULTIPLIER], [n, m])
    lower = np.where(np.arange(n + m) < n + qp.equalities, -np.inf, 0.0)
    return Saddle(S, np.concatenate([qp.q, -qp.u]), sign, lower, np.full(n + m, np.inf))


class SubstituteDefinitions:
    """Substitute away the variables that CVXPY adds to name the argument of a dense quadratic form, t = y∘λ.

    Such a variable appears in one row only, an equality that defines it. With x′ for the other variables,
    x = T·x′ + origin.
    """

    def __init__(self, qp: QP) -> None:
        A, n, m = qp.A, len(qp.q), len(qp.u)
        named = np.flatnonzero((np.diff(A.indptr) == 1) & (np.diff(qp.P.indptr) > 1))
        rows, a = A.indices[A.indptr[named]], A.data[A.indptr[named]]
        alone = (rows < qp.equalities) & (np.bincount(rows, minlength=m)[rows] == 1) & (a != 0)
        named, rows, a = named[alone], rows[alone], a[alone]
        others, other_rows = np.setdiff1d(np.arange(n), named), np.setdiff1d(np.arange(m), rows)
        self._qp, self._named, self._rows, self._a, self._other_rows = qp, named, rows, a, other_rows
        self.reduced, self.kept = qp, np.concatenate([others, n + other_rows])
        if not len(named):
            return

        order = np.argsort(np.concatenate([others, named]))
        T = sp.vstack([sp.eye_array(len(others)), sp.diags_array(-1 / a) @ A[rows][:, others]], format="csr")[order]
        origin = np.concatenate([np.zeros(len(others)), qp.u[rows] / a])[order]
        P, q = sp.csc_array(T.T.tocsc() @ qp.P @ T.tocsc()), T.T @ (qp.q + qp.P @ origin)
        self._T, self._origin = T, origin
        self.reduced = QP(P, q, A[other_rows][:, others], qp.u[other_rows], qp.equalities - len(rows))

    def restore(self, v: Array) -> Array:
        """Evaluate the definitions. The multiplier of each cancels the objective's slope in the variable it defines."""
        if not len(self._named):
            return v
        qp = self._qp
        x_reduced, y_reduced = np.split(v, [len(self.reduced.q)])
        x, y = self._T @ x_reduced + self._origin, np.zeros(len(qp.u))
        y[self._other_rows] = y_reduced
        y[self._rows] = -(qp.P @ x + qp.q)[self._named] / self._a
        return np.concatenate([x, y])


class FoldLeaves:
    """Remove the entries of one sign, `side`, that touch a single other entry, their stem. S must be sparse.

    A leaf with no curvature only bounds its stem: the row λ ≤ C bounds λ, and the slack s bounds the multiplier of
    its margin. An unbounded leaf with curvature adds curvature to its stem.
    """

    def __init__(self, saddle: Saddle, side: float) -> None:
        S, sign = saddle.S, saddle.sign
        diagonal = S.diagonal()
        no_lower, no_upper = np.isinf(saddle.lower), np.isinf(saddle.upper)
        open_ended = np.where(diagonal == 0, no_lower | no_upper, no_lower & no_upper)
        leaves = np.flatnonzero((sign == side) & open_ended & (np.diff(S.indptr) - (diagonal != 0) == 1))
        link = S.indptr[leaves] + (S.indices[S.indptr[leaves]] == leaves)  # where S holds the off-diagonal entry
        opposite = sign[S.indices[link]] != side
        leaves, link = leaves[opposite], link[opposite]
        stems, a, curvature = S.indices[link], S.data[link], diagonal[leaves]
        curved = curvature != 0
        pivot = np.where(curved, curvature, np.inf)  # dividing by it then gives 0 for a leaf with no curvature

        rest = np.where(no_lower, np.where(no_upper, 0.0, saddle.upper), saddle.lower)[leaves]  # its bound, or else 0
        c = saddle.c + np.bincount(stems, a * (rest - saddle.c[leaves] / pivot), len(sign))
        limit = -saddle.c[leaves] / a + 0.0  # the stem's value at which the leaf's slope is 0; adding 0 turns −0 to 0
        rises, falls = no_upper[leaves] & ~curved, no_lower[leaves] & ~curved
        from_below, from_above = np.where(side * a > 0, [rises, falls], [falls, rises])
        lower, upper = saddle.lower.copy(), saddle.upper.copy()
        np.maximum.at(lower, stems[from_below], limit[from_below])
        np.minimum.at(upper, stems[from_above], limit[from_above])

        kept = np.setdiff1d(np.arange(len(sign)), leaves)
        core = S[kept][:, kept] if len(leaves) else S
        if curved.any():
            core = sp.csr_array(core - sp.diags_array(np.bincount(stems, a * a / pivot, len(sign))[kept]))
        self.reduced, self.kept = Saddle(core, c[kept], sign[kept], lower[kept], upper[kept]), kept
        self._saddle, self._side = saddle, side
        self._leaves, self._stems, self._a, self._pivot, self._rest = leaves, stems, a, pivot, rest
        self._limit, self._from_below, self._from_above = limit, from_below, from_above

    def restore(self, part: Array) -> Array:
        """Put the leaves back. Where a stem leans on a bound, the first leaf that set the bound takes up its slope."""
        saddle, leaves, stems, a = self._saddle, self._leaves, self._stems, self._a
        v = np.zeros(len(saddle.c))
        v[self.kept] = part
        v[leaves] = self._rest - (saddle.c[leaves] + a * v[stems]) / self._pivot
        slope = saddle.slope(v)[stems]
        outward = (self._from_below & (slope > 0)) | (self._from_above & (slope < 0))
        pressed = np.flatnonzero((v[stems] == self._limit) & outward)
        owners = pressed[np.unique(stems[pressed], return_index=True)[1]]
        v[leaves[owners]] += (self._side * slope / a)[owners]
        return v


class ChangeUnits:
    """Measure the bounded entries in units of their range when that is tiny, as solvers have absolute tolerances.

    `saddle` is the reduced form of `qp`, whose box shows the ranges. The unit is a power of two, so nothing is rounded.
    """

    def __init__(self, qp: QP, saddle: Saddle) -> None:
        width = saddle.upper - saddle.lower
        boxed = np.isfinite(width) & (width > 0)
        unit = 2.0 ** np.ceil(np.log2(min(largest(width[boxed]), 1.0))) if boxed.any() else 1.0
        x_unit = unit if np.any(saddle.sign[boxed] == VARIABLE) else 1.0
        self._units = np.repeat([x_unit, unit / x_unit], [len(qp.q), len(qp.u)])
        self.reduced = qp
        if unit < 1:
            self.reduced = replace(qp, P=qp.P * (x_unit**2 / unit), q=qp.q * (x_unit / unit), u=qp.u / x_unit)

    def restore(self, v: Array) -> Array:
        """Return to the original units."""
        return v * self._units
