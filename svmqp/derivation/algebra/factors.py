"""The symbols that expressions are products of, and their values on data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import IntEnum
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from svmqp.numerics.arrays import dense

if TYPE_CHECKING:
    from svmqp.derivation.algebra.expressions import Expr

Shape = tuple[str, str]
SCALAR: Shape = ("1", "1")
SINGULAR = 1e14  # at this condition number an inverse has about two right digits, and counts as undefined
ROUNDED_EIGENVALUE = 1e-14  # an eigenvalue below this share of the largest is rounding, which a root would magnify


class FactorKind(IntEnum):
    """What a factor is. A scalar product is written with the earlier kind first, as in 1ᵀλ and λᵀs."""

    ONES = 0
    DIAGONAL = 1
    DATA = 2
    INVERSE = 3
    MULTIPLIER = 4
    VARIABLE = 5
    ATOM = 6  # a function of unknowns, such as ‖w‖, which the algebra treats as one more unknown


class Factor(NamedTuple):
    """One matrix in a product. ``rows`` and ``cols`` are its size after any transposition.

    A factor with ``arguments`` is a function of them: an atom, or one of the ``FUNCTIONS`` of the data.

    A factor with a ``subset`` belongs to some of the points, such as a class. If it is diagonal it holds 1 for those
    points and 0 for the rest. Otherwise it is the columns S of the identity that pick them out, so that X·S is X₊.
    """

    kind: FactorKind
    name: str
    rows: str
    cols: str
    transposed: bool = False
    power: int = 1  # of a diagonal factor
    positive: bool = False  # every entry is
    labels: bool = False  # every entry is ±1
    gram: bool = False  # symmetric and positive semidefinite
    inverted: Expr | None = None  # what an INVERSE factor is the inverse of
    definite: bool = False  # symmetric and positive definite
    arguments: tuple[Expr, ...] = ()
    order: Fraction = cast(Fraction, 0)  # the p of a p-norm or a power. An int hashes far quicker than Fraction(0).
    subset: str = ""

    @property
    def T(self) -> Factor:
        if self.inverted:
            return self._replace(inverted=self.inverted.T)
        if self.gram or self.kind == FactorKind.DIAGONAL or (self.rows, self.cols) == SCALAR:
            return self
        return self._replace(rows=self.cols, cols=self.rows, transposed=not self.transposed)

    @property
    def upright(self) -> Factor:
        """The factor without its transposition."""
        return self.T if self.transposed else self

    @property
    def unknown(self) -> bool:
        return self.kind >= FactorKind.MULTIPLIER

    @property
    def selects(self) -> bool:
        return bool(self.subset) and self.kind == FactorKind.DATA

    @property
    def indicates(self) -> bool:
        return bool(self.subset) and self.kind == FactorKind.DIAGONAL

    @property
    def parts(self) -> tuple[Expr, ...]:
        """The expressions inside the factor."""
        return (self.inverted,) if self.inverted else self.arguments


Chain = tuple[Factor, ...]


def transpose(chain: Chain) -> Chain:
    return tuple(factor.T for factor in reversed(chain))


def square_root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric R with R·R = M, for a positive semidefinite M."""
    eigenvalues, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    kept = np.where(eigenvalues > ROUNDED_EIGENVALUE * eigenvalues[-1], eigenvalues, 0.0)
    return (vectors * np.sqrt(kept)) @ vectors.T


FUNCTIONS: dict[str, Callable[..., Any]] = {"diag": np.diag, "root": square_root, "log": np.log}


def chain_value(chain: Chain, values: Mapping[Any, Any]) -> Any:
    """The value of a product. ``values`` holds data, sizes and unknowns by name, and each atom under its factor."""
    result = None
    for factor in reversed(chain):
        value = _upright_value(factor.upright, values)
        if factor.kind == FactorKind.DIAGONAL:
            entries = value**factor.power
            if isinstance(result, np.ndarray):
                result = entries[:, None] * result
                continue
            value = sparse.diags_array(entries, format="csr")
        elif value.ndim < 2:
            value = value.reshape(-1, 1)
        value = value.T if factor.transposed else value
        result = value if result is None else value @ result
    return result


def _upright_value(factor: Factor, values: Mapping[Any, Any]) -> Any:
    if factor.kind == FactorKind.ONES:
        return np.ones(values[factor.rows])
    if factor.kind == FactorKind.ATOM:
        return np.asarray(values[factor], dtype=float)
    if factor.inverted:
        matrix = dense(factor.inverted.evaluate(values))
        return np.linalg.inv(matrix) if np.linalg.cond(matrix) < SINGULAR else np.full(matrix.shape, np.nan)
    if factor.arguments:
        return FUNCTIONS[factor.name](dense(factor.arguments[0].evaluate(values)))
    value = values[factor.name]
    return value if sparse.issparse(value) else np.asarray(value, dtype=float)
