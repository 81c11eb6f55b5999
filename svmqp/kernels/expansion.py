"""Evaluate Σⱼ aⱼ·k(z, xⱼ) in blocks, so that no large Gram matrix is ever held."""

import numpy as np

from svmqp.arrays import Array, Points, blocks
from svmqp.kernels.base import Kernel


def expand(kernel: Kernel, Z: Points, anchors: Points, coefficients: Array) -> Array:
    """Return kernel(Z, anchors) @ coefficients."""
    out = np.zeros((Z.shape[0], *coefficients.shape[1:]))
    for columns in blocks(len(coefficients), 1024):
        for rows in blocks(Z.shape[0], 1024):
            out[rows] += kernel._finite_gram(Z[rows], anchors[columns]) @ coefficients[columns]
    return out
