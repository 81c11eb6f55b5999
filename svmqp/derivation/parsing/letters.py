"""Give a letter to each constant that has no formula in the arguments, such as a matrix that the function closes over.

The derivation then holds for any value of the letter. Its value is read from the function's own problem.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from svmqp.derivation.algebra.expressions import Expr, Factor, FactorKind, Shape, ones, product
from svmqp.derivation.algebra.symbolic_qp import fresh
from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.parsing.blocks import BlockKey
from svmqp.derivation.parsing.inputs import ProblemFunction
from svmqp.display.typesetting import Math

WORST_CONDITION = 1e6  # of a Hessian that the dual inverts
SAME_BLOCK = 1e-14  # two blocks that are this close, relatively, differ by the rounding of one product
LARGEST_RATIO_DENOMINATOR = 100


@dataclass(frozen=True)
class Letter:
    """The block at ``key`` is ``scale`` times this matrix or vector, or times its transpose."""

    factor: Factor
    key: BlockKey
    scale: Fraction
    transposed: bool
    meaning: Math

    @property
    def symbol(self) -> Expr:
        matrix = product([self.factor])
        return matrix * ones(self.factor.rows) if self.factor.kind == FactorKind.DIAGONAL else matrix

    def value(self, block: np.ndarray) -> np.ndarray:
        if self.factor.definite and not _is_definite(block):
            raise NotDerivableError(f"{self.factor.name} is singular, or nearly so.")
        value = (block.T if self.transposed else block) / float(self.scale)
        return value.ravel() if self.factor.kind == FactorKind.DIAGONAL else value


class Letters:
    """The letters given so far. An array that the function closes over keeps its own name."""

    def __init__(self, function: ProblemFunction, taken: Collection[str]) -> None:
        self.given: list[Letter] = []
        self._values: list[Sequence[np.ndarray]] = []
        self._taken = list(taken)
        self._arrays = dict(_closed_over(function))

    def formula(self, key: BlockKey, shape: Shape, blocks: Sequence[np.ndarray], meaning: Math) -> Expr:
        """A multiple of an earlier letter, or else of a new one."""
        hessian = key[0] == "objective" and key[1] == key[2] and key[1] > 0
        for letter, values in zip(self.given, self._values, strict=True):
            for symbol, flipped in ((letter.symbol, values), (letter.symbol.T, [value.T for value in values])):
                if symbol.shape == shape and letter.factor.gram == hessian and (ratio := _ratio(blocks, flipped)):
                    return symbol * ratio
        wishes, scale, transposed = self._wish(key, shape, blocks, hessian)
        name = fresh(wishes, [*self._taken, *(letter.factor.name for letter in self.given)])
        rows, cols = shape[::-1] if transposed else shape
        if cols == "1" and rows != "1":
            factor = Factor(FactorKind.DIAGONAL, name, rows, rows)
        else:
            definite = hessian and _ratio(blocks, [blocks[0]] * len(blocks)) == 1 and _is_definite(blocks[0])
            factor = Factor(FactorKind.DATA, name, rows, cols, gram=hessian, definite=definite)
        letter = Letter(factor, key, scale, transposed, meaning)
        self.given.append(letter)
        self._values.append([(block.T if transposed else block) / float(scale) for block in blocks])
        return (letter.symbol.T if transposed else letter.symbol) * scale

    def _wish(
        self, key: BlockKey, shape: Shape, blocks: Sequence[np.ndarray], hessian: bool
    ) -> tuple[list[str], Fraction, bool]:
        """Names for a block, and its scale and orientation. The usual ones make ½xᵀPx + qᵀx and Ax ≤ h."""
        row = shape[0] == "1" and shape[1] != "1"
        for name, array in self._arrays.items():
            for transposed in (row,) if "1" in shape else (False, True):
                ratio = _ratio(blocks, [array.T if transposed else array] * len(blocks))
                if ratio and (ratio > 0 or not hessian):
                    return [name], ratio, transposed
        usual = _usual_letters(key, shape, hessian)
        unused = [name for name in usual if name not in self._arrays] or [f"{usual[0]}0"]
        return unused, Fraction(1, 2 if key[0] == "objective" and key[2] else 1), row


def _usual_letters(key: BlockKey, shape: Shape, hessian: bool) -> list[str]:
    place, row, column = key  # block 0 of the columns is the constant
    if place != "objective":
        if column == 0:
            return ["h", "g"]
        return ["a", "c"] if "1" in shape else ["A", "B", "G"]
    if hessian:
        return ["P", "Q"]
    if row > 0:
        return ["R", "S"]
    return ["q", "p"] if column > 0 else ["r"]


def _closed_over(function: ProblemFunction) -> Iterator[tuple[str, np.ndarray]]:
    """The vectors, as columns, and the matrices that a function reads from outside or has as defaults."""
    if inspect.isfunction(function):
        outside = inspect.getclosurevars(function)
        defaults = {name: p.default for name, p in inspect.signature(function).parameters.items()}
        for name, value in {**outside.globals, **outside.nonlocals, **defaults}.items():
            if isinstance(value, np.ndarray) and value.ndim in (1, 2) and value.size and value.dtype.kind in "fiu":
                yield name, np.array(value, dtype=float).reshape(len(value), -1)


def _ratio(blocks: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> Fraction | None:
    """The simple fraction c with block = c·value on every instance, if there is one."""
    pairs = list(zip(blocks, values, strict=True))
    if any(block.shape != value.shape for block, value in pairs) or not 0 < np.vdot(values[0], values[0]) < np.inf:
        return None
    ratio = Fraction(float(np.vdot(*pairs[0]) / np.vdot(values[0], values[0]))).limit_denominator(
        LARGEST_RATIO_DENOMINATOR
    )
    same = all(np.abs(block - float(ratio) * value).max() <= SAME_BLOCK * np.abs(block).max() for block, value in pairs)
    return ratio if same else None


def _is_definite(matrix: np.ndarray) -> bool:
    eigenvalues = np.linalg.eigvalsh(matrix)
    return bool(eigenvalues[0] * WORST_CONDITION > eigenvalues[-1] > 0)
