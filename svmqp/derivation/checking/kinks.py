"""The inequalities that hide inside a function such as ``pos``, which has one formula on each side of a kink.

A penalty on pos(λ − 10C) is as invisible as the constraint λ ≤ 10C, until some instance brings λ that far.
To sit on a kink is not enough. A solution stays at the kink of 100·pos(λ − C), whatever the slope beyond it is.
"""

from __future__ import annotations

from collections.abc import Iterator

import cvxpy as cp
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.constraints import Inequality

from svmqp.solvers.cvxpy_internals import Huber


class Border(Inequality):
    """An inequality that is part of no problem. It holds until one piece of a function starts to matter."""


def kinks(problem: cp.Problem) -> Iterator[tuple[cp.Expression, list[Border]]]:
    """Each function that has pieces, with the border of each piece."""
    for part in (problem.objective, *problem.constraints):
        for node in nodes(part):
            if borders := _borders(node):
                yield node, borders


def form_of(node: cp.Expression) -> frozenset[type]:
    """What the turns of a loop have in common: the kinds of function that an expression is made of."""
    return frozenset(map(type, nodes(node)))


def nodes(expression: cp.Expression) -> Iterator[cp.Expression]:
    """Each node of a tree, once."""
    waiting, seen = [expression], set()
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            waiting += reversed(node.args)
            yield node


def _borders(node: cp.Expression) -> list[Border]:
    """``pos`` and ``neg`` are a maximum and a minimum to CVXPY."""
    if not isinstance(node, cp.Expression) or not node.args or node.is_constant():
        return []
    x = node.args[0]
    if isinstance(node, cp.maximum):
        return _of_a_maximum(node.args)
    if isinstance(node, cp.minimum):
        return _of_a_maximum([-piece for piece in node.args])
    if isinstance(node, cp.abs | cp.norm1):
        return _of_a_maximum([x, -x])
    if isinstance(node, Huber):
        return [Border(cp.abs(x), node.M)]
    if isinstance(node, cp.max | cp.min) and isinstance(x, Hstack | Vstack):
        parts = [part if isinstance(node, cp.max) else -part for part in x.args]
        by_entry = node.axis == 0 and isinstance(x, Vstack) and all(part.ndim == 1 for part in parts)
        return _of_a_maximum(parts if by_entry else [cp.max(part) for part in parts])
    return []


def _of_a_maximum(pieces: list[cp.Expression]) -> list[Border]:
    """Each piece is at most the largest of the others, until its own turn comes."""
    borders = []
    for k, piece in enumerate(pieces):
        others = [*pieces[:k], *pieces[k + 1 :]]
        if others:
            borders.append(Border(piece, cp.maximum(*others) if len(others) > 1 else others[0]))
    return borders
