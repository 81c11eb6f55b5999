"""Cut a QP into blocks whose sizes have names, such as n, d and 1, in the same way on every instance."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import TypeVar

import numpy as np

from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.parsing.block_qp import BlockQP, ColumnBlock, RowBlock, grouped
from svmqp.derivation.parsing.inputs import Data

BlockKey = tuple[str, int, int]  # the objective or a side of the constraints, a block of rows, and a block of columns
Part = TypeVar("Part", ColumnBlock, RowBlock)
MOST_PARTS = 4  # a length is at most this many blocks and this many scalars, or else any length would fit
IRREGULAR = (
    "The problem changes its form with the data, as it does when points are selected by label or a value is tested "
    "in an `if`. Write it with whole arrays, such as cp.multiply(y, X @ w + b) >= 1."
)


@dataclass(frozen=True)
class Layout:
    """Each block of columns and of rows, as what it is a part of on the first instance, and the name of its size."""

    columns: list[tuple[ColumnBlock, str]]
    rows: list[tuple[RowBlock, str]]
    maximize: bool

    @classmethod
    def candidates(cls, qp: BlockQP, sizes: Mapping[str, int], others: Sequence[BlockQP] = ()) -> Iterator[Layout]:
        """A length such as d + 1 may have its scalar at either end. One that the ``others`` share is its own name."""
        columns, rows = [other.columns for other in others], [other.rows for other in others]
        last, first = (
            cls(_parts(qp.columns, sizes, end, columns), _parts(qp.rows, sizes, end, rows), qp.maximize)
            for end in (1, -1)
        )
        yield last
        if [size for _, size in (*first.columns, *first.rows)] != [size for _, size in (*last.columns, *last.rows)]:
            yield first

    @property
    def fixed_sizes(self) -> dict[str, int]:
        return {size: int(size) for _, size in (*self.columns, *self.rows) if size.isdigit()}

    def cut(self, qp: BlockQP, data: Data) -> dict[BlockKey, np.ndarray]:
        """The blocks of the QP on an instance. Block 0 of the columns is the constant."""
        data = data | self.fixed_sizes
        columns = [slice(0, 1), *_slices(qp.columns, self.columns, data, start=1)]
        cuts = _slices(qp.rows, self.rows, data, start=0)
        rows = [row for group in grouped(qp.rows) for row in group]
        equalities = np.repeat([row.equality for row in rows], [row.size for row in rows]) if rows else np.empty(0)
        same_relations = all((equalities[u] == row.equality).all() for u, (row, _) in zip(cuts, self.rows, strict=True))
        if qp.maximize != self.maximize or not same_relations:
            raise NotDerivableError(IRREGULAR)
        pairs = combinations_with_replacement(enumerate(columns), 2)
        blocks = {("objective", i, j): qp.H[u, v] for (i, u), (j, v) in pairs}
        if not rows:
            return blocks
        small = np.vstack([qp.matrix(row.small, row.size) for row in rows])
        large = np.vstack([qp.matrix(row.large, row.size) for row in rows])
        for side, matrix in (("small", small), ("large", large)):
            blocks |= {(side, i, j): matrix[u, v] for i, u in enumerate(cuts) for j, v in enumerate(columns)}
        return blocks


def _parts(
    items: Sequence[Part], sizes: Mapping[str, int], direction: int, others: Sequence[Sequence[Part]]
) -> list[tuple[Part, str]]:
    """Explain the length of each group as a few blocks of one size and a few scalars, as in 2n or d + 1."""
    parts = []
    lengths = [[sum(item.size for item in group) for group in grouped(other)] for other in others]
    for index, group in enumerate(grouped(items)):
        total = sum(item.size for item in group)
        if lengths and all(index < len(other) and other[index] == total for other in lengths):
            parts.append((group[0], str(total)))
            continue
        fits = [(total % size, total // size, name) for name, size in sizes.items()]
        fits = [fit for fit in fits if max(fit[:2]) <= MOST_PARTS]
        if not fits:
            raise NotDerivableError(
                f"A variable or constraint has {total} entries on {sizes['n']} points, which is no small multiple of "
                f"{' or '.join(sizes)}. {IRREGULAR}"
            )
        scalars, blocks, name = min(fits)
        parts += [(group[0], size) for size in ([name] * blocks + ["1"] * scalars)[::direction]]
    return parts


def _slices(items: Sequence[Part], parts: list[tuple[Part, str]], data: Data, start: int) -> list[slice]:
    lengths = [1 if size == "1" else data[size] for _, size in parts]
    totals: dict[int, int] = {}
    for (whole, _), length in zip(parts, lengths, strict=True):
        totals[id(whole)] = totals.get(id(whole), 0) + length
    if [sum(item.size for item in group) for group in grouped(items)] != list(totals.values()):
        raise NotDerivableError(IRREGULAR)
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=start))]
