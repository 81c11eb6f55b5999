"""The feature space of the training points, reached through an explicit Φ or through the kernel alone.

A vector of that space is called a direction. It is stored as w itself when Φ is explicit, and otherwise as the
coefficients a of w = Σᵢ aᵢφ(xᵢ), so that scores always come from the true kernel and never from a factor of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmqp.arrays import EPS, WIDE_EPS, Array, Points, Wide, largest, squared_norms, wide_product
from svmqp.errors import DataError, TooLargeError, warn
from svmqp.kernels import Kernel, Linear, Precomputed, mercer
from svmqp.kernels.expansion import expand, explicit_scores

MAX_EXPLICIT_FEATURES = 10_000
MAX_EXPLICIT_ENTRIES = 20_000_000


class Coordinates(NamedTuple):
    """Some points in an orthonormal basis of their span, and the map from a w in that basis to a direction.

    `lift` also takes coefficients α. They decide the part of w that lies outside the span, by rounding.
    """

    points: Array
    lift: Callable[[Array, Array], Array]
    exact: bool
    """The coordinates come from Φ, so they are good to ε. Those from a factor of K are good to √ε."""
    corner: int | None = None
    """For a triangular factor, the point to take as the origin so that the zeros stay."""


class Clipping(NamedTuple):
    """How much ``indefinite="clip"`` changed the Gram matrix."""

    eigenvalues: int
    """How many negative eigenvalues were set to zero."""
    min_eigenvalue: float
    relative_change: float
    """‖K₊ − K‖ / ‖K‖ in the Frobenius norm."""


class Space(ABC):
    """The points φ(xᵢ). `rows` are those with positive weight; the others only receive scores."""

    def __init__(self, kernel: Kernel, X: Points, rows: Array, shifts: bool) -> None:
        self.kernel, self.X, self.rows, self.shifts = kernel, X, rows, shifts
        self.notes: list[str] = []

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("gram", "basis", "_factored")}

    @property
    def clipping(self) -> Clipping | None:
        return None

    def centre_score(self, u: Array) -> Any:
        """Return the score of the point that `combine` takes as its origin."""
        return 0.0

    def require_mercer(self) -> None:  # noqa: B027
        """Raise `NotPSDError` unless the kernel is a valid one on these points."""

    @cached_property
    def gram(self) -> Array:
        """The symmetric Gram matrix of `rows`."""
        return self.gram_of(self.rows)

    def gram_of(self, rows: Array) -> Array:
        return mercer.symmetrized(self.kernel._finite_gram(self.X[rows], self.kernel._anchors(self.X, rows)), rows)

    @cached_property
    def basis(self) -> Coordinates:
        """The coordinates of `rows`, centred if a bias absorbs the shift."""
        return self.coordinates(self.rows)

    @property
    @abstractmethod
    def dimension(self) -> int:
        """An upper bound on the dimension of the span of the points."""

    @property
    @abstractmethod
    def features(self) -> Points:
        """Φ or a factor of K, for `rows`: the points as a primal statement sees them."""

    @property
    @abstractmethod
    def radii(self) -> Array:
        """The length of each φ(xᵢ) as it enters `combine`, which sets the rounding error there."""

    @abstractmethod
    def coordinates(self, rows: Array) -> Coordinates: ...

    @abstractmethod
    def combine(self, alpha: Array) -> Array:
        """Return the direction Σᵢ αᵢφ(xᵢ)."""

    @abstractmethod
    def scores(self, u: Array, Z: Points = None) -> Array:
        """Return wᵀφ(z) for each row of `Z`, or of the training points."""

    @abstractmethod
    def squared_norm(self, u: Array, scores: Array) -> float:
        """Return ‖w‖², given the training scores of `u`."""

    @abstractmethod
    def score_noise(self, u: Array) -> Array:
        """Return how far rounding `u` to float64 can move each training score."""

    @abstractmethod
    def doubt(self, u: Array, alpha: Array) -> float:
        """Estimate how far rounding in the kernel and in the scores can move an objective."""

    @abstractmethod
    def to_w(self, u: Array) -> Array:
        """Return a direction in the coordinates of `features`."""

    @abstractmethod
    def from_w(self, w: Array, alpha: Array) -> Array:
        """Invert `to_w`."""


def _by_row(values: Array) -> Array:
    return np.abs(values).reshape(len(values), -1).max(axis=1)


class ExplicitSpace(Space):
    """A space whose Φ is written out."""

    @cached_property
    def Phi(self) -> Points:
        with np.errstate(over="ignore", invalid="ignore"):
            Phi = self.kernel._features(self.X)
            for i in np.flatnonzero(~(squared_norms(Phi) < 1e250))[:1]:
                raise DataError(f"{self.kernel!r} overflows at row {i}. Rescale the data, or lower the degree.")
        return Phi

    @cached_property
    def _centre(self) -> Array:
        return np.asarray(self.features.mean(axis=0)).ravel() * self.shifts

    @property
    def dimension(self) -> int:
        return min(len(self.rows), self.Phi.shape[1])

    @property
    def features(self) -> Points:
        return self.Phi if len(self.rows) == self.X.shape[0] else self.Phi[self.rows]

    @cached_property
    def radii(self) -> Array:
        lengths = np.sqrt(squared_norms(self.Phi))
        if sp.issparse(self.Phi):
            return lengths + np.linalg.norm(self._centre)
        return np.sqrt(squared_norms(self.Phi - self._centre)) + lengths * (self._accuracy / EPS)

    @property
    def _accuracy(self) -> float:
        """The relative error of a product with Φ. Only a linear kernel's Φ is the data itself."""
        return WIDE_EPS if isinstance(self.kernel, Linear) else EPS

    def coordinates(self, rows: Array) -> Coordinates:
        Phi, columns = self.Phi[rows], np.arange(self.Phi.shape[1])
        if sp.issparse(Phi):
            columns = np.unique(Phi.indices) if Phi.nnz else columns[:1]
            if len(columns) > 4 * len(rows) and len(columns) * len(rows) > 1_000_000:  # too wide to write out
                points, lift, *_ = _factor_coordinates(self.gram_of(rows), rows, self.X.shape[0], self.shifts)[0]
                return Coordinates(points, lambda w, alpha: self.combine(lift(w, alpha), centred=False), False)
            Phi = Phi[:, columns].toarray()
        Phi = Phi - Phi.mean(axis=0) * self.shifts
        V = scipy.linalg.svd(np.linalg.qr(Phi, "r") if len(Phi) > len(columns) else Phi, full_matrices=False)[2].T
        points = Phi @ V
        real = np.abs(points).max(axis=0) > 16 * EPS * (np.abs(Phi).max(axis=0) @ np.abs(V))
        real[0] = True

        def rotate_back(w: Array, alpha: Array) -> Array:
            u = np.zeros((self.Phi.shape[1], *w.shape[1:]))
            u[columns] = V[:, real] @ w
            return u

        return Coordinates(points[:, real], rotate_back, True)

    def centre_score(self, u: Array) -> Any:
        return self._centre @ u

    def combine(self, alpha: Array, centred: bool = True) -> Array:
        """Sum about the centre when 1ᵀα = 0, so that its rounding error is not magnified by a distant origin."""
        support, total = np.flatnonzero(_by_row(alpha)), alpha.sum(axis=0, dtype=Wide)
        centred = centred and largest(total) <= 1e-8 * largest(alpha)
        w = wide_product(self.Phi[support].T, alpha[support])
        return (w - centred * np.multiply.outer(self._centre, total)).astype(float)

    def scores(self, u: Array, Z: Points = None) -> Array:
        if Z is None:
            return wide_product(self.Phi, u)
        return explicit_scores(self.kernel, Z, u)

    def squared_norm(self, u: Array, scores: Array) -> float:
        return float(np.sum(u * u))

    def score_noise(self, u: Array) -> Array:
        return EPS * _by_row(abs(self.Phi) @ np.abs(u))

    def doubt(self, u: Array, alpha: Array) -> float:
        return 2 * self._accuracy / EPS * float(np.linalg.norm(_by_row(alpha) * self.score_noise(u)))

    def to_w(self, u: Array) -> Array:
        return u.copy()

    def from_w(self, w: Array, alpha: Array) -> Array:
        return w


