"""Give CVXPY constraints the names by which they are printed and looked up."""

from typing import Any


def labelled(**constraints: Any) -> list[Any]:
    """Return the constraints as a list, each with its keyword as its label. One given as None is left out."""
    stated = {name: constraint for name, constraint in constraints.items() if constraint is not None}
    for name, constraint in stated.items():
        constraint.label = name
    return list(stated.values())


def label_of(constraint: Any) -> str | None:
    """Return a constraint's label. Before CVXPY 1.8, a constraint has no such attribute until it is given one."""
    return getattr(constraint, "label", None)
