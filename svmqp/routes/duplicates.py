"""Restate a dual with one variable for each distinct point. Repeats only add singular directions, and work."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Array, Points, blocks
from svmqp.problem.problem import Problem
from svmqp.solvers.box.box import Box
from svmqp.storage import Stored

LEFT_OVER = 1e-14
"""Sharing a multiplier between repeats leaves a few roundings over. Up to this share of it, they are dropped."""


@dataclass(frozen=True)
class Merged(Stored):
    """A dual as a `Box` on the distinct points `rows`, with the way back to the caller's multipliers."""

    box: Box
    rows: Array
    group: Array
    """For each multiplier in use, its entry in the box."""
    upper: Array
    used: Array

    def per_multiplier(self, values: Array) -> Array:
        """Give each multiplier the value of its entry."""
        out = np.zeros(self.used.shape, dtype=values.dtype)
        out[self.used] = values[self.group]
        return out

    def sparsely(self, a: Array) -> Array:
        """Return the λ that fills one repeat before it starts on the next, which has the fewest support vectors."""
        upper, lam = self.upper[self.used], np.abs(a)[self.group]
        full = lam == (self.box.high - self.box.low)[self.group]
        lam[full] = upper[full]
        shared = np.flatnonzero(~full & (lam > 0) & (np.bincount(self.group)[self.group] > 1))
        left = np.abs(a)
        for j, entry in zip(shared, self.group[shared], strict=True):
            lam[j] = upper[j] if left[entry] >= upper[j] * (1 - LEFT_OVER) else left[entry]
            left[entry] = left[entry] - lam[j] if left[entry] - lam[j] > LEFT_OVER * abs(a[entry]) else 0.0
        out = np.zeros(self.used.shape)
        out[self.used] = lam
        return out


def merge_duplicates(problem: Problem) -> Merged:
    """Merge the multipliers that have the same point, sign and target. Entries come in a fixed, shuffled order."""
    form, used = problem.form, problem.form.used
    rows, point = np.unique(
        _first_copies(problem.space.X, problem.space.rows)[np.nonzero(used)[0]], return_inverse=True
    )
    sign = (form.A.T @ np.ones(form.A.shape[0]))[used.ravel()]
    t = sign * form.p[used]
    key = np.random.default_rng(0).permutation(len(rows))[point]  # files are often sorted, which is the worst order
    order = np.lexsort((t, sign, key))
    new = np.append(True, (np.diff(key[order]) != 0) | (np.diff(sign[order]) != 0) | (np.diff(t[order]) != 0))
    group, first = np.empty(len(t), dtype=int), order[new]
    group[order] = np.cumsum(new) - 1
    reach = sign[first] * np.bincount(group, form.upper[used])
    total = float(form.e[0]) if len(form.e) else None
    return Merged(
        Box(point[first], t[first], np.minimum(reach, 0), np.maximum(reach, 0), total), rows, group, form.upper, used
    )


def _first_copies(X: Points, rows: Array) -> Array:
    """Return, for each row, an earlier one of `rows` that equals it, or itself."""
    first = np.arange(X.shape[0])
    if X.ndim == 1:
        return first
    probe = np.random.default_rng(0).random(X.shape[1])
    key = X @ probe if sp.issparse(X) else np.einsum("ij,j->i", X, probe)
    _, leaders, position = np.unique(key[rows], return_index=True, return_inverse=True)
    first[rows] = rows[leaders[position]]
    suspects = np.flatnonzero(first != np.arange(len(first)))
    for part in blocks(len(suspects), 4096):
        copies = suspects[part]
        differs = np.asarray((X[copies] != X[first[copies]]).sum(axis=1)).ravel() > 0
        first[copies[differs]] = copies[differs]
    return first
