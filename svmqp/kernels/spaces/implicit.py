"""Feature spaces that are known only through the kernel."""

import itertools
import math
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.linalg

from svmqp.errors import TooLargeError, warn
from svmqp.kernels import Precomputed, mercer
from svmqp.kernels.enclosure import first_pass, second_pass
from svmqp.kernels.expansion import expand, fill
from svmqp.kernels.spaces.base import Clipping, Coordinates, Means, Space, Weights, by_row, factor_coordinates
from svmqp.numerics.arrays import EPS, TINY, Array, Points, blocks, largest, squared_norms
from svmqp.numerics.ball import Ball
from svmqp.numerics.products import accurate_product

MERCER_SAMPLE = 3_000
"""How many points Mercer's condition is checked on, when there are too many to check them all."""
SPREAD_SAMPLE = 200
"""How many points the typical distance between two is taken from."""
HELD_GRAM = 3_000
"""Up to this many points, work that goes over K again and again keeps it, in 72 MB at most."""
Spectral: TypeAlias = tuple[Array, Array, Clipping | None]
"""F = U₊Λ₊^½, U₊, and how much was clipped."""


class KernelSpace(Space):
    """A space that is known only through k(x, z)."""

    left_out = 0.0
    """How much of K its factor leaves out. A Gram matrix that is only given may be indefinite by as much."""
    asymmetry = 0.0
    """The largest |Kᵢⱼ − Kⱼᵢ| seen in a Gram matrix that is only given."""

    @property
    def assumption(self) -> str | None:
        if self.kernel.always_psd:
            return None
        return "the kernel's float64 values are exact, and their symmetric part is positive semidefinite"

    def gram_of(self, rows: Array) -> Array:
        K = self.kernel.finite_gram(self.X[rows], self.kernel.anchors(self.X, rows))
        if not self.kernel.always_psd:
            self.asymmetry = max(self.asymmetry, largest(K - K.T))
        return mercer.symmetrized(K, rows)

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
        if self.kernel.always_psd:
            return
        if len(self.rows) <= mercer.MAX_POINTS:
            self.coordinates(self.rows)  # factoring K raises if it is indefinite
            return
        if self.notes:  # the sample has been checked
            return
        rows = np.sort(np.random.default_rng(0).choice(self.rows, MERCER_SAMPLE, replace=False))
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

    @cached_property
    def _safe_radii(self) -> Array:
        """The radii for the proof. A k(x, x) may have underflowed where k(x, z) has not."""
        return self.radii + math.sqrt(self.kernel.underflow(self.X))

    def coordinates(self, rows: Array) -> Coordinates:
        if rows is self.rows:
            return self._factored[0]
        return factor_coordinates(self.gram_of(rows), rows, self.X.shape[0], self.shifts)[0]

    @property
    def _holds_gram(self) -> bool:
        return len(self.rows) <= HELD_GRAM

    def _block(self, rows: Array, columns: Array) -> Array:
        """Return one block of K."""
        if self._holds_gram:
            return self.gram[np.ix_(np.searchsorted(self.rows, rows), np.searchsorted(self.rows, columns))]
        block = np.empty((len(rows), len(columns)))
        fill(self.kernel, self.X[rows], self.kernel.anchors(self.X, columns), block, np.arange(len(rows)))
        return block

    def inner_products(self, rows: Array, shares: Points) -> Array:
        return np.transpose(sum(shares[part].T @ self._block(part, rows) for part in _members(shares)))

    def means(self, shares: Points) -> Means:
        parts, count = _members(shares), shares.shape[1]
        K = np.zeros((count, count))
        for a, b in itertools.combinations_with_replacement(parts, 2):  # a block above the diagonal counts twice
            K += (1 if a is b else 2) * shares[b].T @ (shares[a].T @ self._block(a, b)).T
        space = MeanSpace(Precomputed(), (K + K.T) / 2, np.arange(count), self.shifts)
        return Means(space, lambda u: (shares @ u, np.zeros(u.shape[1:])))

    def rough_weights(self, u: Array) -> Weights:
        scores, support = np.zeros(u.shape), np.flatnonzero(by_row(u))
        if self._holds_gram:
            scores[self.rows] = self.gram @ u[self.rows]
        else:
            scores[self.rows] = expand(self.kernel, self.X[self.rows], self.kernel.anchors(self.X, support), u[support])
        return Weights(u, Ball.of(scores))

    def combine(self, alpha: Array) -> Array:
        return alpha

    def expansion(self, u: Array) -> Array:
        """Return the coefficients that multiply the kernel to give the scores of `u`."""
        return u

    def finest_spread(self) -> float:
        """Return the median squared distance between two points, or from the origin if that matters."""
        K = self.gram_of(self.rows[:: math.ceil(len(self.rows) / SPREAD_SAMPLE)])
        squares = np.add.outer(K.diagonal(), K.diagonal()) - 2 * K if self.shifts else K.diagonal()
        return float(np.median(squares[squares > 0])) if np.any(squares > 0) else np.inf

    def predict(self, u: Array, Z: Points) -> Array:
        u = self.expansion(u)
        support = np.flatnonzero(by_row(u))
        return expand(self.kernel, Z, self.kernel.anchors(self.X, support), u[support])

    def weights(self, u: Array) -> Weights:
        scores = first_pass(self.kernel, self.X, u.reshape(len(u), -1), self._safe_radii).reshape(u.shape)
        return Weights(u, scores.widened(self.asymmetry * np.abs(u).sum(axis=0)))

    def sharpened(self, w: Weights, rows: Array) -> Weights:
        if not w.u.any():
            return Weights(w.u, w.scores, sharpened=True)
        rows = np.union1d(rows, np.flatnonzero(by_row(w.u)))  # ‖w‖² needs these
        scores = second_pass(self._true_gram, rows, w.u.reshape(len(w.u), -1), self.kernel.is_own_formula)
        return Weights(w.u, w.scores.replaced(rows, scores.reshape(w.u[rows].shape)), sharpened=True)

    def _true_gram(self, rows: Array, columns: Array) -> Ball:
        kernel, X = self.kernel, self.X
        if kernel.always_psd:
            return kernel.precise_gram(X[rows], X[columns])
        K = Ball.of(kernel.gram(X[rows], kernel.anchors(X, columns)))
        return (K + kernel.gram(X[columns], kernel.anchors(X, rows)).T) * 0.5 if self.asymmetry else K

    def squared_norm(self, w: Weights) -> Ball:
        """‖w‖² = uᵀKu, and Ku holds the scores."""
        support = np.flatnonzero(by_row(w.u))
        return (w.scores[support] * w.u[support]).sum().widened(self._indefiniteness(w.u))

    def squared_norm_of_combination(self, alpha: Ball, near: Weights) -> Ball:
        """With α = u + δ, αᵀKα = (α + δ)ᵀKu + δᵀKδ, and the last term is at most (Σᵢ |δᵢ|·‖φ(xᵢ)‖)²."""
        support = np.flatnonzero(by_row(alpha.magnitude + np.abs(near.u)))
        delta = alpha[support] - near.u[support]
        second_order = np.sum(np.square(self._safe_radii[support] @ delta.magnitude))
        first_order = ((alpha[support] + delta) * near.scores[support]).sum()
        return first_order.widened(second_order + self._indefiniteness(alpha.middle))

    def _indefiniteness(self, u: Array) -> float:
        return 0.0 if self.kernel.always_psd else self.left_out * float(np.sum(u * u))

    def score_resolution(self, u: Array) -> Array:
        return EPS * self.radii * np.linalg.norm(by_row(u) * self.radii)

    def length_resolution(self, u: Array) -> float:
        """A solver sees K to a few roundings of its diagonal, and so sees a length only to the root of that."""
        return float(np.sqrt(by_row(u) ** 2 @ (16 * EPS * self.radii**2 + 4 * self.left_out)))

    def to_w(self, u: Array) -> Array:
        return self.features.T @ u[self.rows]

    def from_w(self, w: Array, alpha: Array) -> Array:
        return self._factored[0].lift(w, alpha)


