"""Compiling kernels, their cache, and the arrays and hash table that they work on."""
