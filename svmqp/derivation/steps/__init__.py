"""The textbook's steps from a primal in symbols to its kernelized dual, one in each file."""