def _factor_coordinates(K: Array, rows: Array, n: int, centred: bool) -> tuple[Coordinates, Array, float]:
    """Return coordinates from K = FFᵀ, F itself, and the size of what the factor left out."""
    F, triangle, left_out = mercer.factor(K, rows)

    def lift(w: Array, alpha: Array) -> Array:
        a = np.zeros((n, *w.shape[1:]))
        a[rows] = alpha[rows]
        missing = w - F.T @ a[rows]
        if triangle is None:
            a[rows] += (F / np.maximum(squared_norms(F.T), 1e-300)) @ missing
        else:
            a[rows[triangle]] += scipy.linalg.solve_triangular(F[triangle], missing, lower=True, trans="T")
        return a

    return (
        Coordinates(F - F.mean(axis=0) if centred else F, lift, False, None if triangle is None else triangle[0]),
        F,
        left_out,
    )


class KernelSpace(Space):
    """A space that is known only through k(x, z)."""

    left_out = 0.0

    @cached_property
    def _factored(self) -> tuple[Coordinates, Array]:
        if len(self.rows) > mercer.MAX_POINTS:
            raise TooLargeError(
                f"This needs a factor of the whole Gram matrix, which is limited to {mercer.MAX_POINTS:,} points, and "
                f"there are {len(self.rows):,}. Use lam and decision_function, which need none."
            )
        basis, F, self.left_out = _factor_coordinates(self.gram, self.rows, self.X.shape[0], self.shifts)
        return basis, F

    def require_mercer(self) -> None:
        if self.kernel._always_psd or self.notes:
            return
        if len(self.rows) <= mercer.MAX_POINTS:
            self._factored  # noqa: B018
            return
        rows = np.sort(np.random.default_rng(0).choice(self.rows, 3_000, replace=False))
        self.left_out = mercer.factor(self.gram_of(rows), rows)[2]
        self.notes.append(
            f"Mercer's condition was checked on {len(rows):,} of the {len(self.rows):,} points. The certificate "
            "assumes that it holds on all of them."
        )
        warn(self.notes[-1])

    @property
    def dimension(self) -> int:
        return len(self.rows)

    @property
    def features(self) -> Array:
        return self._factored[1]

    @cached_property
    def radii(self) -> Array:
        return np.sqrt(np.abs(self.kernel._diagonal(self.X)))

    def coordinates(self, rows: Array) -> Coordinates:
        if rows is self.rows:
            return self._factored[0]
        return _factor_coordinates(self.gram_of(rows), rows, self.X.shape[0], self.shifts)[0]

    def combine(self, alpha: Array) -> Array:
        return alpha

    def expansion(self, u: Array) -> Array:
        """Return the coefficients that multiply the kernel to give the scores of `u`."""
        return u

    def scores(self, u: Array, Z: Points = None) -> Array:
        u = self.expansion(u)
        support = np.flatnonzero(_by_row(u))
        return expand(self.kernel, self.X if Z is None else Z, self.kernel._anchors(self.X, support), u[support])

    def squared_norm(self, u: Array, scores: Array) -> float:
        return float(np.sum(u * scores, dtype=Wide))

    def score_noise(self, u: Array) -> Array:
        return EPS * self.radii * np.linalg.norm(_by_row(u) * self.radii)

    def doubt(self, u: Array, alpha: Array) -> float:
        size = np.maximum(_by_row(u), _by_row(alpha))
        return float(size**2 @ (2 * EPS * self.radii**2 + self.left_out / 2))

    def to_w(self, u: Array) -> Array:
        return self.features.T @ u[self.rows]

    def from_w(self, w: Array, alpha: Array) -> Array:
        return self._factored[0].lift(w, alpha)


