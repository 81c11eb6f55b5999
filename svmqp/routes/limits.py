"""How large a problem the route through CVXPY takes."""

from svmqp.errors import TooLargeError
from svmqp.kernels.spaces import ExplicitSpace, Space
from svmqp.problem.problem import Problem

MAX_GRAM_POINTS = 5_000
"""OSQP factors a dense matrix of this order in about a minute."""
MAX_POINTS, MAX_ENTRIES = 100_000, 10_000_000
"""The rows and the entries of an explicit Φ, which CVXPY copies several times."""


def size_problem(problem: Problem) -> str | None:
    """Say which limit the problem is past, if any."""
    return excess_size(problem.space, problem.form.p[0].size)


def excess_size(space: Space, copies: int) -> str | None:
    """Say which limit some points are past, if each has this many multipliers."""
    n = len(space.rows)
    limit = "the limit" if copies == 1 else f"with {copies} multipliers for each, the limit"
    if not isinstance(space, ExplicitSpace):
        most = MAX_GRAM_POINTS // copies
        return f"{n:,} points need a whole Gram matrix, and {limit} is {most:,}" if n > most else None
    if n * copies > MAX_POINTS:
        return f"There are {n:,} points, and {limit} is {MAX_POINTS // copies:,}"
    d, most = space.dimension, MAX_ENTRIES // copies**2
    return f"{n:,} points span {d:,} dimensions, and {limit} is {most:,} entries" if n * d > most else None


def require_size(problem: Problem, advice: str) -> None:
    """Raise `TooLargeError` before anything large is allocated."""
    if excess := size_problem(problem):
        raise TooLargeError(f"This is too large for CVXPY and OSQP. {excess}. {advice}")
