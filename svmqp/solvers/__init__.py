"""Numerical methods. They know matrices, and nothing of labels or reports."""
