"""Watch a solver work: both objectives at each step, under SMO or OSQP."""
