"""Feature spaces that are known only through the kernel."""

from functools import cached_property

import numpy as np
import scipy.linalg

from svmqp.errors import TooLargeError, warn
from svmqp.kernels import mercer
from svmqp.kernels.expansion import expand, expand_on_itself
from svmqp.kernels.spaces.base import Clipping, Coordinates, Space, by_row, factor_coordinates
from svmqp.numerics.arrays import EPS, Array, Points, Wide, largest, squared_norms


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
        basis, F, self.left_out = factor_coordinates(self.gram, self.rows, self.X.shape[0], self.shifts)
        return basis, F

    def require_mercer(self) -> None:
        if self.kernel.always_psd or self.notes:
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
        return np.sqrt(np.abs(self.kernel.diagonal(self.X)))

    def coordinates(self, rows: Array) -> Coordinates:
        if rows is self.rows:
            return self._factored[0]
        return factor_coordinates(self.gram_of(rows), rows, self.X.shape[0], self.shifts)[0]

    def combine(self, alpha: Array) -> Array:
        return alpha

    def expansion(self, u: Array) -> Array:
        """Return the coefficients that multiply the kernel to give the scores of `u`."""
        return u

    def scores(self, u: Array, Z: Points = None) -> Array:
        u = self.expansion(u)
        support = np.flatnonzero(by_row(u))
        if Z is None and self.kernel.is_own_formula and len(support) > max(len(u) / 4, 2_000):
            return expand_on_itself(self.kernel, self.X, support, u[support])
        return expand(self.kernel, self.X if Z is None else Z, self.kernel.anchors(self.X, support), u[support])

    def squared_norm(self, u: Array, scores: Array) -> float:
        return float(np.sum(u * scores, dtype=Wide))

    def score_noise(self, u: Array) -> Array:
        return EPS * self.radii * np.linalg.norm(by_row(u) * self.radii)

    def doubt(self, u: Array, alpha: Array) -> float:
        size = np.maximum(by_row(u), by_row(alpha))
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
