"""Passes over a measurement matrix, and the steps of the truncated SVD between them."""
