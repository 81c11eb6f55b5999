"""A small matrix algebra: sums of products of named matrices, with sizes that are symbols.

Every expression is kept in one normal form, so two formulas are the same exactly when they compare equal:

- a data vector v is Diag(v)·1, and diagonal factors commute, which covers elementwise products;
- Diag(y)² = I for labels, and 1ᵀ1 = n;
- a product that is 1×1 is a scalar: it commutes with everything and equals its transpose.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmqp.numerics.arrays import dense

Shape = tuple[str, str]
SCALAR: Shape = ("1", "1")
SINGULAR = 1e14  # at this condition number an inverse has about two right digits, and counts as undefined


class FactorKind(IntEnum):
    """What a factor is. A scalar product is written with the earlier kind first, as in 1ᵀλ and λᵀs."""

    ONES = 0
    DIAGONAL = 1
    DATA = 2
    INVERSE = 3
    MULTIPLIER = 4
    VARIABLE = 5


class Factor(NamedTuple):
    """One matrix in a product. ``rows`` and ``cols`` are its size after any transposition."""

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

    @property
    def T(self) -> Factor:
        if self.gram or self.kind in (FactorKind.DIAGONAL, FactorKind.INVERSE) or (self.rows, self.cols) == SCALAR:
            return self
        return self._replace(rows=self.cols, cols=self.rows, transposed=not self.transposed)

    @property
    def upright(self) -> Factor:
        """The factor without its transposition."""
        return self.T if self.transposed else self

    @property
    def unknown(self) -> bool:
        return self.kind >= FactorKind.MULTIPLIER


Chain = tuple[Factor, ...]


class Term(NamedTuple):
    """A product without its numerical coefficient: powers of scalars, times a chain of matrices."""

    scalars: tuple[tuple[Chain, int], ...]
    chain: Chain

    def factors(self) -> Iterator[Factor]:
        for atom, power in self.scalars:
            yield from atom * abs(power)
        yield from self.chain

    def unknowns(self) -> list[Factor]:
        """The variables and multipliers in the product, with repeats: their number is its degree."""
        return [factor.upright for factor in self.factors() if factor.unknown]


class Expr:
    """A sum of terms with rational coefficients. ``*`` is the matrix product, or scaling if one side is 1×1."""

    def __init__(self, shape: Shape, terms: Iterable[tuple[Term, Fraction]] = ()) -> None:
        total: dict[Term, Fraction] = {}
        for term, coefficient in terms:
            total[term] = total.get(term, 0) + coefficient
        self.shape = shape
        self.terms = {term: coefficient for term, coefficient in total.items() if coefficient}

    def __add__(self, other: Expr) -> Expr:
        if self.shape != other.shape:
            raise ValueError(f"cannot add shapes {self.shape} and {other.shape}")
        return Expr(self.shape, [*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr) -> Expr:
        return self + -other

    def __mul__(self, other: Expr | Fraction | int) -> Expr:
        if not isinstance(other, Expr):
            return Expr(self.shape, [(term, c * other) for term, c in self.terms.items()])
        if SCALAR in (self.shape, other.shape):
            shape = other.shape if self.shape == SCALAR else self.shape
        elif self.shape[1] == other.shape[0]:
            shape = (self.shape[0], other.shape[1])
        else:
            raise ValueError(f"cannot multiply shapes {self.shape} and {other.shape}")
        pairs = ((s, a, t, b) for s, a in self.terms.items() for t, b in other.terms.items())
        return Expr(shape, [(_normal(s.scalars + t.scalars, s.chain + t.chain), a * b) for s, a, t, b in pairs])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and (self.shape, self.terms) == (other.shape, other.terms)

    def __hash__(self) -> int:
        return hash((self.shape, frozenset(self.terms.items())))

    def __lt__(self, other: Expr) -> bool:
        return sorted(self.terms.items()) < sorted(other.terms.items())

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __iter__(self) -> Iterator[Expr]:
        """The terms, each as an expression."""
        return (Expr(self.shape, [item]) for item in self.terms.items())

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def T(self) -> Expr:
        terms = [(_normal(term.scalars, transpose(term.chain)), c) for term, c in self.terms.items()]
        return Expr((self.shape[1], self.shape[0]), terms)

    def factors(self) -> set[Factor]:
        """Every factor that occurs, upright, including those inside inverses."""
        found = {factor.upright for term in self.terms for factor in term.factors()}
        return found.union(*(factor.inverted.factors() for factor in found if factor.inverted))

    def where(self, keep: Callable[[Term], object]) -> Expr:
        return Expr(self.shape, [(term, c) for term, c in self.terms.items() if keep(term)])

    def of_degree(self, degree: int) -> Expr:
        """The terms that hold this many variables or multipliers."""
        return self.where(lambda term: len(term.unknowns()) == degree)

    def constant(self) -> Expr:
        return self.of_degree(0)

    def rewrite(self, rule: Callable[[Chain], Expr]) -> Expr:
        """Replace every chain, and every scalar product, by what ``rule`` makes of it."""
        result = Expr(self.shape)
        for term, coefficient in self.terms.items():
            value = (rule(term.chain) if term.chain else identity(self.shape[0])) * coefficient
            for atom, power in term.scalars:
                value = value * (raised(rule(atom), power) if power > 0 else raised(product(atom), power))
            result = result + value
        return result

    def substitute(self, values: Mapping[Factor, Expr]) -> Expr:
        def replace(chain: Chain) -> Expr:
            result = identity(chain[0].rows)
            for factor in chain:
                value = values.get(factor.upright, product([factor.upright]))
                result = result * (value.T if factor.transposed else value)
            return result

        return self.rewrite(replace)

    def jacobian(self, unknown: Factor) -> Expr:
        """The derivative of a scalar or a column with respect to ``unknown``, with one column per entry of it."""
        result = Expr((self.shape[0], unknown.rows))
        for term, coefficient in self.terms.items():
            if term.chain and term.chain[-1] == unknown:
                result = result + Expr(result.shape, [(Term(term.scalars, term.chain[:-1]), coefficient)])
            for atom, power in term.scalars:
                ends = [atom] if len(atom) == 1 else [atom, transpose(atom)]
                for row in (chain[:-1] for chain in ends if chain[-1] == unknown):
                    rest = _normal((*term.scalars, (atom, -1)), term.chain + row)
                    result = result + Expr(result.shape, [(rest, coefficient * power)])
        return result

    def gradient(self, unknown: Factor) -> Expr:
        return self.jacobian(unknown).T

    def sign(self, nonnegative: Iterable[Factor] = ()) -> int:
        """+1 or −1 if every term plainly has that sign, given the ``nonnegative`` unknowns, and otherwise 0."""
        known = set(nonnegative)

        def is_positive(factor: Factor) -> bool:
            if factor.inverted:
                return factor.inverted.shape == SCALAR and factor.inverted.sign() > 0
            return factor.positive or factor.upright in known

        if not all(is_positive(factor) for term in self.terms for factor in term.factors()):
            return 0
        signs = {1 if coefficient > 0 else -1 for coefficient in self.terms.values()}
        return signs.pop() if len(signs) == 1 else 0

    def as_scalar(self) -> Expr | None:
        """The scalar c, if this expression is c·I."""
        return None if any(term.chain for term in self.terms) else Expr(SCALAR, self.terms.items())

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value as a two-dimensional array, sparse if it is diagonal. ``values`` holds the data and the sizes."""
        rows, cols = (1 if size == "1" else values[size] for size in self.shape)
        total = None
        for term, coefficient in self.terms.items():
            scale = float(coefficient)
            for atom, power in term.scalars:
                scale = scale * _chain_value(atom, values)[0, 0] ** power
            value = scale * (_chain_value(term.chain, values) if term.chain else sparse.eye_array(rows, format="csr"))
            total = value if total is None else total + value
        return sparse.csr_array((rows, cols)) if total is None else total


