"""Kernels that the caller supplies: as a feature map, as a function, or as a matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.points import Kind
from svmqp.kernels.base import Kernel
from svmqp.numerics.arrays import Array, Points, dense


def _some(X: Points, count: int) -> Points:
    return X[np.arange(count) % X.shape[0]]


def _each(X: Points) -> list[Any]:
    return list(dense(X))


def _as_reals(result: Any) -> Array:
    """Convert what a caller's function returned. NumPy would silently drop an imaginary part."""
    values = dense(result)
    if np.iscomplexobj(values) or (values.dtype == object and any(map(np.iscomplexobj, values.flat))):
        raise ValueError("its values are complex. Give their real and imaginary parts as separate real features")
    return np.array(values, dtype=np.float64)


def _as_table(result: Any, rows: int) -> Array:
    table = _as_reals(result)
    return table.reshape(rows, -1) if table.ndim == 1 and len(table) == rows else table


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


@dataclass(frozen=True, repr=False)
class FeatureMap(Kernel):
    """The kernel of your own feature map, k(x, z) = φ(x)ᵀφ(z).

    Parameters
    ----------
    phi : callable
        Takes a matrix of points and returns a matrix with a row for each, or takes one point and returns a vector.
    """

    phi: Callable[[Any], Any]
    _on_matrices: bool = field(default=True, compare=False, kw_only=True)
    is_its_features = True

    def __post_init__(self) -> None:
        if not callable(self.phi):
            raise DataError(f"FeatureMap needs a function, but got {type(self.phi).__name__}.")

    def __repr__(self) -> str:
        return f"FeatureMap({_name(self.phi)})"

    @property
    def on_matrices(self) -> bool:
        """Whether `phi` is called on many points at once. Fitting finds this out."""
        return self._on_matrices

    @property
    def kind(self) -> Kind:
        return "anything"

    def fitted(self, X: Points, weights: Array) -> Kernel:
        try:
            with np.errstate(all="ignore"):
                three, four = (_as_table(np.real(dense(self.phi(_some(X, count)))), count) for count in (3, 4))
        except Exception:  # a map of single points may fail in any way on a matrix; its real errors surface later
            return replace(self, _on_matrices=False)
        shaped = three.ndim == 2 and len(three) == 3 and four.shape == (4, three.shape[1])
        return replace(self, _on_matrices=shaped and np.allclose(three, four[:3], atol=0, equal_nan=True))

    def dimension(self, X: Points) -> int:
        return int(self.feature_matrix(X[:1]).shape[1])

    def feature_matrix(self, X: Points) -> Array:
        n = X.shape[0]
        try:
            Phi = _as_table(self.phi(X.copy()) if self._on_matrices else [self.phi(x) for x in _each(X.copy())], n)
        except (TypeError, ValueError, IndexError) as error:
            raise DataError(f"{self!r} must map each point, by itself, to a vector of real numbers: {error}") from error
        if Phi.ndim != 2 or len(Phi) != n or Phi.size == 0:
            raise DataError(f"{self!r} returned shape {Phi.shape} for {n} points. It must give one row for each.")
        if not np.isfinite(Phi).all():
            i, j = np.argwhere(~np.isfinite(Phi))[0]
            raise DataError(f"{self!r} gives {Phi[i, j]} at row {i}, feature {j}.")
        return Phi

    def gram(self, A: Points, B: Points) -> Array:
        return self.feature_matrix(A) @ self.feature_matrix(B).T


@dataclass(frozen=True, repr=False)
class Custom(Kernel):
    """The kernel of your own function. svmqp checks Mercer's condition on the training points.

    Parameters
    ----------
    function : callable
        Takes two matrices of points and returns their Gram matrix, as in scikit-learn. A function k(x, z) of two
        single points works too, more slowly.
    """

    function: Callable[[Any, Any], Any]
    _on_matrices: bool = field(default=True, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise DataError(f"Custom needs a function, but got {type(self.function).__name__}.")

    def __repr__(self) -> str:
        return f"Custom({_name(self.function)})"

    @property
    def on_matrices(self) -> bool:
        """Whether `function` is called on many points at once. Fitting finds this out."""
        return self._on_matrices

    @property
    def kind(self) -> Kind:
        return "anything"

    @property
    def always_psd(self) -> bool:
        return False

    def fitted(self, X: Points, weights: Array) -> Kernel:
        try:
            shaped = all(np.shape(self.function(_some(X, a), _some(X, b))) == (a, b) for a, b in [(2, 3), (3, 4)])
        except Exception:  # a function of single points may fail in any way on matrices; its real errors surface later
            shaped = False
        return replace(self, _on_matrices=shaped)

    def gram(self, A: Points, B: Points) -> Array:
        A, B = A.copy(), B.copy()
        expected = "must return the Gram matrix of two sets of points, or one number for two points"
        try:
            if self._on_matrices:
                K = _as_reals(self.function(A, B))
            else:
                others = _each(B)
                K = _as_reals([[self.function(a, b) for b in others] for a in _each(A)])
        except (TypeError, ValueError, IndexError) as error:
            raise DataError(f"{self!r} {expected}: {error}") from error
        if K.shape != (A.shape[0], B.shape[0]):
            raise DataError(f"{self!r} {expected}, but gave shape {K.shape} for {A.shape[0]} and {B.shape[0]} points.")
        return K


@dataclass(frozen=True)
class Precomputed(Kernel):
    """A Gram matrix in place of points.

    To train, pass the n × n matrix K as X. To predict, pass the m × n matrix of k(zᵢ, xⱼ) as Z.
    """

    @property
    def kind(self) -> Kind:
        return "gram"

    @property
    def always_psd(self) -> bool:
        return False

    def gram(self, A: Points, B: Points) -> Array:
        return A[:, B]
