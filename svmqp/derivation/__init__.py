"""Derive the dual of a convex QP that is written in CVXPY, and check a dual that was derived by hand."""

from svmqp.derivation.checking import check_dual
from svmqp.derivation.derivation import Derivation, derive
from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.steps import Step
from svmqp.derivation.verdict import Counterexample, Verdict

__all__ = ["Counterexample", "Derivation", "NotDerivableError", "Step", "Verdict", "check_dual", "derive"]
