"""Tomasi–Kanade factorization: affine factors, the metric step, and restarts for sparse sets."""
