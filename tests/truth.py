"""True values as fractions, to hold balls against. Each kernel is written out again here, from its definition."""

from collections import Counter
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np

from svmqp import kernels
from svmqp.kernels.base import Multiple, Product, Sum
from svmqp.numerics.arrays import dense

exact = np.vectorize(Fraction, otypes=[object])
DIGITS = Context(prec=80)
LOWEST_EXPONENT = -2000
"""Lower exponents are raised to this one. Its exp is far below every float, and is still a fraction of modest size."""


def centre(ball):
    return exact(ball.middle) + exact(ball.remainder)


def holds(ball, truth):
    """Tell whether each true value is in its ball. A radius that is not finite claims nothing, so it holds too."""
    claims = np.isfinite(ball.radius)
    ball, truth = ball[claims], np.broadcast_to(np.asarray(truth, dtype=object), claims.shape)[claims]
    return bool(np.all(abs(centre(ball) - truth) <= exact(ball.radius)))


def in_decimals(function, values):
    def one(value):
        return Fraction(function(DIGITS.divide(Decimal(value.numerator), Decimal(value.denominator))))

    return np.vectorize(one, otypes=[object])(values)


def exp(values):
    return in_decimals(DIGITS.exp, np.maximum(values, Fraction(LOWEST_EXPONENT)))


def true_gram(kernel, A, B=None):
    B = A if B is None else B
    match kernel:
        case Sum():
            return true_gram(kernel.left, A, B) + true_gram(kernel.right, A, B)
        case Product():
            return true_gram(kernel.left, A, B) * true_gram(kernel.right, A, B)
        case Multiple():
            return Fraction(kernel.factor) * true_gram(kernel.kernel, A, B)
        case kernels.FeatureMap():
            return true_gram(kernels.Linear(), kernel.phi(dense(A)), kernel.phi(dense(B)))
        case kernels.Spectrum(k=k):
            left, right = ([Counter(s[i : i + k] for i in range(len(s) - k + 1)) for s in M] for M in (A, B))
            return exact([[sum(a[piece] * b[piece] for piece in a) for b in right] for a in left])
    x, z = exact(dense(A))[:, None], exact(dense(B))[None]
    match kernel:
        case kernels.Linear():
            return (x * z).sum(axis=2)
        case kernels.Polynomial():
            return (Fraction(kernel.gamma) * (x * z).sum(axis=2) + Fraction(kernel.coef0)) ** kernel.degree
        case kernels.RBF():
            return exp(-Fraction(kernel.gamma) * ((x - z) ** 2).sum(axis=2))
        case kernels.ChiSquare():
            return exp(-Fraction(kernel.gamma) * ((x - z) ** 2 / np.where(x + z == 0, 1, x + z)).sum(axis=2))
        case kernels.HistogramIntersection():
            return np.minimum(x, z).sum(axis=2)
    raise TypeError(f"{kernel!r} has no formula here.")
