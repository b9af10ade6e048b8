"""Least squares. Every solver first reduces [A | b] to a triangle [R | c], a chunk of rows at a time.

A chunk's items are SIMD vectors. Their lanes are eight problems (`by_lanes`) or eight rows of one
problem (`by_rows`), and the same steps serve both: only R's items differ, vectors or numbers.
"""