def transpose(chain: Chain) -> Chain:
    return tuple(factor.T for factor in reversed(chain))


def product(chain: Iterable[Factor]) -> Expr:
    chain = tuple(chain)
    return Expr((chain[0].rows, chain[-1].cols), [(_normal((), chain), Fraction(1))])


def identity(size: str) -> Expr:
    return Expr((size, size), [(Term((), ()), Fraction(1))])


def ones(size: str) -> Expr:
    return identity("1") if size == "1" else product([Factor(FactorKind.ONES, "1", size, "1", positive=True)])


def count(size: str) -> Factor:
    """A size, such as n, as a scalar."""
    return Factor(FactorKind.DATA, size, "1", "1", positive=True)


def raised(base: Expr, power: int) -> Expr:
    result = identity(base.shape[0])
    for _ in range(abs(power)):
        result = result * (base if power > 0 else inverse(base))
    return result


def inverse(matrix: Expr) -> Expr:
    """The inverse of a symmetric expression that the caller knows to be invertible."""
    if len(matrix) == 1:
        ((term, coefficient),) = matrix.terms.items()
        if all(factor.kind == FactorKind.DIAGONAL for factor in term.chain):
            scalars = tuple((atom, -power) for atom, power in term.scalars)
            chain = tuple(factor._replace(power=-factor.power) for factor in term.chain)
            return Expr(matrix.shape, [(_normal(scalars, chain), 1 / coefficient)])
    scalar = matrix.as_scalar()
    if scalar is not None and matrix.shape != SCALAR:
        return inverse(scalar) * identity(matrix.shape[0])
    atoms = sorted({atom for term in matrix.terms for atom, _ in term.scalars})
    lowest = [(atom, min(dict(term.scalars).get(atom, 0) for term in matrix.terms)) for atom in atoms]
    shared = inverse(Expr(SCALAR, [(_normal(lowest, ()), abs(matrix.terms[min(matrix.terms)]))]))
    return shared * product([Factor(FactorKind.INVERSE, "", *matrix.shape, inverted=shared * matrix)])


