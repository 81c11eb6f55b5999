"""Methods for any convex quadratic program, given as matrices."""
