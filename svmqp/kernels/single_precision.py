"""Repair a float32 Gram matrix that breaks Mercer's condition only by its own rounding.

Rounding moves each Kᵢⱼ by up to η·√(Kᵢᵢ·Kⱼⱼ). So with K scaled to a unit diagonal, it can make Kᵢⱼ and Kⱼᵢ differ by
2η, and it can lower vᵀKv by η·‖v‖₁². A matrix that is further off is left as it is, for Mercer's check to refuse.
"""

import numpy as np
import scipy.linalg

from svmqp.kernels import mercer
from svmqp.numerics.arrays import Array, largest

ENTRY_ROUNDING = 32 * float(np.finfo(np.float32).eps)
"""η. A kernel value has been through a sum over the features, and often through a power or an exponential."""


def repaired(K: Array, rows: Array) -> tuple[Array, str | None]:
    """Return K with (K + Kᵀ)/2 + δ·Diag(K) on `rows`, for the least δ that is enough, and a note if that changed it."""
    if len(rows) > mercer.MAX_POINTS:
        return K, None
    part = K[np.ix_(rows, rows)]
    lengths = np.sqrt(np.maximum(part.diagonal(), np.finfo(np.float32).tiny))
    scaled = part / np.outer(lengths, lengths)
    asymmetry = largest(scaled - scaled.T)
    if asymmetry > 2 * ENTRY_ROUNDING:
        return K, None
    shift = _explained_shift((scaled + scaled.T) / 2)
    changes = []
    if asymmetry:
        changes.append(f"averaged with its transpose, from which it differed by up to {largest(part - part.T):.2g}")
    if shift:
        changes.append(f"made positive semidefinite by raising each diagonal entry by {shift:.2g} of itself")
    if not changes:
        return K, None

    K = K.copy()
    K[np.ix_(rows, rows)] = (part + part.T) / 2 + np.diag(shift * lengths**2)
    K.flags.writeable = False
    return K, (
        f"The float32 Gram matrix was {', and '.join(changes)}. Rounding to float32 explains that much. The "
        "certificate is for the repaired matrix."
    )


def _explained_shift(K: Array) -> float:
    """Return the size of the most negative eigenvalue, or 0 if there is none or rounding cannot explain them all."""
    values, vectors = scipy.linalg.eigh(K, driver="evd")
    if values[0] >= -mercer.ROUNDING * largest(values):
        return 0.0
    # ‖v‖₁² reaches n only if all the errors conspire. Independent ones have a norm that grows as √n.
    explained = ENTRY_ROUNDING * np.minimum(np.abs(vectors).sum(axis=0) ** 2, np.sqrt(len(K)))
    return -float(values[0]) if np.all(-values <= explained) else 0.0
