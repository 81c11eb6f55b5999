"""Decide whether an optimum in float64 is good enough to judge a λ.

Along a direction in which the dual has curvature σ, an error e in the margins moves the optimal λ by about e/σ. Where
the points on the margin are nearly dependent, σ is tiny, and a certified λ can be far from the optimal one.
"""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import pdist

from svmqp.kernels.spaces import ExplicitSpace
from svmqp.marking.exact_optima import ExactOptima
from svmqp.marking.optima import Optima
from svmqp.numerics.arrays import EPS, Array, dense, largest

SAFETY = 10
"""The optimum's own error must be this many times smaller than the error that the student is allowed."""
LAST_DIGITS = 1e-13
"""Margins or points that agree this closely differ only by the rounding of the data."""
NEAR_COPY = 1e-6
"""Two different points this close, beside the size of the data, are never taken to be a tie."""


def is_settled(optima: Optima, rtol: float) -> bool:
    """Whether float64 fixes λ to well within `rtol`, apart from how copies of one point share their multiplier."""
    rows = _without_copies(optima, optima.on_margin)
    return _is_firm(optima, rows, _stretches(optima, rows), rtol)


def is_tied_by_rounding(optima: Optima, exact: ExactOptima | None, rtol: float) -> bool:
    """Whether λ is settled, once the points that are tied up to the last digits of the data count as tied."""
    space, rows = optima.space, _without_copies(optima, optima.on_margin)
    X, stretches = dense(space.X[rows]), _stretches(optima, rows)
    if not (isinstance(space, ExplicitSpace) or space.kernel.kind == "gram") or X.ndim == 1:
        return False  # under a kernel such as RBF, different points are never dependent
    if np.any(pdist(X, "chebyshev") <= NEAR_COPY * largest(X)):
        return False
    excess = exact.excess[np.searchsorted(space.rows, rows)].astype(float) if exact else optima.excess[rows]
    untied = stretches[stretches > LAST_DIGITS * largest(optima.radii)]
    return bool(largest(excess) <= LAST_DIGITS) and _is_firm(optima, rows, untied, rtol)


def _stretches(optima: Optima, rows: Array) -> Array:
    """Return how far w goes for a unit move of these multipliers, in each direction. Its square is the curvature."""
    moves = scipy.linalg.null_space(np.ones((1, len(rows)))) if optima.has_bias and len(rows) else np.eye(len(rows))
    if not moves.size:
        return np.zeros(0)
    Phi = optima.space.basis.points[np.searchsorted(optima.space.rows, rows)]
    singular_values = np.linalg.svd(moves.T @ Phi, compute_uv=False)
    return np.pad(singular_values, (0, moves.shape[1] - len(singular_values)))


def _is_firm(optima: Optima, rows: Array, stretches: Array, rtol: float) -> bool:
    sum_error = EPS * largest(optima.radii[rows]) * (optima.lam @ optima.radii)
    margin_error = optima.kkt_error + optima.input_error + sum_error
    return bool(np.all(SAFETY * margin_error <= rtol * optima.lam.max() * stretches**2))


def _without_copies(optima: Optima, rows: Array) -> Array:
    first = {tuple(np.ravel(x).tolist()): i for i, x in zip(rows, dense(optima.space.X[rows]), strict=True)}
    return np.array(list(first.values()), dtype=int)
