"""The Gram matrix of the working set, kept from one round to the next."""

import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.numerics.jit import compiled
from svmqp.numerics.threads import for_each, per_core
from svmqp.solvers.box.working_set.gram import Gram
from svmqp.solvers.box.working_set.tiles import aligned, padded

HEADROOM = 4
"""K is made wider by one part in this many, so that a working set can grow a little and keep its values."""
MIN_COPIES = 2**17
"""Copying fewer values is not worth a thread."""
STRIP = 64
"""This many new rows are mirrored at a time."""


class Block:
    """K on the entries `members`, in the corner of `K`. An entry that stays keeps its place, and its values."""

    def __init__(self, gram: Gram, point: Array, capacity: int) -> None:
        self._gram, self._point = gram, point
        self._most = padded(min(capacity, len(point)) + 1)
        self._memory = aligned(self._most**2)
        self.members, self.K = np.zeros(0, dtype=int), np.zeros((0, 0))

    def hold(self, chosen: Array) -> None:
        """Make `chosen` the members. `K` always has room for one more."""
        size, members = len(chosen), np.full(len(chosen), -1)
        if size < len(self.K):
            stay = np.flatnonzero(np.isin(self.members[:size], chosen))
            members[stay] = self.members[stay]
        else:  # rows are kept short, because memory that is never touched costs nothing
            width = min(padded(size + size // HEADROOM + 1), self._most)
            self.K = self._memory[: width * width].reshape(width, width)
        old, new = np.flatnonzero(members >= 0), np.flatnonzero(members < 0)
        members[new] = np.setdiff1d(chosen, members[old], assume_unique=True)
        self.members = members
        if len(new):
            self._gram.fill(self._point[members[new]], self._point[members], self.K, new)
            for_each(lambda part: _mirror(self.K, old[part], new), per_core(len(old), MIN_COPIES // len(new)))


@compiled()
def _mirror(K: Array, old: Array, new: Array) -> None:
    """Copy the new rows into the new columns of the old rows, a few at a time so that the reads stay in cache."""
    for start in range(0, len(new), STRIP):
        for i in old:
            for j in new[start : start + STRIP]:
                K[np.uint64(i), np.uint64(j)] = K[np.uint64(j), np.uint64(i)]
