"""A working-set method for duals too large for a Gram matrix. Importing its modules imports numba."""
