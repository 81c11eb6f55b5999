"""A feature space whose Φ is written out."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmqp.errors import DataError
from svmqp.kernels import Linear
from svmqp.kernels.expansion import explicit_scores
from svmqp.kernels.spaces.base import Coordinates, Space, by_row, factor_coordinates
from svmqp.numerics.arrays import EPS, WIDE_EPS, Array, Points, Wide, dense, largest, squared_norms, wide_product


class ExplicitSpace(Space):
    """A space whose Φ is written out."""

    @cached_property
    def Phi(self) -> Points:
        with np.errstate(over="ignore", invalid="ignore"):
            Phi = self.kernel.feature_matrix(self.X)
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
                return self._wide_coordinates(Phi, rows)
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

        middle = np.median(points, axis=0)
        distances = squared_norms(points - middle)
        dragged = middle @ middle > 100 * np.median(distances) > 0  # an outlier has pulled the mean out of the data
        return Coordinates(points[:, real], rotate_back, None, int(np.argmin(distances)) if dragged else None)

    def _wide_coordinates(self, Phi: Points, rows: Array) -> Coordinates:
        """Factor the Gram matrix of a sparse Φ. A few columns that would swamp it, like a price, stay as they are."""
        sizes = dense(abs(Phi).max(axis=0)).ravel()
        large = np.argsort(-sizes)[:50]
        large = large[sizes[large] > 30 * np.median(sizes[sizes > 0])]
        rest = Phi @ sp.diags_array(np.isin(np.arange(len(sizes)), large, invert=True).astype(float))
        (F, lift, blur, _), _, _ = factor_coordinates(dense(rest @ rest.T), rows, self.X.shape[0], self.shifts)
        kept = dense(Phi[:, large])
        kept -= kept.mean(axis=0) * self.shifts

        def join(w: Array, alpha: Array) -> Array:
            u = wide_product(rest.T, lift(w[: F.shape[1]], alpha)[rows]).astype(float)
            u[large] = w[F.shape[1] :]
            return u

        return Coordinates(np.hstack([F, kept]), join, np.append(np.asarray(blur), np.abs(kept).max(axis=0)))

    def centre_score(self, u: Array) -> Any:
        return self._centre @ u

    def combine(self, alpha: Array) -> Array:
        """Sum about the centre when 1ᵀα = 0, so that its rounding error is not magnified by a distant origin."""
        support, total = np.flatnonzero(by_row(alpha)), alpha.sum(axis=0, dtype=Wide)
        centred = largest(total) <= 1e-8 * largest(alpha)
        w = wide_product(self.Phi[support].T, alpha[support])
        return (w - centred * np.multiply.outer(self._centre, total)).astype(float)

    def scores(self, u: Array, Z: Points = None) -> Array:
        if Z is None:
            return wide_product(self.Phi, u)
        return explicit_scores(self.kernel, Z, u)

    def squared_norm(self, u: Array, scores: Array) -> float:
        return float(np.sum(u * u))

    def score_noise(self, u: Array) -> Array:
        return EPS * by_row(abs(self.Phi) @ np.abs(u))

    def doubt(self, u: Array, alpha: Array) -> float:
        return 2 * self._accuracy / EPS * float(np.linalg.norm(by_row(alpha) * self.score_noise(u)))

    def to_w(self, u: Array) -> Array:
        return u.copy()

    def from_w(self, w: Array, alpha: Array) -> Array:
        return w
