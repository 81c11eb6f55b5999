"""Kernels on vectors of numbers: linear, polynomial, Gaussian and sigmoid."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from svmqp.errors import DataError
from svmqp.inputs.parameters import as_count, as_number, as_positive
from svmqp.inputs.points import LARGEST_VALUE
from svmqp.kernels import distances
from svmqp.kernels.base import Kernel, RelativeRounding
from svmqp.numerics.arrays import EPS, Array, Points, blocks, dense, most_terms, squared_norms
from svmqp.numerics.ball import Ball
from svmqp.numerics.exact import roundings
from svmqp.numerics.exponential import exp_of_negative
from svmqp.numerics.products import BLOCK_ENTRIES, inner_products

Gamma: TypeAlias = float | Literal["scale", "auto"]
LEAST_ROWS = 32
"""Monomials are formed for at least this many points at a time."""


def _inner(A: Points, B: Points) -> Array:
    return dense(A @ B.T)


class _WithGamma(Kernel):
    """A kernel whose γ is a number, "auto" for 1/d, or "scale" for 1/(d·Var X)."""

    gamma: Gamma

    def __post_init__(self) -> None:
        if not isinstance(self.gamma, str):
            as_positive(self.gamma, "gamma")
        elif self.gamma not in ("scale", "auto"):
            raise DataError(f"gamma must be a positive number, 'scale' or 'auto', but is {self.gamma!r}.")

    def __repr__(self) -> str:
        shown = (
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in vars(self).items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def fitted(self, X: Points, weights: Array) -> Kernel:
        if not isinstance(self.gamma, str):
            return self
        spread = X.shape[1] * (_variance(X, weights) if self.gamma == "scale" else 1.0)
        if 0 < spread < 1 / LARGEST_VALUE or spread > LARGEST_VALUE:
            raise DataError(f"gamma='scale' is 1/(d·Var X), and d·Var X = {spread:.3g} is out of range. Rescale X.")
        return replace(self, gamma=1.0 / spread if spread > 0 else 1.0)  # type: ignore[type-var]


def _variance(X: Points, weights: Array) -> float:
    """Return the variance of all entries of `X`, counting each row as often as its weight says."""
    share = weights / (weights.sum() * X.shape[1])
    mean = float(np.sum(share @ X))
    if sp.issparse(X):
        return float(share @ squared_norms(X)) - mean**2
    variance = float(share @ squared_norms(X - mean))
    only_rounding = variance <= (8 * EPS * mean) ** 2  # of the mean, when every entry is the same
    return 0.0 if only_rounding else variance


@dataclass(frozen=True)
class Linear(Kernel):
    """The linear kernel, k(x, z) = xᵀz."""

    is_its_features = True

    def gram(self, A: Points, B: Points) -> Array:
        return _inner(A, B)

    def diagonal(self, X: Points) -> Array:
        return squared_norms(X)

    def dimension(self, X: Points) -> int:
        return int(X.shape[1])

    def feature_matrix(self, X: Points) -> Points:
        return X


@dataclass(frozen=True, repr=False)
class Polynomial(_WithGamma):
    """The polynomial kernel, k(x, z) = (γ·xᵀz + coef0)^degree.

    Parameters
    ----------
    degree : int, default 3
    gamma : float, "scale" or "auto", default 1
    coef0 : float, default 1
        A negative value can break Mercer's condition.

    Notes
    -----
    `features` lists the monomials by rising degree: (1, √2·x₁, √2·x₂, x₁², √2·x₁x₂, x₂²) for (1 + xᵀz)².
    """

    degree: int = 3
    gamma: Gamma = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "degree", as_count(self.degree, "degree"))
        as_number(self.coef0, "coef0")

    @property
    def always_psd(self) -> bool:
        return self.coef0 >= 0

    def gram(self, A: Points, B: Points) -> Array:
        return _power(float(self.gamma) * _inner(A, B) + float(self.coef0), self.degree)

    def diagonal(self, X: Points) -> Array:
        with np.errstate(over="ignore"):
            values = _power(float(self.gamma) * squared_norms(X) + float(self.coef0), self.degree)
        return values if np.isfinite(values).all() else super().diagonal(X)  # which names the point that overflows

    def rounding(self, X: Points) -> float:
        return roundings(self.degree * (most_terms(X) + 3))

    def precise_gram(self, A: Points, B: Points) -> Ball:
        return _power(float(self.gamma) * inner_products(A, B) + float(self.coef0), self.degree)

    def dimension(self, X: Points) -> int | None:
        if self.coef0 < 0 or self.degree > 100:
            return None
        return math.comb(X.shape[1] + self.degree - int(self.coef0 == 0), self.degree)

    def feature_matrix(self, X: Points) -> Points:
        """Expand (uᵀv)^degree, for u = (√coef0, √γ·x), by the multinomial theorem."""
        U = math.sqrt(float(self.gamma)) * dense(X)
        if self.coef0 > 0:
            U = np.column_stack([np.full(len(U), math.sqrt(self.coef0)), U])
        factors, orderings = _monomials(U.shape[1], self.degree)
        Phi, roots = np.empty((len(U), len(orderings))), np.sqrt(np.array(orderings, dtype=float))
        for rows in blocks(len(U), max(BLOCK_ENTRIES // len(roots), LEAST_ROWS)):
            variables = U[rows].T.copy()  # with a row for each, taking one is a plain copy
            monomials = roots[:, None] * variables[factors[0]]
            for factor in factors[1:]:
                monomials *= variables[factor]
            Phi[rows] = monomials.T
        return Phi

    @property
    def feature_roundings(self) -> int:
        return 3 * self.degree + 2  # a root and two products for each factor, and the root of the coefficient

    def precise_features(self, X: Points) -> Ball:
        U = Ball.of(float(self.gamma)).sqrt() * dense(X)
        if self.coef0 > 0:
            U = Ball.joined([Ball.of(np.full((X.shape[0], 1), float(self.coef0))).sqrt(), U], axis=1)
        factors, orderings = _monomials(U.middle.shape[1], self.degree)
        Phi = Ball.of_fractions([Fraction(count) for count in orderings]).sqrt()
        for columns in factors:
            Phi = Phi * U[:, columns]
        return Phi


class Unexpanded(Polynomial):
    """A polynomial kernel that is used through its values alone, for a caller that has no need of its Φ."""

    def __repr__(self) -> str:
        return repr(Polynomial(self.degree, self.gamma, self.coef0))

    def dimension(self, X: Points) -> None:
        return None


def _power(base: Any, degree: int) -> Any:
    """Raise an array or a ball to a power by repeated squaring. pow() is fifty times slower on negative numbers."""
    power = base
    for bit in f"{degree:b}"[1:]:
        power = power * power * base if bit == "1" else power * power
    return power


def _monomials(variables: int, degree: int) -> tuple[Array, list[int]]:
    """Return the factors of each monomial of one degree, in a column, and in how many orders they can be written."""
    monomials = list(combinations_with_replacement(range(variables), degree))
    repeats = [math.prod(map(math.factorial, Counter(monomial).values())) for monomial in monomials]
    return np.transpose(monomials), [math.factorial(degree) // count for count in repeats]


@dataclass(frozen=True, repr=False)
class RBF(_WithGamma):
    """The Gaussian kernel, k(x, z) = exp(−γ‖x − z‖²).

    Parameters
    ----------
    gamma : float, "scale" or "auto", default "scale"
        "scale" is 1/(d·Var X) and "auto" is 1/d, as in scikit-learn.
    """

    gamma: Gamma = "scale"

    def gram(self, A: Points, B: Points) -> Array:
        K = np.empty((A.shape[0], B.shape[0]))
        for rows, columns, block in self.gram_blocks(A, B):
            K[rows, columns] = block
        return K

    def gram_blocks(self, A: Points, B: Points, compiled: bool = False) -> Iterator[tuple[slice, slice, Array]]:
        if compiled:
            from svmqp.kernels.exponential import exp
        for rows, columns, exponent in distances.exponents(A, B, float(self.gamma)):
            yield rows, columns, exp(exponent) if compiled else np.exp(exponent, out=exponent)

    def diagonal(self, X: Points) -> Array:
        return np.ones(X.shape[0])

    def rounding(self, X: Points) -> float:
        return distances.absolute_rounding(X)

    def relative_rounding(self, A: Points, B: Points) -> RelativeRounding:
        return distances.relative_rounding(A, B, float(self.gamma))

    def precise_gram(self, A: Points, B: Points) -> Ball:
        return exp_of_negative(distances.precise_exponents(A, B, float(self.gamma)))


@dataclass(frozen=True, repr=False)
class Sigmoid(_WithGamma):
    """The sigmoid kernel, k(x, z) = tanh(γ·xᵀz + coef0).

    It usually breaks Mercer's condition. See `check_mercer`, and ``indefinite="clip"``.

    Parameters
    ----------
    gamma : float, "scale" or "auto", default "scale"
    coef0 : float, default 0
    """

    gamma: Gamma = "scale"
    coef0: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.coef0, "coef0")

    @property
    def always_psd(self) -> bool:
        return False

    def gram(self, A: Points, B: Points) -> Array:
        return np.tanh(float(self.gamma) * _inner(A, B) + float(self.coef0))
