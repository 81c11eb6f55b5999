"""Arithmetic on arrays that knows nothing of support vector machines."""
