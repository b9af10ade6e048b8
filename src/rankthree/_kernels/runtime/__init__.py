"""Compiler options, SIMD, spans, threads and the cache: the only code that reaches into numba."""