def _members(shares: Points) -> list[Array]:
    """Return the points that have a share, in parts whose block of K can be held."""
    members = np.unique(shares.indices)
    return [members[part] for part in blocks(len(members), HELD_GRAM)]


class MeanSpace(KernelSpace):
    """The space of some means, whose X is their Gram matrix. No certificate is computed in it, so it bounds nothing."""

    @cached_property
    def _factored(self) -> tuple[Coordinates, Array]:
        return factor_coordinates(self.X, self.rows, len(self.rows), self.shifts, tested=True)[:2]

    def gram_of(self, rows: Array) -> Array:
        return self.X if rows is self.rows else self.X[np.ix_(rows, rows)]

    def weights(self, u: Array) -> Weights:
        return Weights(u, Ball.of(self.X @ u))


class ClippedSpace(KernelSpace):
    """The space of K₊ = U₊Λ₊U₊ᵀ, the PSD matrix nearest to K.

    A new point's kernel row is projected by U₊U₊ᵀ, which maps each row of K to the same row of K₊.
    """

    _spectrum: Spectral | None = None

    @property
    def spectrum(self) -> Spectral:
        """It is found once and then stored, since finding it warns."""
        if self._spectrum is None:
            self._spectrum = self._decompose()
        return self._spectrum

    def _decompose(self) -> Spectral:
        if len(self.rows) > mercer.MAX_POINTS:
            raise TooLargeError(
                f'indefinite="clip" takes the eigenvalues of the whole Gram matrix, so it is limited to '
                f"{mercer.MAX_POINTS:,} points, and there are {len(self.rows):,}. Use a subset, or a valid kernel."
            )
        values, vectors = scipy.linalg.eigh(super().gram_of(self.rows), driver="evd")
        negative = values < -mercer.ROUNDING * largest(values)
        F = mercer.positive_factor(values, vectors)
        U = F / np.maximum(np.sqrt(squared_norms(F.T)), TINY)
        self.left_out = 2 * mercer.NEGLIGIBLE * largest(values)
        if not negative.any():
            return F, U, None
        change = float(np.linalg.norm(values[negative]) / np.linalg.norm(values))
        self.notes.append(
            f"The Gram matrix is indefinite, so {negative.sum()} negative eigenvalues (down to {values[0]:.3g}) were "
            f"clipped to zero. That changed it by {100 * change:.3g}% in the Frobenius norm."
        )
        warn(self.notes[-1])
        return F, U, Clipping(int(negative.sum()), float(values[0]), change)

    @property
    def clipping(self) -> Clipping | None:
        return self.spectrum[2]

    @property
    def assumption(self) -> str:
        return "the Gram matrix is the one rebuilt from its positive eigenvalues, as they were computed"

    def require_mercer(self) -> None:
        """Clip K now, so that its warning comes at once."""
        self._spectrum = self.spectrum

    @property
    def _holds_gram(self) -> bool:
        return True  # K₊ is known only as a whole

    def gram_of(self, rows: Array) -> Array:
        F = self.spectrum[0][np.searchsorted(self.rows, rows)]
        return F @ F.T

    @cached_property
    def radii(self) -> Array:
        radii = np.zeros(self.X.shape[0])
        radii[self.rows] = np.sqrt(squared_norms(self.spectrum[0]))
        return radii

    def expansion(self, u: Array) -> Array:
        U, projected = self.spectrum[1], np.zeros(u.shape)
        projected[self.rows] = U @ (U.T @ u[self.rows])
        return projected

    def weights(self, u: Array) -> Weights:
        """The points with weight are scored through K₊ = FFᵀ, and the others as new points."""
        F, absent = self.spectrum[0], np.setdiff1d(np.arange(len(u)), self.rows)
        scores = np.zeros(u.shape)
        scores[absent] = self.predict(u, self.X[absent])
        through_factor = accurate_product(F, accurate_product(F.T, u[self.rows]))
        return Weights(u, Ball.of(scores).replaced(self.rows, through_factor))

    def sharpened(self, w: Weights, rows: Array) -> Weights:
        return Weights(w.u, self.weights(w.u).scores, sharpened=True)
