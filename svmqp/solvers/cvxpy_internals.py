"""Everything in svmqp that leans on more of CVXPY than its documented interface.

When a new CVXPY breaks svmqp, this is the file to mend.
"""

import cvxpy as cp

from svmqp.numerics.arrays import Array


def store_solution(problem: cp.Problem, values: dict[int, Array], optimal: bool) -> None:
    """Make a problem look solved. `values` maps the id of each variable and constraint to its value or multiplier."""
    status = cp.OPTIMAL if optimal else cp.OPTIMAL_INACCURATE
    problem.unpack(cp.reductions.Solution(status, None, values, values, {}))
