"""What every kernel offers, and the rules that build new kernels from old: sums, products and multiples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.arrays import Array, Points, blocks, dense
from svmqp.data import Kind, as_sample
from svmqp.errors import DataError, TooLargeError
from svmqp.parameters import as_positive

MAX_FEATURE_ENTRIES = 200_000_000


class Kernel(ABC):
    """A function k(x, z) = φ(x)ᵀφ(z).

    Call a kernel to get a Gram matrix. Combine kernels with ``+``, ``*`` and positive numbers. To supply your own,
    use `Custom` or `FeatureMap`. The members with a leading underscore are for svmqp itself, and take checked points.
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel reaches __rmul__
    _is_its_features = False  # whether the Gram matrix is computed from Φ anyway, so that Φ costs nothing extra

    def __call__(self, A: Any, B: Any = None) -> Array:
        """Return the Gram matrix Kᵢⱼ = k(aᵢ, bⱼ).

        Parameters
        ----------
        A, B : array_like
            Points, one per row. `B` defaults to `A`. A ``gamma="scale"`` is taken from `B`.

        Returns
        -------
        ndarray of shape (len(A), len(B))
        """
        A = self._checked(A, "A")
        B = A if B is None else self._checked(B, "B")
        if A.shape[1:] != B.shape[1:]:
            raise DataError(f"A has shape {A.shape} and B has shape {B.shape}. Both need the same number of features.")
        anchors = self._anchors(B, np.arange(B.shape[-1 if self._kind == "gram" else 0]))
        return self._fitted(B, np.ones(B.shape[0]))._finite_gram(A, anchors)

    def features(self, X: Any) -> Array:
        """Return the explicit feature map Φ, whose rows φ(xᵢ) satisfy ΦΦᵀ = K.

        Parameters
        ----------
        X : array_like
            Points, one per row.

        Returns
        -------
        ndarray of shape (len(X), number of features)

        Raises
        ------
        DataError
            If the kernel has no finite feature map.
        TooLargeError
            If Φ would have more than 200 million entries.
        """
        X = self._checked(X, "X")
        kernel = self._fitted(X, np.ones(X.shape[0]))
        size = kernel._dimension(X)
        if size is None:
            raise DataError(f"{self!r} has no finite feature map. A primal uses a factor K = FFᵀ in its place.")
        if size * X.shape[0] > MAX_FEATURE_ENTRIES:
            raise TooLargeError(f"Φ would be {X.shape[0]:,} × {size:,}, past the limit of {MAX_FEATURE_ENTRIES:,}.")
        return np.array(dense(kernel._features(X)))

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if other == 0 else NotImplemented  # sum() starts from 0

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Multiple(other, self)

    __rmul__ = __mul__

    @property
    def _kind(self) -> Kind:
        return "numbers"

    @property
    def _always_psd(self) -> bool:
        """Whether Mercer's condition is a theorem for this kernel, whatever the data."""
        return True

    @property
    def _plain(self) -> bool:
        """Whether this is wholly svmqp's own formula, and so symmetric and safe to run in threads."""
        return self._always_psd and self._kind == "numbers"

    @abstractmethod
    def _gram(self, A: Points, B: Points) -> Array:
        """Return a new Gram matrix."""

    def _blocks(self, A: Points, B: Points, compiled: bool = False) -> Iterator[tuple[slice, slice, Array]]:
        """Yield the Gram matrix in blocks. A block is valid only until the next one is asked for.

        `compiled` says that the whole job is worth importing numba for.
        """
        for columns in blocks(B.shape[0], 512):
            for rows in blocks(A.shape[0], 512):
                yield rows, columns, self._gram(A[rows], B[columns])

    def _finite_gram(self, A: Points, B: Points) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            K = self._gram(A, B)
        if not np.isfinite(K).all():
            i, j = np.argwhere(~np.isfinite(K))[0]
            raise DataError(f"{self!r} gives {K[i, j]} at row {i}, column {j}. Rescale the data or mend the kernel.")
        return K

    def _diagonal(self, X: Points) -> Array:
        """Return k(xᵢ, xᵢ) for each training point."""
        rows = np.arange(X.shape[0])
        return np.concatenate(
            [self._finite_gram(X[part], self._anchors(X, rows[part])).diagonal() for part in blocks(len(rows), 32)]
        )

    def _anchors(self, X: Points, rows: Array) -> Points:
        """Return some training points in the form that the second argument of `_gram` takes."""
        return rows if self._kind == "gram" else X[rows]

    def _fitted(self, X: Points, weights: Array) -> "Kernel":
        """Return this kernel with whatever depends on the training data fixed."""
        return self

    def _check(self, X: Points, name: str) -> None:  # noqa: B027
        """Raise if a point lies outside the kernel's domain."""

    def _checked(self, X: Any, name: str) -> Points:
        values = as_sample(X, self._kind, name).values
        self._check(values, name)
        return values

    def _dimension(self, X: Points) -> int | None:
        """Return the length of φ(x), or None if there is no finite φ."""
        return None

    def _features(self, X: Points) -> Points:
        """Return Φ, for a kernel that has a `_dimension`."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        kinds = {self.left._kind, self.right._kind}
        if len(kinds) > 1 and ("gram" in kinds or "anything" not in kinds):
            raise DataError(f"{self.left!r} and {self.right!r} take different kinds of data, so they do not combine.")

    @property
    def _kind(self) -> Kind:
        return self.right._kind if self.left._kind == "anything" else self.left._kind

    @property
    def _always_psd(self) -> bool:
        return self.left._always_psd and self.right._always_psd

    def _fitted(self, X: Points, weights: Array) -> Kernel:
        return replace(self, left=self.left._fitted(X, weights), right=self.right._fitted(X, weights))

    def _check(self, X: Points, name: str) -> None:
        self.left._check(X, name)
        self.right._check(X, name)


class Sum(_Pair):
    """k₁ + k₂, whose feature map is φ₁ and φ₂ side by side."""

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"

    def _gram(self, A: Points, B: Points) -> Array:
        return self.left._gram(A, B) + self.right._gram(A, B)

    def _dimension(self, X: Points) -> int | None:
        left, right = self.left._dimension(X), self.right._dimension(X)
        return None if left is None or right is None else left + right

    def _features(self, X: Points) -> Points:
        parts = [self.left._features(X), self.right._features(X)]
        return (
            sp.hstack([sp.csr_array(part) for part in parts], "csr")
            if any(map(sp.issparse, parts))
            else np.hstack(parts)
        )


class Product(_Pair):
    """k₁·k₂, whose feature map is φ₁ ⊗ φ₂."""

    def __repr__(self) -> str:
        return f"{self.left!r} * {self.right!r}"

    def _gram(self, A: Points, B: Points) -> Array:
        return self.left._gram(A, B) * self.right._gram(A, B)

    def _dimension(self, X: Points) -> int | None:
        left, right = self.left._dimension(X), self.right._dimension(X)
        return None if left is None or right is None else left * right

    def _features(self, X: Points) -> Points:
        left, right = dense(self.left._features(X)), dense(self.right._features(X))
        return (left[:, :, None] * right[:, None, :]).reshape(X.shape[0], -1)


@dataclass(frozen=True, repr=False)
class Multiple(Kernel):
    """c·k for c > 0, whose feature map is √c·φ."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        as_positive(self.factor, "The factor of a kernel")

    def __repr__(self) -> str:
        return f"{float(self.factor):g} * {self.kernel!r}"

    @property
    def _kind(self) -> Kind:
        return self.kernel._kind

    @property
    def _always_psd(self) -> bool:
        return self.kernel._always_psd

    def _fitted(self, X: Points, weights: Array) -> Kernel:
        return replace(self, kernel=self.kernel._fitted(X, weights))

    def _check(self, X: Points, name: str) -> None:
        self.kernel._check(X, name)

    def _gram(self, A: Points, B: Points) -> Array:
        return float(self.factor) * self.kernel._gram(A, B)

    def _dimension(self, X: Points) -> int | None:
        return self.kernel._dimension(X)

    def _features(self, X: Points) -> Points:
        return float(self.factor) ** 0.5 * self.kernel._features(X)
