"""Evaluate a kernel on all cores and in small blocks, so that no large Gram matrix is ever held."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from svmqp.arrays import Array, Points, blocks
from svmqp.errors import DataError
from svmqp.kernels.base import Kernel
from svmqp.threads import cores, for_each


def expand(kernel: Kernel, Z: Points, anchors: Points, coefficients: Points) -> Array:
    """Return Σⱼ coefficientsⱼ·k(z, anchorⱼ) for each row z."""
    out = np.zeros((Z.shape[0], *coefficients.shape[1:]))

    def work(part: slice) -> None:
        for rows, columns, block in kernel._blocks(Z[part], anchors):
            out[part][rows] += block @ coefficients[columns]

    if coefficients.shape[0]:
        _in_parts(kernel, work, Z.shape[0], coefficients.shape[0])
    if np.isfinite(coefficients.sum()):
        _require_finite(kernel, out)
    return out


def explicit_scores(kernel: Kernel, Z: Points, w: Array) -> Array:
    """Return wᵀφ(z) for each row z."""
    step = Z.shape[0] if sp.issparse(kernel._features(Z[:1])) else 2**20 // len(w)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = np.concatenate([kernel._features(Z[rows]) @ w for rows in blocks(Z.shape[0], step)])
    return _require_finite(kernel, scores) if np.isfinite(w).all() else scores


def fill(kernel: Kernel, Z: Points, anchors: Points, out: Array, places: Array) -> None:
    """Write the kernel row of Z[i] to out[places[i]]."""

    def work(part: slice) -> None:
        for rows, columns, block in kernel._blocks(Z, anchors[part]):
            out[:, part][places[rows], columns] = _require_finite(kernel, block)

    _in_parts(kernel, work, anchors.shape[0], Z.shape[0])


def _in_parts(kernel: Kernel, work: Callable[[slice], None], count: int, other: int) -> None:
    def quietly(part: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            work(part)

    threads = kernel._always_psd and kernel._kind == "numbers"  # the caller's own function may not be safe in threads
    if threads and count * other > 200_000:
        pieces = cores() * max(-(-count // (2048 * cores())), 1)
        for_each(quietly, blocks(count, -(-count // pieces)))
    else:
        quietly(slice(0, count))


def _require_finite(kernel: Kernel, values: Array) -> Array:
    if not np.isfinite(values).all():
        raise DataError(f"{kernel!r} is not finite on these points. Rescale the data or mend the kernel.")
    return values
