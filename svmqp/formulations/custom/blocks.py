"""Features that come in blocks, as X_1 and X_2 do in multiple kernel learning.

The feature map of k₁ + k₂ is φ₁ and φ₂ side by side. So such a primal takes a sum of kernels, with a term for each
block.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from svmqp.derivation.primal_dual_map import PrimalDualMap
from svmqp.errors import DataError, TooLargeError
from svmqp.kernels import Kernel, mercer
from svmqp.kernels.base import Kind, Sum
from svmqp.kernels.spaces import ExplicitSpace, feature_space
from svmqp.numerics.arrays import Array, Points
from svmqp.routes.limits import MAX_GRAM_POINTS


@dataclass(frozen=True, repr=False, eq=False)
class Spanned(Kernel):
    """A kernel's φ, projected on the span of some points. With K = FFᵀ on those, its coordinates are F⁺·k(points, z).

    An optimal w lies in that span, so the projection changes no wᵀφ(z).
    """

    kernel: Kernel
    points: Points
    inverse: Array
    is_its_features = True

    def __repr__(self) -> str:
        return repr(self.kernel)

    @property
    def kind(self) -> Kind:
        return self.kernel.kind

    def check_domain(self, X: Points, name: str) -> None:
        self.kernel.check_domain(X, name)

    def dimension(self, X: Points) -> int:
        return len(self.inverse)

    def feature_matrix(self, X: Points) -> Array:
        return self.kernel.finite_gram(X, self.points) @ self.inverse.T

    def gram(self, A: Points, B: Points) -> Array:
        return self.feature_matrix(A) @ self.feature_matrix(B).T

    def diagonal(self, X: Points) -> Array:
        """A distance from a centre needs all of ‖φ(z)‖², with the part that lies outside the span."""
        return self.kernel.diagonal(X)


def side_by_side(names: list[str], kernel: Kernel, X: Points, derived: PrimalDualMap | None) -> ExplicitSpace:
    """Return the space of a sum of kernels, with each term's features written out."""
    terms, rows = terms_of(kernel), np.arange(X.shape[0])
    if len(terms) != len(names):
        raise DataError(
            f"The primal takes its features in the blocks {', '.join(names)}. Give it a sum of {len(names)} kernels, "
            f"one for each, such as Linear() + RBF(), and not {kernel!r}. FeatureMap(lambda X: X[:, :5]) picks columns."
        )
    for index, (name, term) in enumerate(zip(names, terms, strict=True)):
        if isinstance(feature_space(term, X, rows, False, False), ExplicitSpace):
            continue
        if derived is None or derived.gram_name(name) is None:
            raise DataError(f"No kernel form was derived for {name}, so it needs an explicit Φ, which {term!r} lacks.")
        if len(rows) > MAX_GRAM_POINTS:
            raise TooLargeError(f"{len(rows):,} points need a whole Gram matrix, and the limit is {MAX_GRAM_POINTS:,}.")
        F, _, _ = mercer.factor(mercer.symmetrized(term.finite_gram(X, X), rows), rows)
        terms[index] = Spanned(term, X, np.linalg.pinv(F))
    return ExplicitSpace(reduce(Sum, terms), X, rows, False)


def terms_of(kernel: Kernel) -> list[Kernel]:
    """Return the kernels that a sum adds up, in their order."""
    return [*terms_of(kernel.left), *terms_of(kernel.right)] if isinstance(kernel, Sum) else [kernel]
