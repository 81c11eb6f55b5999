"""A QP on one instance, as blocks of numbers that remember which variable and constraint they came from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from svmqp.derivation.errors import NotDerivableError

NEGATIVE_CURVATURE = 1e-12  # a negative eigenvalue up to this share of the largest is rounding


@dataclass(eq=False)
class ColumnBlock:
    """A block of unknowns. Scalar blocks with one ``key`` come from one line of a loop."""

    role: Literal["one", "variable", "maximum", "residual", "product"]
    size: int
    key: Hashable = None
    variable: cp.Variable | None = None


ONE = ColumnBlock("one", 1)
Affine = dict[ColumnBlock, np.ndarray]  # the entries of an expression in C order, as a sum of matrices times blocks


@dataclass
class RowBlock:
    """The constraints ``small <= large``, or ``small == large``."""

    small: Affine
    large: Affine
    size: int
    key: Hashable
    equality: bool = False
    label: str | None = None
    defines: ColumnBlock | None = None


@dataclass
class BlockQP:
    """Minimize zᵀHz over z = (1, x), subject to ``rows``. A maximization has been negated."""

    columns: list[ColumnBlock]
    rows: list[RowBlock]
    maximize: bool
    H: np.ndarray = field(init=False)

    def matrix(self, affine: Affine, size: int) -> np.ndarray:
        return np.hstack([affine.get(column, np.zeros((size, column.size))) for column in [ONE, *self.columns]])

    def require_convex(self) -> None:
        if not np.isfinite(self.H).all():
            raise NotDerivableError("The objective is not finite.")
        eigenvalues = np.linalg.eigvalsh(self.H[1:, 1:])
        if eigenvalues[0] < -NEGATIVE_CURVATURE * np.abs(eigenvalues).max():
            raise NotDerivableError("The problem is not convex: its quadratic term curves the wrong way.")


def grouped(items: Iterable[Any]) -> list[list[Any]]:
    """Collect the scalar columns or rows that one line of a loop made. Anything else is a group by itself."""
    groups: dict[Hashable, list[Any]] = {}
    for item in items:
        groups.setdefault(item.key if item.size == 1 else id(item), []).append(item)
    return list(groups.values())
