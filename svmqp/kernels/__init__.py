"""Kernels k(x, z) = φ(x)ᵀφ(z). Parameters mean what they mean in scikit-learn."""

from svmqp.kernels.advice import suggest_kernel
from svmqp.kernels.base import Kernel
from svmqp.kernels.counts import ChiSquare, HistogramIntersection, Spectrum
from svmqp.kernels.mercer import check_mercer
from svmqp.kernels.supplied import Custom, FeatureMap, Precomputed
from svmqp.kernels.vectors import RBF, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "ChiSquare",
    "Custom",
    "FeatureMap",
    "HistogramIntersection",
    "Kernel",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "Spectrum",
    "check_mercer",
    "suggest_kernel",
]
