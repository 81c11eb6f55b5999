"""Solve a small conic program with Clarabel, and decide from the data alone what the answer shows.

    minimize ½xᵀPx + qᵀx   subject to   Ax + s = b,  s ∈ K

The solver's status is never read. Its vectors are tested as a proof of optimality, infeasibility or unboundedness.
The three tests are those of Goulart and Chen, "Clarabel: an interior-point solver for conic programs with quadratic
objectives" (2024).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from svmqp.numerics.arrays import largest

RESIDUAL = 1e-8  # relative to the terms that should cancel
RAY = 1e-9  # a ray this accurate rules out every solution of size below its reciprocal
STRAY_ENTRY = 1e-4  # an entry of a ray below this share of the largest may be meant as zero
CONE_ROUNDING = 1e-14  # how far outside a curved cone a vector may be, relative to its largest entry
EIGENVALUE_ROUNDING = 1e-13  # a negative eigenvalue of P that counts as zero, for each row and relative to the largest
SOLVER_TOLERANCE = 1e-13  # more than Clarabel can reach, so that it stops only when it no longer gains
GOOD_RELATIVE_ERROR, GOOD_ABSOLUTE_ERROR = 1e-9, 1e-11  # a thousandth of what callers resolve, so no retry is needed
ATTEMPTS: list[dict[str, Any]] = [
    {},
    {"equilibrate_enable": False, "max_step_fraction": 0.9},
    {"static_regularization_constant": 1e-12, "max_step_fraction": 0.8},
]
# On a curved cone, Clarabel's last steps towards SOLVER_TOLERANCE can spoil the residuals. `certify` judges this too.
STOP_EARLY = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)


class Cone(NamedTuple):
    """One factor of K. ``size`` is the order of a semidefinite cone, and ``alpha`` the exponent of a power cone."""

    kind: Literal["zero", "nonnegative", "second-order", "semidefinite", "exponential", "power"]
    size: int = 3
    alpha: float = 0.5

    @property
    def rows(self) -> int:
        return self.size * (self.size + 1) // 2 if self.kind == "semidefinite" else self.size

    def contains(self, v: np.ndarray, dual: bool = False) -> bool:
        """Whether a vector is in the cone, or in its dual cone, to rounding."""
        slack = CONE_ROUNDING * np.abs(v).max()
        if self.kind == "zero":
            return dual or not v.any()
        if self.kind == "nonnegative":
            return bool(v.min() >= 0)
        if self.kind == "second-order":
            return bool(np.linalg.norm(v[1:]) <= v[0] + slack)
        if self.kind == "semidefinite":
            lower = np.zeros((self.size, self.size))
            lower[np.tril_indices(self.size)] = v / np.sqrt(2)
            np.fill_diagonal(lower, np.diag(lower) * np.sqrt(2))
            return bool(np.linalg.eigvalsh(lower)[0] >= -slack)
        a, b, c = v
        if self.kind == "exponential":
            a, b, c = (a - b, -a, c) if dual else (a, b, c)
            return bool(b > 0 and c > 0 and a <= b * np.log(c / b) + slack)
        a, b = (a / self.alpha, b / (1 - self.alpha)) if dual else (a, b)
        return bool(a >= 0 and b >= 0 and abs(c) <= a**self.alpha * b ** (1 - self.alpha) + slack)

    def moved_inside(self, v: np.ndarray) -> np.ndarray:
        """A vector of the cone near `v`, for the three simplest cones. For the others it is `v` itself."""
        if self.kind == "zero":
            return np.zeros_like(v)
        if self.kind == "nonnegative":
            return np.maximum(v, 0)
        if self.kind == "second-order":
            return np.concatenate([[max(v[0], np.linalg.norm(v[1:]))], v[1:]])
        return v


@dataclass(frozen=True)
class ConicAnswer:
    """``value`` is +∞ if the program is infeasible, −∞ if it is unbounded, and NaN if nothing was shown."""

    value: float
    error: float = 0.0  # the duality gap, plus the first-order effect of the residuals on the value
    x: np.ndarray | None = None
    s: np.ndarray | None = None
    z: np.ndarray | None = None


@dataclass(frozen=True)
class ConicProgram:
    """The data of the program, as dense arrays, with P symmetric."""

    P: np.ndarray
    q: np.ndarray
    A: np.ndarray
    b: np.ndarray
    cones: Sequence[Cone]

    def solve(self) -> ConicAnswer:
        """The most accurate certified answer of a few attempts."""
        best = ConicAnswer(np.nan, np.inf)
        if not all(np.isfinite(array).all() for array in (self.P, self.q, self.A, self.b)):
            return best
        eigenvalues = np.linalg.eigvalsh(self.P)
        if eigenvalues[0] < -EIGENVALUE_ROUNDING * len(self.q) * eigenvalues[-1]:
            return best
        for settings in (*ATTEMPTS, STOP_EARLY):
            x, s, z = self.run(settings)
            answer = self.certify(x, s, z)
            if np.isnan(answer.value):
                answer = self.certify(*self._cleaned_ray(x), z)
            best = answer if answer.error < best.error else best
            if best.error <= GOOD_RELATIVE_ERROR * abs(best.value) + GOOD_ABSOLUTE_ERROR:
                break
        return best

    def certify(self, x: np.ndarray, s: np.ndarray, z: np.ndarray) -> ConicAnswer:
        """What a primal point (x, s) and a dual point z prove, whether as a solution or as rays."""
        P, q, A, b = self.P, self.q, self.A, self.b
        if not all(np.isfinite(v).all() for v in (x, s, z)):
            return ConicAnswer(np.nan, np.inf)
        s_inside, z_inside = self._inside(s, dual=False), self._inside(z, dual=True)
        primal, dual = A @ x + s - b, P @ x + q + A.T @ z
        feasible = largest(primal) <= RESIDUAL * max(1, largest(b), largest(A @ x))
        stationary = largest(dual) <= RESIDUAL * max(1, largest(q), largest(P @ x))
        if s_inside and z_inside and feasible and stationary:
            error = abs(x @ P @ x + q @ x + b @ z) + np.abs(z) @ np.abs(primal) + np.abs(x) @ np.abs(dual)
            return ConicAnswer(float(x @ P @ x / 2 + q @ x), float(error), x, s, z)
        if z_inside and largest(A.T @ z) < -RAY * (b @ z) / max(1, largest(b)):
            return ConicAnswer(np.inf)
        if s_inside and max(largest(P @ x), largest(A @ x + s)) < -RAY * (q @ x) / max(1, largest(q)):
            feasibility = self._feasibility()  # a ray shows unboundedness only if there is a point to start from
            return ConicAnswer(-np.inf) if np.isfinite(feasibility.value) else feasibility
        return ConicAnswer(np.nan, np.inf)

    def _feasibility(self) -> ConicAnswer:
        """The feasible point of least norm, or any feasible point if that one cannot be certified."""
        n = len(self.q)
        least_norm = ConicProgram(np.eye(n), np.zeros(n), self.A, self.b, self.cones).solve()
        if not np.isnan(least_norm.value):
            return least_norm
        return ConicProgram(np.zeros((n, n)), np.zeros(n), self.A, self.b, self.cones).solve()

    def _cleaned_ray(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A guess at a ray (x, s), for `certify` to judge, with the small entries of x set to zero.

        Where a ray runs along the edge of a curved cone, a solver finds its zeros only to half of the digits.
        """
        ray = np.where(np.abs(x) > STRAY_ENTRY * largest(x), x, 0.0)
        slacks = [cone.moved_inside(part) for cone, part in self._by_cone(-self.A @ ray)]
        return ray, np.concatenate([np.empty(0), *slacks])

    def _inside(self, v: np.ndarray, dual: bool) -> bool:
        return all(cone.contains(part, dual) for cone, part in self._by_cone(v))

    def _by_cone(self, v: np.ndarray) -> list[tuple[Cone, np.ndarray]]:
        parts = np.split(v, np.cumsum([cone.rows for cone in self.cones], dtype=int))
        return list(zip(self.cones, parts, strict=False))

    def run(self, changes: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Clarabel's (x, s, z), unjudged, with some changes to its settings. Here P and A may be sparse."""
        settings = clarabel.DefaultSettings()
        tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas", "tol_infeas_rel"], SOLVER_TOLERANCE)
        quiet = {"verbose": False, "max_threads": 1, "chordal_decomposition_enable": False}
        for name, value in (tolerances | quiet | changes).items():
            setattr(settings, name, value)
        cones = [_clarabel_cone(cone) for cone in self.cones]
        P, A = sparse.csc_matrix(sparse.triu(self.P)), sparse.csc_matrix(self.A)
        found = clarabel.DefaultSolver(P, self.q, A, self.b, cones, settings).solve()
        return np.array(found.x), np.array(found.s), np.array(found.z)


def _clarabel_cone(cone: Cone) -> Any:
    if cone.kind == "exponential":
        return clarabel.ExponentialConeT()
    if cone.kind == "power":
        return clarabel.PowerConeT(cone.alpha)
    sized = {
        "zero": clarabel.ZeroConeT,
        "nonnegative": clarabel.NonnegativeConeT,
        "second-order": clarabel.SecondOrderConeT,
        "semidefinite": clarabel.PSDTriangleConeT,
    }
    return sized[cone.kind](cone.size)
