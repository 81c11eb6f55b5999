"""Kernels by the names that scikit-learn and the command line use."""

from dataclasses import fields
from typing import Any

from svmqp.errors import DataError
from svmqp.kernels.base import Kernel
from svmqp.kernels.counts import ChiSquare, HistogramIntersection, Spectrum
from svmqp.kernels.supplied import Custom, Precomputed
from svmqp.kernels.vectors import RBF, Linear, Polynomial, Sigmoid

KERNELS: dict[str, Any] = {
    "linear": Linear,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "chi2": ChiSquare,
    "intersection": HistogramIntersection,
    "spectrum": Spectrum,
    "precomputed": Precomputed,
}


def named(kernel: Any, **parameters: Any) -> Kernel:
    """Return the kernel for a name, with those of `parameters` that it takes. A kernel or a function passes too."""
    if callable(kernel):
        return kernel if isinstance(kernel, Kernel) else Custom(kernel)
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise DataError(f"kernel must be a function or one of {', '.join(KERNELS)}, but is {kernel!r}.")
    takes = {field.name for field in fields(KERNELS[kernel])}
    return KERNELS[kernel](**{name: value for name, value in parameters.items() if name in takes})
