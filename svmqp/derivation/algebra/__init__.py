"""Matrices and quadratic programs in symbols, and how they are printed."""

from svmqp.derivation.algebra.expressions import Expr, Term
from svmqp.derivation.algebra.factors import Factor
from svmqp.derivation.algebra.factors import FactorKind as Kind

__all__ = ["Expr", "Factor", "Kind", "Term"]  # pickles of the first release look for these here
