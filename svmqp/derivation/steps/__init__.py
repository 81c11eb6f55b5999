"""The textbook's steps from a primal in symbols to its kernelized dual, one in each file."""

from svmqp.derivation.steps.step import Line, Step

__all__ = ["Line", "Step"]  # pickles of the first release look for these here
