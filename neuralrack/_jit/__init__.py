"""Compilation with numba: the cache, code generation, vector primitives and threads."""
