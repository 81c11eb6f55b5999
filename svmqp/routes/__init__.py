"""The ways from a problem to a certified solution."""
