"""Walk a CVXPY expression tree, and write the problem as a QP in blocks of numbers.

Affine atoms are applied through their own ``numeric`` method, so every spelling of an affine map is understood.
A maximum becomes a new variable that bounds its pieces. A product of two affine expressions goes to the Hessian.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero

from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.parsing.block_qp import ONE, Affine, BlockQP, ColumnBlock, RowBlock, grouped
from svmqp.display.labelling import label_of
from svmqp.numerics.arrays import dense
from svmqp.solvers.cvxpy_internals import AddExpression, AffAtom, MulExpression, Power, QuadForm

CANCELLED = 1e-14  # a sum this small, relative to its terms, is rounding
NOT_PLAINLY_CONVEX = "The problem is not convex, or not written so that CVXPY can tell"
SUPPORTED = (
    "affine atoms, sum_squares, square, quad_form, norm(x)**2, pos, maximum, minimum, abs, norm1, norm_inf, huber"
)


ResidualRule = Literal["none", "sums", "shifts"]  # sums of unknowns, as in y − Xᵀw, or also shifted ones, as in w − w₀


@dataclass
class Bilinear:
    """Stands for products of entries of two expressions: with weights ω on it, it is leftᵀ·middle(ω)·right."""

    left: Affine
    right: Affine
    middle: Callable[[np.ndarray], np.ndarray]
    key: Hashable


def flatten(problem: cp.Problem, residuals: ResidualRule = "none") -> BlockQP:
    """The problem as a block QP, with a new variable for each squared expression of the kind that is asked for."""
    walk = _Walk()
    for variable in sorted(problem.variables(), key=lambda variable: variable.id):
        walk.affine(variable)
    maximize = isinstance(problem.objective, cp.Maximize)
    objective = _scaled(walk.affine(problem.objective.expr), -1 if maximize else 1)
    bounds, walk.rows = walk.rows, []
    for constraint in problem.constraints:
        walk.constrain(constraint, label_of(constraint))
    walk.rows += bounds
    walk.check_convex_use(objective)

    products = []
    for column, item in walk.products.items():
        if column in objective:
            left, right = item.left, item.right
            if residuals != "none" and left is right:
                left = right = walk.residual(left, item.key, shifts=residuals == "shifts")
            products.append((left, item.middle(objective[column][0]), right))
    qp = BlockQP([column for column in walk.columns if column.role != "product"], walk.rows, maximize)
    qp.columns = [column for group in grouped(qp.columns) for column in group]
    linear = qp.matrix(objective, 1)
    H = np.zeros((linear.size, linear.size))
    H[:1] = linear
    for left, middle, right in products:
        H += qp.matrix(left, len(middle)).T @ middle @ qp.matrix(right, len(middle))
    qp.H = (H + H.T) / 2
    return qp


class _Walk:
    def __init__(self) -> None:
        self.columns: list[ColumnBlock] = []
        self.rows: list[RowBlock] = []
        self.products: dict[ColumnBlock, Bilinear] = {}
        self._seen: dict[int, tuple[cp.Expression, Affine]] = {}  # holding the node keeps its id from being reused

    def affine(self, node: cp.Expression) -> Affine:
        if id(node) not in self._seen:
            self._seen[id(node)] = node, self._visit(node)
        return self._seen[id(node)][1]

    def constrain(self, constraint: cp.Constraint, label: str | None) -> None:
        if isinstance(constraint, Inequality | Equality):
            small, large = constraint.args
        elif isinstance(constraint, NonPos | Zero):
            small, large = constraint.args[0], cp.Constant(0)
        elif isinstance(constraint, NonNeg):
            small, large = cp.Constant(0), constraint.args[0]
        else:
            raise NotDerivableError(f"The constraint type {type(constraint).__name__} is not linear, so this is no QP.")
        if (
            isinstance(constraint, Inequality)
            and large.is_constant()
            and large.size in (1, small.size)
            and (pieces := _pieces(small))
        ):
            for piece in pieces:  # |λ| ≤ C is two bounds, and needs no new variable
                self.constrain(piece <= large, label)
            return
        sides = self._spread(small, constraint.shape), self._spread(large, constraint.shape)
        equality = isinstance(constraint, Equality | Zero)
        self.rows.append(RowBlock(*sides, constraint.size, _key(constraint), equality, label))

    def residual(self, affine: Affine, key: Hashable, shifts: bool) -> Affine:
        """A new variable equal to ``affine``, unless each entry is a single term already."""
        matrices = [matrix for column, matrix in affine.items() if shifts or column is not ONE]
        if np.count_nonzero(np.hstack(matrices), axis=1).max() <= 1:
            return affine
        size = len(matrices[0])
        new = self._new(ColumnBlock("residual", size, ("residual", key)))
        self.rows.insert(0, RowBlock(affine, new, size, ("residual", key), equality=True))
        return new

    def check_convex_use(self, objective: Affine) -> None:
        """An upper bound can stand for a maximum only where making it smaller never hurts."""
        uses: list[tuple[Affine, bool, ColumnBlock | None]] = [(objective, False, None)]
        uses += [(_sum(row.small, _scaled(row.large, -1)), row.equality, row.defines) for row in self.rows]
        for affine, equality, defines in uses:
            for column, matrix in affine.items():
                if column.role == "product" and affine is not objective:
                    raise NotDerivableError(
                        "A square or a product lies in a constraint or a maximum, so this is no QP."
                    )
                if column.role == "maximum" and column is not defines and (equality or matrix.min() < 0):
                    raise NotDerivableError(f"{NOT_PLAINLY_CONVEX}: it rewards making a maximum or a norm larger.")
        for column, item in self.products.items():
            roles = {inner.role for inner in (*item.left, *item.right)}
            if "product" in roles:
                raise NotDerivableError("The objective has a degree above 2, so this is no QP.")
            if "maximum" in roles and column in objective and objective[column].min() < 0:
                raise NotDerivableError(f"{NOT_PLAINLY_CONVEX}: it rewards making a squared maximum larger.")

    def _visit(self, node: cp.Expression) -> Affine:
        if node.is_complex():
            raise NotDerivableError("Complex numbers are not supported.")
        if isinstance(node, cp.Variable):
            return self._variable(node)
        if not node.variables():
            return {ONE: _value(node).reshape(-1, 1)}
        x = node.args[0]
        varying = [arg for arg in node.args if arg.variables()]
        if isinstance(node, cp.multiply) and len(varying) == 2:
            left, right = (self._spread(arg, node.shape) for arg in node.args)
            return self._product(node, left, right, np.diag)
        if isinstance(node, MulExpression) and len(varying) == 2 and node.size == 1:
            return self._product(node, self.affine(x), self.affine(node.args[1]), lambda w: w * np.eye(x.size))
        if isinstance(node, AddExpression):  # by far the commonest atom, and it can have thousands of arguments
            return _sum(*(self._spread(arg, node.shape) for arg in node.args))
        if isinstance(node, AffAtom) and node.is_atom_affine():
            return self._linear(node)
        if isinstance(node, cp.maximum | cp.minimum):
            pieces = [self._spread(arg, node.shape) for arg in node.args]
            return self._maximum(node, pieces, node.size, -1 if isinstance(node, cp.minimum) else 1)
        if isinstance(node, cp.abs):
            pieces = self._magnitudes(x)
            return pieces[0] if len(pieces) == 1 else self._maximum(node, pieces, node.size)
        if len(varying) == 1 and varying[0] is x and (found := self._of_one_argument(node, x)) is not None:
            return found
        name = type(node).__name__.removesuffix("Approx").lower()
        hint = " A 2-norm that is not squared makes a second-order-cone program." if name == "pnorm" else ""
        raise NotDerivableError(f"The atom {name} is not supported here.{hint} derive handles {SUPPORTED}.")

    def _of_one_argument(self, node: cp.Expression, x: cp.Expression) -> Affine | None:
        if isinstance(node, Power) and _value(node.p) == 1:
            return self.affine(x)
        if isinstance(node, Power) and _value(node.p) == 2:
            if isinstance(x, cp.Pnorm) and x.p == 2 and x.size == 1:
                return self._square(node, x.args[0], lambda w: w * np.eye(x.args[0].size))
            return self._square(node, x, np.diag)
        if isinstance(node, cp.huber):
            inlier = cp.Variable(x.shape, name="u")
            return self.affine(cp.square(inlier) + 2 * _value(node.M) * _beyond(x, inlier))
        if node.size > 1:
            return None
        if isinstance(node, cp.quad_over_lin) and _value(node.args[1]) > 0:
            return self._square(node, x, lambda w: w * np.eye(x.size) / _value(node.args[1]))
        if isinstance(node, QuadForm):
            return self._square(node, x, lambda w: w * _value(node.args[1]).reshape(x.size, x.size))
        if isinstance(node, cp.norm1):
            return self.affine(cp.sum(cp.abs(x)))
        if isinstance(node, cp.norm_inf):
            return self._maximum(node, self._magnitudes(x), x.size)
        if isinstance(node, cp.max | cp.min):
            return self._maximum(node, [self.affine(x)], x.size, -1 if isinstance(node, cp.min) else 1)
        return None

    def _magnitudes(self, x: cp.Expression) -> list[Affine]:
        """The pieces whose maximum is |x|: x and −x, or only one of them if the sign of x is known."""
        if x.is_nonneg():
            return [self.affine(x)]
        negated = _scaled(self.affine(x), -1)
        return [negated] if x.is_nonpos() else [self.affine(x), negated]

    def _variable(self, node: cp.Variable) -> Affine:
        new = self._new(ColumnBlock("variable", node.size, node.id, node))
        for attribute, setting in node.attributes.items():
            if setting is None or setting is False:
                continue
            if attribute not in ("nonneg", "nonpos", "pos", "neg", "bounds"):
                raise NotDerivableError(f"Variables with {attribute}= are not supported.")
            bounds = node.bounds if attribute == "bounds" else (0, np.inf) if node.is_nonneg() else (-np.inf, 0)
            for side, bound in enumerate(bounds):
                values = np.broadcast_to(_value(cp.Constant(0) + bound), node.shape).reshape(-1, 1)
                if np.isfinite(values).any():
                    small, large = (new, {ONE: values}) if side else ({ONE: values}, new)
                    self.rows.append(RowBlock(small, large, node.size, (node.id, attribute, side)))
        return new

    def _linear(self, node: AffAtom) -> Affine:
        """Find the matrix of an affine atom by applying it to each basis vector of each argument."""
        zeros = [np.zeros(arg.shape) for arg in node.args]
        held = [zero if arg.variables() else _value(arg) for arg, zero in zip(node.args, zeros, strict=True)]
        offset = _array(node.numeric(held)).reshape(-1, 1)
        base = zeros if offset.any() else held  # a constant is either added or multiplied, never both
        varying = [i for i, arg in enumerate(node.args) if arg.variables()]
        if len(varying) > 1 and not node.is_affine() and isinstance(node, MulExpression | cp.kron | cp.convolve):
            raise NotDerivableError("A matrix product of two variables is supported only when it is a scalar.")
        result = {ONE: offset}
        for i in varying:
            arg = node.args[i]
            basis = np.eye(arg.size).reshape(arg.size, *arg.shape)
            J = np.array([_array(node.numeric([*base[:i], unit, *base[i + 1 :]])).ravel() for unit in basis]).T
            result = _sum(result, {column: _times(J, matrix) for column, matrix in self.affine(arg).items()})
        return result

    def _maximum(self, node: cp.Expression, pieces: list[Affine], size: int, sign: int = 1) -> Affine:
        column = ColumnBlock("maximum", node.size, _key(node))
        new = self._new(column)
        bound = new if node.size == size else {column: np.ones((size, 1))}
        for index, piece in enumerate(pieces):
            self.rows.append(RowBlock(_scaled(piece, sign), bound, size, (column.key, index), defines=column))
        return _scaled(new, sign)

    def _square(self, node: cp.Expression, x: cp.Expression, middle: Callable[[np.ndarray], np.ndarray]) -> Affine:
        inner = self.affine(x)
        return self._product(node, inner, inner, middle, monotone=node.is_convex())

    def _product(
        self,
        node: cp.Expression,
        left: Affine,
        right: Affine,
        middle: Callable[..., np.ndarray],
        monotone: bool = False,
    ) -> Affine:
        if not monotone and any(column.role == "maximum" for column in (*left, *right)):
            raise NotDerivableError("A maximum is multiplied or squared in a way that CVXPY cannot show to be convex.")
        column = ColumnBlock("product", node.size)
        self.products[column] = Bilinear(left, right, middle, _key(node))
        return self._new(column)

    def _new(self, column: ColumnBlock) -> Affine:
        self.columns.append(column)
        return {column: np.eye(column.size)}

    def _spread(self, node: cp.Expression, shape: tuple[int, ...]) -> Affine:
        """An expression, broadcast to a shape."""
        if node.shape == shape:
            return self.affine(node)
        index = np.broadcast_to(np.arange(node.size).reshape(node.shape), shape).ravel()
        return {column: matrix[index] for column, matrix in self.affine(node).items()}


def _key(node: Any) -> Hashable:
    """The shape of a tree without its numbers and indices: the same on each pass through a loop."""
    if isinstance(node, cp.Variable):
        return node.id
    return (type(node), *map(_key, node.args)) if node.variables() else None


def _pieces(node: cp.Expression) -> list[cp.Expression]:
    """The expressions whose entries an absolute value or a largest entry is the maximum of."""
    if not node.variables() or not all(argument.is_affine() for argument in node.args):
        return []
    if isinstance(node, cp.abs) or (isinstance(node, cp.norm_inf) and node.shape == ()):
        return [node.args[0], -node.args[0]]
    return [node.args[0]] if isinstance(node, cp.max) and node.shape == () else []


def _beyond(x: cp.Expression, u: cp.Variable) -> cp.Expression:
    """The part of x that u leaves to the linear branch, in huber(x) = min over u of u² + 2M·|x − u|.

    If x has a known sign, only an excess on that side counts. This keeps the expression convex when x is a maximum.
    """
    if x.is_affine():
        return cp.abs(x - u)
    if isinstance(x, cp.abs):
        return _beyond(x.args[0], u)
    if isinstance(x, cp.maximum) and x.is_nonneg():
        pieces = [piece for piece in x.args if not piece.is_zero()]
        return cp.maximum(*(piece - u for piece in pieces), 0)
    if x.is_nonneg():
        return cp.pos(x - u)
    return cp.pos(-x - u) if x.is_nonpos() else cp.abs(x - u)


def _array(value: Any) -> np.ndarray:
    return np.asarray(dense(value), dtype=float)


def _value(node: cp.Expression) -> np.ndarray:
    return _array(node.value).reshape(node.shape)


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The matrix product, exactly zero if it cancels to rounding, as the sum of a centred vector does."""
    result = left @ right
    return result if (np.abs(result) > CANCELLED * (np.abs(left) @ np.abs(right))).any() else np.zeros_like(result)


def _scaled(affine: Affine, factor: float) -> Affine:
    return affine if factor == 1 else {column: factor * matrix for column, matrix in affine.items()}


def _sum(*parts: Affine) -> Affine:
    result: Affine = {}
    for column, matrix in (item for part in parts for item in part.items()):
        result[column] = result.get(column, 0) + matrix
    return result
