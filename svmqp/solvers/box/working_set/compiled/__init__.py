"""The hand-written LLVM code under the solver's kernels: a vector type, and an exp for it.

It exists only for speed. Kernel values take most of a large solve, and plain numba loops would keep their sums in
memory and call a scalar exp for each. None of this is needed to follow the method, and no certificate relies on it:
certificates use NumPy and the separately written `svmqp.kernels.exponential`.
"""
