"""The true values of a kernel, as arrays of Arb's balls. Only the kernel's parameters are read from svmqp."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
from flint import arb, arb_mat

from svmqp.kernels import RBF, ChiSquare, HistogramIntersection, Linear, Polynomial
from svmqp.kernels.base import Multiple, Product, Sum

balls = np.frompyfunc(arb, 1, 1)
"""Turn an array of floats or fractions into one of balls. A float is taken exactly."""


def product(A, B):
    """Multiply two matrices of balls."""
    entries = (arb_mat(A.tolist()) * arb_mat(B.tolist())).entries()
    return np.array(entries, dtype=object).reshape(len(A), B.shape[1])


def true_gram(kernel, X):
    """Return K for the rows of the float array X."""
    points = balls(X)
    match kernel:
        case Linear():
            return product(points, points.T)
        case Polynomial():
            base = true_gram(Linear(), X) * arb(kernel.gamma) + arb(kernel.coef0)
            return math.prod(base for _ in range(kernel.degree))
        case RBF():
            inner, gamma = true_gram(Linear(), X), arb(kernel.gamma)
            return _symmetric(len(X), lambda i, j: (gamma * (2 * inner[i, j] - inner[i, i] - inner[j, j])).exp())
        case ChiSquare():
            return _symmetric(len(X), lambda i, j: (-arb(kernel.gamma) * _chi_square(points[i], points[j])).exp())
        case HistogramIntersection():
            return balls(np.minimum(X[:, None], X)).sum(axis=2)
        case Sum():
            return true_gram(kernel.left, X) + true_gram(kernel.right, X)
        case Product():
            return true_gram(kernel.left, X) * true_gram(kernel.right, X)
        case Multiple():
            return true_gram(kernel.kernel, X) * arb(kernel.factor)
    raise TypeError(f"The reference does not know {kernel!r}.")


def has_features(kernel) -> bool:
    """Tell whether the kernel has a finite Φ."""
    match kernel:
        case Sum() | Product():
            return has_features(kernel.left) and has_features(kernel.right)
        case Multiple():
            return has_features(kernel.kernel)
    return isinstance(kernel, Linear | Polynomial)


def true_features(kernel, X):
    """Return Φ, with its columns in the order of ``kernel.features``."""
    match kernel:
        case Linear():
            return balls(X)
        case Polynomial():
            columns = list(balls(X.T) * arb(kernel.gamma).sqrt())
            if kernel.coef0:
                columns.insert(0, np.full(len(X), arb(kernel.coef0).sqrt()))
            monomials = combinations_with_replacement(range(len(columns)), kernel.degree)
            return np.column_stack([math.prod(columns[j] for j in m) * arb(_orderings(m)).sqrt() for m in monomials])
        case Sum():
            return np.hstack([true_features(kernel.left, X), true_features(kernel.right, X)])
        case Product():
            left, right = true_features(kernel.left, X), true_features(kernel.right, X)
            return (left[:, :, None] * right[:, None, :]).reshape(len(X), -1)
        case Multiple():
            return true_features(kernel.kernel, X) * arb(kernel.factor).sqrt()
    raise TypeError(f"{kernel!r} has no finite Φ.")


def _symmetric(n, entry):
    K = np.empty((n, n), dtype=object)
    for i, j in combinations_with_replacement(range(n), 2):
        K[i, j] = K[j, i] = entry(i, j)
    return K


def _chi_square(x, z):
    return sum((a - b) * (a - b) / (a + b) for a, b in zip(x, z, strict=True) if a != b)


def _orderings(monomial):
    return math.factorial(len(monomial)) // math.prod(map(math.factorial, Counter(monomial).values()))