def split_prefix(column: Expr) -> tuple[Expr, Expr]:
    """Write a column as F·u, where F is the longest product of data matrices that starts every term."""
    prefix: list[Factor] = []
    for factors in zip(*(term.chain for term in column.terms), strict=False):
        if len(set(factors)) > 1 or "1" in (factors[0].rows, factors[0].cols):
            break
        prefix.append(factors[0])
    if not prefix:
        return identity(column.shape[0]), column
    rest = [(Term(term.scalars, term.chain[len(prefix) :]), c) for term, c in column.terms.items()]
    return product(prefix), Expr((prefix[-1].cols, column.shape[1]), rest)


def _normal(scalars: Iterable[tuple[Chain, int]], chain: Chain) -> Term:
    """The normal form of a product: diagonals merged, and every 1×1 stretch moved out among the scalars."""
    powers: dict[Chain, int] = {}
    for atom, power in scalars:
        powers[atom] = powers.get(atom, 0) + power
    kept: list[Factor] = []
    for factor in _merge_diagonals(chain):
        kept.append(factor)
        starts = [i for i, earlier in enumerate(kept) if earlier.rows == "1"]
        if factor.cols == "1" and starts:
            atom, kept = tuple(kept[starts[-1] :]), kept[: starts[-1]]
            if [f.kind for f in atom] == [FactorKind.ONES, FactorKind.ONES]:
                atom = (count(atom[0].cols),)
            atom = min(atom, _merge_diagonals(transpose(atom)))
            powers[atom] = powers.get(atom, 0) + 1
    return Term(tuple(sorted(item for item in powers.items() if item[1])), tuple(kept))


def _merge_diagonals(chain: Chain) -> Chain:
    merged: list[Factor] = []
    run: dict[Factor, int] = {}
    for factor in (*chain, None):
        if factor is not None and factor.kind == FactorKind.DIAGONAL:
            base = factor._replace(power=1)
            run[base] = run.get(base, 0) + factor.power
            continue
        for base in sorted(run, key=lambda diagonal: (not diagonal.labels, diagonal)):
            power = run[base] % 2 if base.labels else run[base]  # Diag(y)² = I
            if power:
                merged.append(base._replace(power=power))
        run = {}
        if factor is not None:
            merged.append(factor)
    return tuple(merged)


def _chain_value(chain: Chain, values: Mapping[str, Any]) -> Any:
    result = None
    for factor in reversed(chain):
        if factor.kind == FactorKind.DIAGONAL:
            entries = np.asarray(values[factor.name], dtype=float) ** factor.power
            if isinstance(result, np.ndarray):
                result = entries[:, None] * result
                continue
            value = sparse.diags_array(entries, format="csr")
        elif factor.inverted:
            matrix = dense(factor.inverted.evaluate(values))
            value = np.linalg.inv(matrix) if np.linalg.cond(matrix) < SINGULAR else np.full(matrix.shape, np.nan)
        else:
            entries = np.ones(values[factor.upright.rows]) if factor.kind == FactorKind.ONES else values[factor.name]
            value = np.asarray(entries, dtype=float)
            value = value if value.ndim == 2 else value.reshape(-1, 1)
            value = value.T if factor.transposed else value
        result = value if result is None else value @ result
    return result
