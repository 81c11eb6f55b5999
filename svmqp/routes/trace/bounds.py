"""Turn a solver's unfinished answer into a feasible one, so that its objective bounds the optimum.

OSQP meets the constraints only in the limit, and SMO has no b or slacks at all. The objective of an infeasible point
can lie on either side of the optimum, and so would show nothing of weak duality.
"""

import numpy as np

from svmqp.numerics.arrays import Array


def feasible_multipliers(lam: Array, y: Array, C: Array, bias: bool) -> Array:
    """Clip λ to its bounds, and shrink the class with the larger sum until yᵀλ = 0."""
    lam = np.clip(lam, 0.0, C)
    positive, negative = lam[y > 0].sum(), lam[y < 0].sum()
    if not bias or positive == negative:
        return lam
    heavier = y > 0 if positive > negative else y < 0
    return np.where(heavier, lam * min(positive, negative) / max(positive, negative), lam)


def dual_objective(lam: Array, Phi: Array, y: Array) -> float:
    """Return 1ᵀλ − ½‖Σᵢ λᵢyᵢφ(xᵢ)‖²."""
    w = (y * lam) @ Phi
    return float(lam.sum() - w @ w / 2)


def primal_objective(w: Array, Phi: Array, y: Array, C: Array, bias: bool) -> float:
    """Return ½‖w‖² + Σᵢ Cᵢsᵢ, with the best b and the least slacks for this w.

    A hard margin has no slack, so w is rescaled until its least margin is 1. If w does not separate the classes, no
    multiple of it is feasible, and the objective is ∞.
    """
    f = Phi @ w
    if np.isinf(C).all():
        least_margin = (f[y > 0].min() - f[y < 0].max()) / 2 if bias else (y * f).min()
        return float(np.sum((w / least_margin) ** 2) / 2) if least_margin > 0 else np.inf
    b = _best_bias(y - f, y, C) if bias else 0.0
    return float(w @ w / 2 + C @ np.maximum(1 - y * (f + b), 0))


def _best_bias(corners: Array, y: Array, C: Array) -> float:
    """Minimize the hinge losses over b. Their slope starts at −Σ Cᵢ over yᵢ = +1, and gains Cᵢ at each corner."""
    order = np.argsort(corners)
    slopes = np.cumsum(C[order]) - C[y > 0].sum()
    return float(corners[order][np.argmax(slopes >= 0)])
