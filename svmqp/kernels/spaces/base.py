"""What every feature space offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from svmqp.kernels import Kernel, mercer
from svmqp.numerics.arrays import Array, Points, largest, squared_norms


class Coordinates(NamedTuple):
    """Some points in an orthonormal basis of their span, and the map from a w in that basis to a direction.

    `lift` also takes coefficients α. They decide the part of w that lies outside the span, by rounding.
    """

    points: Array
    lift: Callable[[Array, Array], Array]
    blur: Array | None
    """None if the coordinates come from Φ, and are good to ε. From a factor of K they are good to √ε times these."""
    corner: int | None = None
    """A point to take as the origin in place of the mean: it keeps a triangle's zeros, or ignores an outlier."""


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
        return mercer.symmetrized(self.kernel.finite_gram(self.X[rows], self.kernel.anchors(self.X, rows)), rows)

    @cached_property
    def basis(self) -> Coordinates:
        """The coordinates of `rows`, centred if a bias absorbs the shift."""
        return self.coordinates(self.rows)

    @property
    def origin(self) -> Array:
        """The rows whose mean is the origin of a normalized statement."""
        return self.rows if self.basis.corner is None else self.rows[[self.basis.corner]]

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


def by_row(values: Array) -> Array:
    """Return the largest size in each row."""
    return np.abs(values).reshape(len(values), -1).max(axis=1)


def factor_coordinates(K: Array, rows: Array, n: int, centred: bool) -> tuple[Coordinates, Array, float]:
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

    blur = np.full(F.shape[1], np.sqrt(largest(K.diagonal())))
    return (
        Coordinates(F - F.mean(axis=0) if centred else F, lift, blur, None if triangle is None else triangle[0]),
        F,
        left_out,
    )
