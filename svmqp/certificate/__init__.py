"""Judge an answer from the data alone. Nothing here calls a solver or CVXPY."""
