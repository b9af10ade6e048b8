"""Nearest neighbours among vectors, by their products."""

from typing import NamedTuple

import numpy as np

from .._kernels.matching.nearest import QUERIES, TARGETS, two_largest_products
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, round_up


class Nearest(NamedTuple):
    rows: Array
    best: Array  # the product with that row
    second: Array


def largest_products(queries: Array, targets: Array) -> Nearest:
    """For each of the queries, (N, D), among the targets, (M, D). Products under 0 may be passed over."""
    grouped = aligned_zeros((round_up(len(queries), QUERIES) // QUERIES, queries.shape[1], QUERIES), np.float32)
    grouped.mT[:] = _padded(queries, QUERIES).reshape(grouped.mT.shape)
    out = np.empty((3, len(grouped) * QUERIES), np.float32)
    two_largest_products(grouped, _padded(targets, TARGETS), out)
    best, second, rows = out[:, : len(queries)]
    return Nearest(np.minimum(rows.astype(np.int64), len(targets) - 1), best, second)


def nearest_points(queries: Array, targets: Array) -> Array:
    """The row of the nearest target for each query, all (N, 2)."""
    lifted = np.column_stack([queries, np.ones(len(queries))])
    return largest_products(lifted, np.column_stack([2 * targets, -(targets**2).sum(axis=1)])).rows


def _padded(vectors: Array, multiple: int) -> Array:
    padded = np.zeros((round_up(len(vectors), multiple), vectors.shape[1]), np.float32)
    padded[: len(vectors)] = vectors
    return padded
