"""Matrices and quadratic programs in symbols, and how they are printed."""
