"""Gram matrices in rational arithmetic, for the kernels that have one."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp.errors import DataError
from svmqp.kernels import Custom, FeatureMap, HistogramIntersection, Kernel, Linear, Polynomial, Precomputed, Spectrum
from svmqp.kernels.base import Multiple, Product, Sum
from svmqp.numerics.arrays import Array, dense
from svmqp.routes.exact.numbers import Scaled, as_fraction, as_fractions

LARGEST_WHOLE_FLOAT = 2**31
"""A whole float below this is taken to be exact. A far larger one may be whole only because it was rounded."""


def rational_gram(kernel: Kernel, X: Array) -> Scaled:
    """Return the Gram matrix of `X`, which holds fractions or strings."""
    match kernel:
        case Linear():
            return _inner(X)
        case Polynomial():
            inner, denominator = _inner(X)
            gamma, coef0 = as_fraction(kernel.gamma) / denominator, as_fraction(kernel.coef0)
            (slope, constant), common = Scaled.of(np.array([gamma, coef0]))
            return Scaled((slope * inner + constant) ** kernel.degree, common**kernel.degree)
        case HistogramIntersection():
            counts, denominator = Scaled.of(X)
            return Scaled(np.array([np.minimum(row, counts).sum(axis=1) for row in counts]), denominator)
        case Spectrum():
            return Scaled(dense(kernel.gram(X, X)).astype(np.int64).astype(object), 1)
        case Precomputed():
            return Scaled.of(X)
        case FeatureMap():
            phi = kernel.phi
            Phi = _rational(kernel, lambda: phi(X) if kernel.on_matrices else [phi(x) for x in X])
            return _inner(Phi.reshape(len(X), -1))
        case Custom():
            k = kernel.function
            K = _rational(kernel, lambda: k(X, X) if kernel.on_matrices else [[k(x, z) for z in X] for x in X])
            return Scaled.of(K)
        case Sum() | Product():
            (A, p), (B, q) = rational_gram(kernel.left, X), rational_gram(kernel.right, X)
            return Scaled(A * q + B * p if isinstance(kernel, Sum) else A * B, p * q)
        case Multiple():
            (A, p), factor = rational_gram(kernel.kernel, X), as_fraction(kernel.factor)
            return Scaled(A * factor.numerator, p * factor.denominator)
    raise DataError(
        f"{kernel!r} has no exact answer: it is built on exp, whose value at any rational number but 0 is irrational, "
        "so neither K nor λ is rational. Use a linear or polynomial kernel, or rely on the float64 certificate."
    )


def _inner(X: Array) -> Scaled:
    integers, denominator = Scaled.of(X)
    return Scaled(integers @ integers.T, denominator**2)


def _rational(kernel: Kernel, call: Callable[[], Any]) -> Array:
    """Run the caller's function on fractions, and accept its result only if no rounding can have entered."""
    advice = (
        "For an exact answer it must use only +, −, × and ÷, with whole numbers or fractions.Fraction as constants."
    )
    try:
        values = np.array(call(), dtype=object)
    except (TypeError, AttributeError) as error:
        raise DataError(f"{kernel!r} does not work on fractions ({error}). {advice}") from error
    for value in values.flat:
        if not isinstance(value, numbers.Rational) and not (abs(value) < LARGEST_WHOLE_FLOAT and value == int(value)):
            raise DataError(f"{kernel!r} gave the rounded number {value}. {advice}")
    return as_fractions(values)
