"""Methods for a dual that has only bounds and at most one equality."""

from svmqp.solvers.box.box import Box

__all__ = ["Box"]  # pickles of version 1 look for it here
