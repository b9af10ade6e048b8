"""Thin wrappers around the kernels: check, normalise, call, and return a record."""