class ClippedSpace(KernelSpace):
    """The space of K₊ = U₊Λ₊U₊ᵀ, the PSD matrix nearest to K.

    A new point's kernel row is projected by U₊U₊ᵀ, which maps each row of K to the same row of K₊.
    """

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Clipping | None]:
        if len(self.rows) > mercer.MAX_POINTS:
            raise TooLargeError(
                f'indefinite="clip" takes the eigenvalues of the whole Gram matrix, so it is limited to '
                f"{mercer.MAX_POINTS:,} points, and there are {len(self.rows):,}. Use a subset, or a valid kernel."
            )
        values, vectors = scipy.linalg.eigh(super().gram_of(self.rows), driver="evd")
        negative = values < -mercer.ROUNDING * largest(values)
        F = mercer.positive_factor(values, vectors)
        self.left_out = 8 * EPS * largest(values)
        if not negative.any():
            return F, F / np.maximum(np.sqrt(squared_norms(F.T)), 1e-300), None
        change = float(np.linalg.norm(values[negative]) / np.linalg.norm(values))
        self.notes.append(
            f"The Gram matrix is indefinite, so {negative.sum()} negative eigenvalues (down to {values[0]:.3g}) were "
            f"clipped to zero. That changed it by {100 * change:.3g}% in the Frobenius norm."
        )
        warn(self.notes[-1])
        clipping = Clipping(int(negative.sum()), float(values[0]), change)
        return F, F / np.maximum(np.sqrt(squared_norms(F.T)), 1e-300), clipping

    @property
    def clipping(self) -> Clipping | None:
        return self._spectrum[2]

    def require_mercer(self) -> None:
        self._spectrum  # noqa: B018

    def gram_of(self, rows: Array) -> Array:
        F = self._spectrum[0][np.searchsorted(self.rows, rows)]
        return F @ F.T

    @cached_property
    def radii(self) -> Array:
        radii = np.zeros(self.X.shape[0])
        radii[self.rows] = np.sqrt(squared_norms(self._spectrum[0]))
        return radii

    def expansion(self, u: Array) -> Array:
        U, projected = self._spectrum[1], np.zeros(u.shape)
        projected[self.rows] = U @ (U.T @ u[self.rows])
        return projected


def feature_space(kernel: Kernel, X: Points, rows: Array, shifts: bool, clip: bool) -> Space:
    """Choose an explicit Φ where it is the data itself or is small, and the kernel otherwise."""
    if kernel._kind == "gram" and X.shape[0] != X.shape[1]:
        raise DataError(f"{Precomputed()!r} takes the square Gram matrix as X, but X has shape {X.shape}.")
    size = kernel._dimension(X)
    if size is not None:
        small = size <= MAX_EXPLICIT_FEATURES and size * X.shape[0] <= MAX_EXPLICIT_ENTRIES
        if small or kernel._is_its_features:
            return ExplicitSpace(kernel, X, rows, shifts)
    return (ClippedSpace if clip and not kernel._always_psd else KernelSpace)(kernel, X, rows, shifts)
