"""From a user's CVXPY function to a quadratic program in symbols."""
