"""Kernel values by BLAS, which beats the tiles on points with many features and few zeros, and on whole blocks."""

import numpy as np

from svmqp.numerics.arrays import Array, Points, blocks, dense, squared_norms
from svmqp.numerics.jit import compiled
from svmqp.numerics.threads import for_each
from svmqp.solvers.box.working_set.compiled.lanes import WIDTH, load, store
from svmqp.solvers.box.working_set.tiles import GAUSSIAN, Formula, outer_function, padded

PANEL = 256
"""Columns for one call of BLAS: enough to run at full speed, and few enough for the result to stay in cache."""


class Panels:
    """The same kernel as `Tiles`, from a dense copy of some `rows` of X."""

    def __init__(self, X: Points, rows: Array, formula: Formula) -> None:
        self.points = dense(X[rows])
        self.points -= formula.centre(self.points, np.arange(len(rows)))
        self.points *= formula.scale
        self.norms = squared_norms(self.points)
        self.offsets, self.degree = formula.offsets(self.norms), formula.degree

    def diagonal(self) -> Array:
        """Return K[i, i] for each point."""
        inner = self.norms + 2 * self.offsets
        return np.exp2(inner) if self.degree == GAUSSIAN else inner**self.degree

    def block(self, rows: Array | slice, columns: Array | slice) -> Array:
        """Return K[rows, columns]. Slices copy no points, and BLAS does half the work if they are the same."""
        return self._block(self.points[rows], rows, columns)

    def fill(self, rows: Array, columns: Array, out: Array, places: Array) -> None:
        """Write k(rows[j], columns[i]) to out[places[j], i]."""
        left = self.points[rows]

        def work(part: slice) -> None:
            out[places, part] = self._block(left, rows, columns[part])

        for_each(work, blocks(len(columns), PANEL))

    def _block(self, left: Array, rows: Array | slice, columns: Array | slice) -> Array:
        right = self.points[columns]
        size = len(left) * len(right)
        values = np.empty(padded(size))
        K = np.dot(left, right.T, values[:size].reshape(len(left), len(right)))
        _finish(values, self.offsets[rows], self.offsets[columns], self.degree)
        return K


@compiled()
def _finish(values: Array, row_offsets: Array, column_offsets: Array, degree: int) -> None:
    """Turn inner products into kernel values. They are stored row by row, with room for a whole last vector."""
    width = len(column_offsets)
    values[len(row_offsets) * width :] = 0.0
    for j, offset in enumerate(row_offsets):
        row = values[j * width : (j + 1) * width]
        for i in range(width):
            row[i] += offset + column_offsets[i]
    for i in range(0, len(values), WIDTH):
        store(values, i, outer_function(load(values, i), degree))
