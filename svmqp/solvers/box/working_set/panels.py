"""Kernel values by BLAS, which beats the tiles on points with many features and few zeros."""

import numpy as np

from svmqp.numerics.arrays import Array, blocks
from svmqp.numerics.jit import compiled
from svmqp.numerics.threads import for_each
from svmqp.solvers.box.working_set.compiled.lanes import WIDTH, fma, load, splat, store
from svmqp.solvers.box.working_set.tiles import Tiles, outer_function, padded

PANEL = 256
"""Columns for one call of BLAS: enough to run at full speed, and few enough for the result to stay in cache."""


class Panels:
    """The same kernel as `tiles`, from a dense copy of its points."""

    def __init__(self, tiles: Tiles) -> None:
        self._points, self._offsets, self._degree = tiles.dense_points(), tiles.offsets, tiles.degree

    def fill(self, rows: Array, columns: Array, out: Array, places: Array) -> None:
        """Write k(rows[j], columns[i]) to out[places[j], i]. The rows of `out` are padded to a multiple of WIDTH."""
        columns = np.resize(columns, padded(len(columns)))
        left, offsets, starts = self._points[rows], self._offsets[rows], places * out.shape[1]

        def work(part: slice) -> None:
            inner = left @ self._points[columns[part]].T
            _finish(inner, offsets, self._offsets[columns[part]], self._degree, starts + part.start, out.reshape(-1))

        for_each(work, blocks(len(columns), padded(PANEL)))


@compiled()
def _finish(inner: Array, row_offsets: Array, column_offsets: Array, degree: int, starts: Array, out: Array) -> None:
    height, width = inner.shape
    for j in range(height):
        for i in range(0, width, WIDTH):
            offsets = fma(load(column_offsets, i), splat(1.0), splat(row_offsets[j]))
            store(out, starts[j] + i, outer_function(fma(load(inner, j * width + i), splat(1.0), offsets), degree))
