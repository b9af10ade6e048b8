"""The leading singular vectors of small matrices, one to a SIMD lane, by one-sided Jacobi on their rows."""

import math

import numpy as np

from ..dense.jacobi import orthogonalize_rows
from ..runtime.jit import Array, compact, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, in_lane
from ..runtime.span import Span, as_lanes, span
from .ritz import orthonormalize

Factors = tuple[Array, Array, Array]  # the left vectors in rows, (count, rank, m); the values; the right vectors


@block_kernel
def small_svds(block: int, blocks: int, matrices: Array, out: Factors) -> None:
    """For finite `matrices`, (count, m, n) with m ≤ n, whose squares are in range."""
    (count, m, n), (_, values, right) = matrices.shape, out
    rows, squares = np.empty((m, (n + m) * LANES)), np.empty(m * LANES)
    start, stop = share((count + LANES - 1) // LANES, block, blocks)
    for first in range(start * LANES, min(stop * LANES, count), LANES):
        _decompose_tile(matrices, first, rows, squares, out)
        for item in range(first, min(first + LANES, count)):
            if not values[item, -1] > 1e-8 * values[item, 0]:  # a row of pure rounding is not turned
                orthonormalize(right[item], 0)


@step
def _decompose_tile(matrices: Array, first: int, rows: Array, squares: Array, out: Factors) -> None:
    lanes = min(LANES, len(matrices) - first)
    for lane in range(LANES):
        _load(span(matrices)[first + min(lane, lanes - 1)], span(rows), lane)
    orthogonalize_rows(as_lanes(rows), matrices.shape[2], as_lanes(squares))
    for lane in range(lanes):
        item = first + lane
        _store(as_lanes(rows), span(squares), lane, span(out[0])[item], span(out[1])[item], span(out[2])[item])


@step
def _load(matrix: Span, rows: Span, lane: int) -> None:
    """Fill one lane with [W | I]."""
    m, n = matrix.shape
    for i in range(m):
        for j in range(n):
            rows[i, j * LANES + lane] = matrix[i, j]
        for j in range(m):
            rows[i, (n + j) * LANES + lane] = 1.0 if i == j else 0.0


@compact
def _store(rows: Span, squares: Span, lane: int, left: Span, values: Span, right: Span) -> None:
    """From the longest rows of one lane's [Σ Vᵀ | Uᵀ]."""
    m, n = left.shape[1], right.shape[1]
    for k in range(len(values)):
        longest = 0
        for i in range(1, m):
            longest = i if squares[i * LANES + lane] > squares[longest * LANES + lane] else longest
        values[k], squares[longest * LANES + lane] = math.sqrt(squares[longest * LANES + lane]), -1.0
        factor = 1 / values[k] if values[k] else 0.0
        for j in range(n):
            right[k, j] = factor * in_lane(rows[longest, j], lane)
        for j in range(m):
            left[k, j] = in_lane(rows[longest, n + j], lane)
