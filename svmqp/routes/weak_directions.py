"""Look for a better answer along the directions that hardly move any constraint.

A feature in tiny units is such a direction, and so is the difference of two features that are nearly equal. If nothing
curves the objective along it, a gradient that passes for zero can still lead far downhill.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmqp.certificate.program_conditions import Optimality
from svmqp.certificate.tolerances import LAST_DIGITS, pointwise_tolerance
from svmqp.errors import SolveError
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.program import MatrixProgram, Point
from svmqp.routes import programs
from svmqp.routes.through_cvxpy import SolveOptions


def improved(solved: programs.Solved, weights: Array, stated: MatrixProgram, options: SolveOptions) -> programs.Solved:
    """Solve again in whitened weights if the gradient is not zero in those, and return that answer if it is better.

    `stated` is the program before it was centred. Its entries show which differences are only rounding.
    """
    first = solved.optimality
    program, flat = first.program, weights[first.program.P.diagonal()[weights] == 0]
    if not len(flat) or not np.isfinite(first.gap) or not first.gradient_scale:
        return solved
    basis, share = _whitening(program.A[:, flat], stated.A[:, flat]), pointwise_tolerance(first.tol)
    if largest(basis.T @ first.gradient[flat]) <= share * first.gradient_scale:
        return solved
    # A variable with a tiny cost, such as the t of 10⁻¹²·t with t ≥ ‖w‖, has to grow along with the weights.
    costs = np.abs(program.q) / first.gradient_scale
    units = 1 / np.where((costs > 0) & (costs < share), costs, 1.0)
    units[flat] = 1.0
    scaled, others = sp.diags_array(units, format="csc"), np.delete(np.arange(len(units)), flat)
    T = sp.hstack([scaled[:, others], scaled[:, flat] @ sp.csc_array(basis)], "csc")
    whitened = program.substituted(T)
    sizes = _row_sizes(whitened)
    whitened = replace(whitened, A=sp.csc_array(sp.diags_array(1 / sizes) @ whitened.A), b=whitened.b / sizes)
    with suppress(SolveError):  # the basis may span too few of the weights for a feasible point
        second, stages = programs.solve(whitened, options, "primal")
        if second.feasibility("").ok and second.value < first.value - share * first.scale:
            x, s, z = second.point
            return programs.Solved(Optimality(program, Point(T @ x, s * sizes, z / sizes), first.tol), stages)
    return solved


def _row_sizes(program: MatrixProgram) -> Array:
    """Return the power of two that brings each large row down to size. The rows of one cone must share theirs."""
    sizes = np.maximum(abs(program.A).max(axis=1).toarray().ravel(), 1.0)
    ends = program.linear_rows + np.cumsum([0, *(cone.rows for cone in program.cones)])
    for start, stop in pairwise(ends):
        sizes[start:stop] = sizes[start:stop].max()
    return 2.0 ** np.floor(np.log2(sizes))


def _whitening(A: sp.csc_array, stated: sp.csc_array) -> Array:
    """Return directions along which the rows of A that hold points change by orthonormal vectors."""
    # A row with one weight, such as a bound, would hide how little that weight moves the scores.
    rows = np.flatnonzero((stated != 0).sum(axis=1) >= min(2, stated.shape[1]))
    if not len(rows):
        return np.zeros((A.shape[1], 0))
    sizes = np.linalg.norm(stated[rows].toarray(), axis=0)
    sizes[sizes == 0] = 1.0
    _, singular, directions = scipy.linalg.svd(A[rows].toarray() / sizes, full_matrices=False)
    is_real = singular > LAST_DIGITS * np.sqrt(len(sizes))
    return directions[is_real].T / singular[is_real] / sizes[:, None]
